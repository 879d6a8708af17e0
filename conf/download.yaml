# The group of `roaddet download`. `roaddet download --cfg job` lists and explains every key.
defaults:
  - download_keys  # declared in roaddet/config
  - data: rdd2022
  - _self_
