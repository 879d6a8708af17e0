# roaddet download
defaults:
  - _self_
  - data: rdd2022

data:
  root: ${oc.env:ROADDET_DATA,datasets}
countries: null  # all of the data set's
archive: null    # a file or a URL to use in place of Figshare, or several as [A,B]
mirror: null     # the address of a folder that holds the authors' archives, such as RDD2022_Czech.zip
out: null        # in place of data.root
overwrite: false  # refused for a country that is there: delete its folder to fetch it anew
