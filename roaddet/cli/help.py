"""The text of `--help`. Each fits a screen of 80 x 24."""

OVERVIEW = """\
roaddet trains, scores and deploys road-damage detectors.

  roaddet train      train a detector or a classifier
  roaddet evaluate   score weights, detections or a challenge submission
  roaddet predict    find damage in images or video, and write a submission
  roaddet survey     turn a drive into a map of defects, followed over time
  roaddet export     write a model as ONNX or OpenVINO, in float or int8
  roaddet audit      find what is wrong with a data set
  roaddet convert    write a data set as VOC, COCO or YOLO, crops or frames
  roaddet download   fetch an RDD data set
  roaddet anchors    fit anchor shapes to a data set
  roaddet compare    rank the runs in a folder

Each takes key=value pairs; `roaddet COMMAND --help` lists them.
To try it without any data:

  roaddet train data=demo"""

COMMANDS = {
    "train": """\
Train a model. The same command again resumes it, or skips it if finished.

  roaddet train data=demo
  roaddet train data.train=roads/train trainer.minutes=15 out=runs/first
  roaddet train -m augment=none,v1 seed=0,1,2 data.train=roads/train

  model=             roadnet_n (the default), roadnet_s, _m, _l, d0 to d7,
                     retinanet_resnet50, _vgg19, ssd_mobilenet, lbp_cascade;
                     to classify: classifier, cnn, vgg19, stack, vote, timm
  model.image_size=  a side or [height,width]; for detectors, multiples of 128
  model.pretrained=  coco, imagenet, none or a file
  data=              rdd2022, rdd2020, rdd2018 (under data.root), or demo
  data.train=        VOC, COCO, YOLO, LabelMe or CVAT data, or class folders
  data.val=          the same; without it, a seeded tenth of data.train
  data.classes=      such as [D00,D10]; by default every label found
  augment=           none, v0, v1, v2, v3
  trainer.epochs=    the length (100); or trainer.minutes=, scoring included
  trainer.devices=   processes per node; by default one for each GPU
  experiment=        a published recipe: paper_d0, paper_stack, paper_vote, ...
  -m                 a sweep: one run for each combination of values
  resume=DIR         go on with that run, with its own settings
  out=DIR            by default a fresh folder under runs/

`--cfg job` shows every key; docs/training.md explains them.""",
    "evaluate": """\
Score weights, or a file of predictions, against labelled images. Writes
metrics.json, and a report.html that explains the errors.

  roaddet evaluate weights=runs/first/best.pt truth=roads/val
  roaddet evaluate weights=[a.pt,b.pt] tta=true fit_thresholds=true truth=val
  roaddet evaluate predictions=submission.csv truth=roads/val challenge=2020

  truth=         VOC, COCO, YOLO, LabelMe or CVAT data, or class folders
  weights=       as for `predict`, with its tta=, tile=, runtime= and device=
  predictions=   detections.jsonl, a COCO results file or a submission
  classes=       such as [D00,D10]; by default the model's, or all found;
                 for YOLO labels without a names file, the names in id order
  threshold=     one score threshold for F1, in place of the stored ones
  fit_thresholds=true   fit them on truth, and write combination.json, which
                 is valid as weights=
  challenge=     2018 or 2020, where the classes do not settle the numbering
  report=false   write metrics.json alone
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
    "predict": """\
Find damage in images or video. Writes detections.jsonl, and submission.csv if
the model has the challenge's classes.

  roaddet predict weights=runs/first/best.pt source=roads/test
  roaddet predict weights=model.onnx source=drive.mp4 draw=true
  roaddet predict weights=[a.pt,b.pt] source=norway tta=true tile=true

  weights=       best.pt, an export, combination.json, or an ensemble as [A,B]
  source=        an image, a video, a folder, a quoted glob or a .txt list
  threshold=     from 0.001 to 1, in place of the stored per-class thresholds
  draw=true      also save each image or video with its boxes
  tta=           true: also look mirrored and shrunk; flip: mirrored only
  tile=          for very large frames: true, or a tile's side in pixels
  fps=           frames a second to take from a video; by default all
  combine=       for several classifiers: average, majority, min or max
  challenge=     2018 or 2020, where the classes do not settle the numbering
  runtime=       auto, torch, onnx or openvino; half=true allows 16 bits
  device=        auto, cpu, cuda, cuda:N or mps
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
    "survey": """\
Turn a drive into defects on a map, each once, with a score for each stretch of
road. Writes map.html, defects.geojson, segments.geojson and defects.csv.

  roaddet survey weights=best.pt source=drive.mp4 gps=drive.gpx database=a.gpkg
  roaddet survey weights=best.pt source=photos camera.height=1.6

  weights=         a detector, as for `predict`
  source=          a video, a folder of clips or of geotagged photos, or demo
  gps=             a GPX, NMEA or CSV track; without one, defects go by time
  start=           when the video began, as 2024-05-01T08:30:00+02:00, or track
  timezone=        of times that name none, such as Europe/Oslo (UTC)
  database=        a GeoPackage of all surveys: marks defects as new or gone
  replace=true     redo a drive that it has, with other settings
  camera.height=   in metres (1.4); camera.pitch= and camera.fov= are fitted
  network=         your own roads, to divide in place of the route
  segment_length=  in metres (100)
  severity=        points for the score, such as '{D40:8,D00:0.5}'
  threshold=       from 0.001 to 1, in place of the stored thresholds
  spacing=         metres between the frames that are looked at (2)
  out=DIR          by default a fresh folder under runs/
  overwrite=true   replace an earlier result in out""",
    "export": """\
Write a model as model.onnx or model.xml, with its classes, thresholds and
preprocessing. The file is checked against its source, takes any batch size,
and is valid as weights= without torch.

  roaddet export weights=runs/first/best.pt format=onnx
  roaddet export weights=best.pt format=openvino int8=true source=roads/train

  weights=       a run's best.pt
  format=        onnx (the default) or openvino
  int8=true      smaller, and for RoadNet in OpenVINO faster; needs source=
  source=        real images or a video, to calibrate and check on
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
    "audit": """\
Find what is wrong with a data set: unreadable files, bad and duplicate boxes,
near-duplicate images, leaks and poor pictures. Writes report.html and
audit.json, and changes nothing.

  roaddet audit source=roads
  roaddet audit source=roads/train val=roads/val weights=runs/first/best.pt

  source=        a data set, or several as [A,B]
  val=           a validation set to check for leaks; folders called train and
                 val within the source are checked without it
  classes=       such as [D00,D10]; by default every label found
  rename=        aliases, such as '{pothole:D40,crack:D00}'
  weights=       a trained model, to rank likely missing and wrong labels
  device=        auto, cpu, cuda, cuda:N or mps
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
    "convert": """\
Write a data set, or several merged by class name, in another format. The
pictures are copied.

  roaddet convert source=roads format=coco out=roads-coco
  roaddet convert source=[roads,potholes] format=yolo rename.pothole=D40

  source=        VOC, COCO, YOLO, LabelMe or CVAT data, the detections.jsonl
                 of `predict`, or several as [A,B]
  format=        voc, coco or yolo; crops, a folder of patches for each class;
                 or frames, from videos, at fps= (2) without repeats
  classes=       such as [D00,D10], in the order of their ids; by default every
                 label found
  rename=        aliases, such as '{pothole:D40,crack:D00}'
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace what an earlier convert wrote in out""",
    "download": """\
Fetch an RDD data set (CC BY-SA 4.0) from Figshare, and unpack it. The same
command again goes on with a broken download, and skips what is unpacked.

  roaddet download data=rdd2022 countries=[Czech,Japan]
  roaddet download data=rdd2022 archive=Czech.zip

  data=          rdd2022 (the default), rdd2020 (its training set), or
                 rdd2018, which needs archive=
  countries=     only these are fetched; by default all, which is 13.3 GB:
                 China_Drone 0.2, China_MotorBike 0.2, Czech 0.3, India 0.5,
                 Japan 1.1, Norway 10.6, United_States 0.4
                 rdd2020 has Czech, India and Japan
  data.root=     where to put it: datasets, or $ROADDET_DATA
  archive=       a file or URL to use in place of Figshare: a copy of its file,
                 one country's zip, another zip or tar, or several as [A,B]
  mirror=        the URL of a folder that holds the authors' archives, such as
                 RDD2022_Czech.zip""",
    "compare": """\
Rank the finished runs below a folder. Runs that differ only in their seed are
grouped, and each gap to the best is set against the noise. Writes
comparison.csv and report.html.

  roaddet compare runs=runs/policies
  roaddet compare runs=runs metric=F1

  runs=          a sweep's folder, or any folder with runs at any depth
  metric=        to rank by: AP50 (the default), AP, AP75, F1 or F1_top5;
                 for classifiers accuracy (the default), kappa or F1
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
    "anchors": """\
Fit anchor shapes to a data set by k-means, as `train` does for EfficientDet
and RetinaNet, and report their fit. Writes anchors.json and a plot.

  roaddet anchors source=roads/train count=7 image_size=512

  source=        VOC, COCO, YOLO, LabelMe or CVAT data, or a CSV of w and h
  classes=       such as [D00,D10]; by default every label found
  count=         the number of ratios (7)
  image_size=    the model's input: a side or [height,width] (512)
  seed=          of the k-means starts (0)
  out=DIR        by default a fresh folder under runs/
  overwrite=true replace an earlier result in out""",
}
