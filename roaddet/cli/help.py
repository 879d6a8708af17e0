"""The text of `--help`. Each fits a screen of 80 x 24.

The keys are read from the source of their declarations in roaddet/config, as importing pydantic and the
settings would make `--help` three times as slow.
"""

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

from roaddet.core.task_table import TASKS
from roaddet.models.families import FAMILIES

_COLUMNS, _LINES = 80, 24
_DECLARATIONS = [
    Path(__file__).parents[1] / f"config/{module}.py" for module in ("types", "commands", "train", "trainer")
]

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
Train a model, by default roadnet_n. Run again, it resumes or skips the run.

  roaddet train data=demo
  roaddet train data.train=roads/train trainer.minutes=15 out=runs/first
  roaddet train -m augment=none,v1 seed=0,1,2 data.train=roads/train

$keys
  experiment=       a published recipe: paper_d0, paper_stack, paper_vote, ...
  -m                a sweep: one run for each combination of values""",
    "evaluate": """\
Score weights, or a file of predictions, against labelled images. Writes
metrics.json, and a report.html that explains the errors.

  roaddet evaluate weights=runs/first/best.pt truth=roads/val
  roaddet evaluate weights=[a.pt,b.pt] tta=true fit_thresholds=true truth=val
  roaddet evaluate predictions=submission.csv truth=roads/val challenge=2020

$keys""",
    "predict": """\
Find damage in images or video. Writes detections.jsonl, and submission.csv if
the model has the challenge's classes.

  roaddet predict weights=runs/first/best.pt source=roads/test
  roaddet predict weights=model.onnx source=drive.mp4 draw=true
  roaddet predict weights=[a.pt,b.pt] source=norway tta=true tile=true

$keys""",
    "survey": """\
Turn a drive into defects on a map, each once, with a score for each stretch of
road. Writes map.html, defects.geojson, segments.geojson and defects.csv.

  roaddet survey weights=best.pt source=drive.mp4 gps=drive.gpx database=a.gpkg
  roaddet survey weights=best.pt source=photos camera.height=1.6

$keys""",
    "export": """\
Write a model as model.onnx or model.xml, with its classes, thresholds and
preprocessing. The file is checked against its source, takes any batch size,
and is valid as weights= without torch.

  roaddet export weights=runs/first/best.pt format=onnx
  roaddet export weights=best.pt format=openvino int8=true source=roads/train

$keys""",
    "audit": """\
Find what is wrong with a data set: unreadable files, bad and duplicate boxes,
near-duplicate images, leaks and poor images. Writes report.html and
audit.json, and changes nothing.

  roaddet audit source=roads
  roaddet audit source=roads/train val=roads/val weights=runs/first/best.pt

$keys""",
    "convert": """\
Write a data set, or several merged by class name, in another format. The
images are copied.

  roaddet convert source=roads format=coco out=roads-coco
  roaddet convert source=[roads,potholes] format=yolo rename.pothole=D40

$keys""",
    "download": """\
Fetch an RDD data set (CC BY-SA 4.0) from Figshare, and unpack it. The same
command again goes on with a broken download, and skips what is unpacked.

  roaddet download data=rdd2022 countries=[Czech,Japan]
  roaddet download data=rdd2022 archive=Czech.zip

$keys

rdd2022 is 13.3 GB: China_Drone 0.2, China_MotorBike 0.2, Czech 0.3, India 0.5,
Japan 1.1, Norway 10.6, United_States 0.4. rdd2020 has Czech, India and Japan.""",
    "compare": """\
Rank the finished runs below a folder. Runs that differ only in their seed are
grouped, and each gap to the best is set against the noise. Writes
comparison.csv and report.html.

  roaddet compare runs=runs/policies
  roaddet compare runs=runs metric=F1

$keys""",
    "anchors": """\
Fit anchor shapes to a data set by k-means, as `train` does for EfficientDet
and RetinaNet, and report their fit. Writes anchors.json and a plot.

  roaddet anchors source=roads/train count=7 image_size=512

$keys""",
}


class _Key(NamedTuple):
    label: str  # such as `data.val=` or `draw=true`
    help: str
    is_main: bool


def command_help(command: str) -> str:
    """Return a command's page with all its keys or, if they do not fit the screen, with the main ones."""
    nodes = (node for file in _DECLARATIONS for node in ast.parse(file.read_bytes()).body)
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    keys = list(_keys(classes, f"{command.title()}Settings"))
    page = _page(command, keys)
    if len(page.splitlines()) <= _LINES:
        return page
    main_keys = [key for key in keys if key.is_main]
    return f"{_page(command, main_keys)}\n`--cfg job` lists and explains every key."


def _page(command: str, keys: list[_Key]) -> str:
    width = max(len(key.label) for key in keys)
    models = {f"{spec.noun}s": _model_names(spec.name) for spec in TASKS}
    lines = [
        textwrap.fill(
            Template(key.help).safe_substitute(models),
            _COLUMNS,
            initial_indent=f"  {key.label:{width}} ",
            subsequent_indent=" " * (width + 3),
        )
        for key in keys
    ]
    return Template(COMMANDS[command]).substitute(keys="\n".join(lines))


def _model_names(task: str) -> str:
    families = (family.names for family in FAMILIES if family.task == task)
    return ", ".join(f"{names[0]} to {names[-1]}" if len(names) > 1 else names[0] for names in families)


def _keys(classes: dict[str, ast.ClassDef], schema: str, prefix: str = "") -> Iterator[_Key]:
    for name, field in _fields(classes, schema).items():
        if (section := ast.unparse(field.annotation)) in classes:
            yield from _keys(classes, section, f"{prefix}{name}.")
            continue
        assert isinstance(field.value, ast.Call), f"{schema}.{name} is not declared with key()"
        default, text, *traits = field.value.args
        value, help = default.value if isinstance(default, ast.Constant) else None, ast.literal_eval(text)
        label = f"{prefix}{name}".removesuffix(".name") + ("=true" if value is False else "=")
        is_main = "Is.MAIN" in map(ast.unparse, traits)
        yield _Key(label, f"{help} ({value!r})" if type(value) in (int, float) else help, is_main)


def _fields(classes: dict[str, ast.ClassDef], schema: str) -> dict[str, ast.AnnAssign]:
    """Return a class's own fields, then those that it inherits. `out` comes last, as its base comes first."""
    node = classes[schema]
    fields = {ast.unparse(line.target): line for line in node.body if isinstance(line, ast.AnnAssign)}
    for base in map(ast.unparse, reversed(node.bases)):
        if base in classes:
            fields |= {name: field for name, field in _fields(classes, base).items() if name not in fields}
    return fields
