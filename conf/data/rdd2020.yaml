# RDD2020 under data.root, with the classes of its challenge.
name: rdd2020
