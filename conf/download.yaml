# roaddet download
defaults:
  - _self_
  - data: rdd2022

data:
  root: ${oc.env:ROADDET_DATA,datasets}
countries: null  # all of the data set's
archive: null    # a file that you have already, or several as [A,B]; nothing is downloaded then
mirror: null     # the address of a folder that holds the archives under their published names
out: null        # in place of data.root
overwrite: false
