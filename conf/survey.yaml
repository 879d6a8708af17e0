# roaddet survey
weights: ???     # a detector, as for predict
source: ???      # a video, a folder of clips or of photos; demo or demo-later for a synthetic drive
gps: null        # a GPX, NMEA or CSV track
start: null      # the time of the first picture, or `track`; by default the file's own
timezone: UTC    # of times that name none: in start, a CSV track and photos
database: null   # the GeoPackage that holds all surveys; without it, nothing is kept
replace: false   # a survey of the same files with other settings
camera:
  height: 1.4    # metres above the road
  pitch: auto    # degrees below level
  fov: auto      # degrees across the picture's longer side
spacing: 2.0     # metres between the frames that are looked at
threshold: null  # one for all classes, in place of the stored ones
network: null    # your own roads, in any vector format
segment_length: 100  # metres
severity: []     # {CLASS:POINTS,...}; D20 has 3, D40 has 5, and all others 1
basemap: https://tile.openstreetmap.org/{z}/{x}/{y}.png
tta: null
tile: null
combine: null
runtime: auto
half: false
device: auto
out: null
overwrite: false
