"""Small values and files for tests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from roaddet.core.labelled import Detections, Record
from roaddet.core.metadata import ModelMetadata

ROOT = Path(__file__).parents[1]
CLASSES = ("D00", "D10", "D20", "D40")
TINY_RUN = [
    "model=d0",
    "model.pretrained=none",
    "model.image_size=128",
    "model.drop_path=0.1",
    "trainer.batch_size=4",
    "trainer.device=cpu",
    "trainer.workers=0",
]


def record(*objects, name="a.jpg", size=(600, 600), classes=CLASSES):
    """Each object is (class, box)."""
    names, boxes = [o[0] for o in objects], [o[1] for o in objects]
    fields = {"name": name, "path": None, "width": size[0], "height": size[1]}
    return Record.from_names(boxes, names, **fields).with_classes(classes)


def found(*objects, classes=CLASSES):
    """Each object is (class, box, score)."""
    names, boxes, scores = ([o[i] for o in objects] for i in range(3))
    return Detections.from_names(boxes, names, scores=np.array(scores, float)).with_classes(classes)


def objects_of(labelled):
    return list(zip(labelled.names, labelled.boxes.round(6).tolist(), strict=True))


def metadata(architecture="d0", image_size=128, classes=CLASSES, **fields):
    defaults = {
        "mean": (0.5, 0.5, 0.5),
        "std": (0.25, 0.25, 0.25),
        "anchors": {"ratios": [(0.5, 2.0), (1.0, 1.0), (2.5, 0.4)], "scale": 3.0},
    }
    if architecture.startswith("roadnet"):
        defaults["anchors"] = None
    return ModelMetadata(
        architecture=architecture, image_size=image_size, classes=classes, **defaults | fields
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_image(path, size=(100, 80), bright_box=None, orientation=None):
    """A dark picture of `size` (width, height) as stored, with one white box."""
    pixels = np.full((size[1], size[0], 3), 20, np.uint8)
    if bright_box:
        left, top, right, bottom = bright_box
        pixels[top:bottom, left:right] = 255
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=98, exif=exif)
    return path


def bright_box_in(pixels, level=200):
    rows, columns = np.nonzero(pixels.min(axis=-1) > level)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else None


def voc_xml(*objects, size=(100, 80)):
    edges = ("xmin", "ymin", "xmax", "ymax")
    body = "".join(
        f"<object><name>{name}</name><bndbox>"
        + "".join(f"<{edge}>{value}</{edge}>" for edge, value in zip(edges, box, strict=True))
        + "</bndbox></object>"
        for name, box in objects
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{body}</annotation>"


def write_voc(folder, stem, *objects, images="images", labels="annotations/xmls"):
    write_image(folder / images / f"{stem}.jpg")
    return write(folder / labels / f"{stem}.xml", voc_xml(*objects))


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def start(verb, *arguments, env=None, **options):
    """`python tools/VERB.py` as a process of its own, with both its streams in `stdout`."""
    return subprocess.Popen(
        [sys.executable, str(ROOT / "tools" / f"{verb}.py"), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=os.environ | {"PYTHONUNBUFFERED": "1"} | (env or {}),
        **options,
    )


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def tensors_in(path):
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)["state_dict"]


def assert_same_tensors(actual, expected):
    import torch

    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
