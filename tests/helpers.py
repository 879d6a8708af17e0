"""Small values and files for tests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from roaddet.core.labelled import Detections, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.inference.runtimes.base import Runtime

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
    pixels = dark_picture(size, *[bright_box] * bool(bright_box))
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


def output_and_gradients(module, features):
    import torch

    output = module(features)
    weights = torch.linspace(-1, 2, output.numel()).view(output.shape)
    return output, *torch.autograd.grad((output * weights).sum(), (features, *module.parameters()))


def assert_same_tensors(actual, expected):
    import torch

    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def write_clip(path, pictures, ticks, time_base, rotation=None, mirrored=False, aspect=None, **container):
    """H.264 with reordered frames, as cameras write it. Each picture is shown at its tick."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", container_options=container) as file:
        stream = file.add_stream("libx264", 1 / (time_base * (ticks[1] - ticks[0])), {"preset": "superfast"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.time_base = stream.codec_context.time_base = time_base
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for picture, tick in zip(pictures, ticks, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = tick, time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def dark_picture(size, *bright_boxes):
    pixels = np.full((size[1], size[0], 3), 20, np.uint8)
    for left, top, right, bottom in bright_boxes:
        pixels[top:bottom, left:right] = 255
    return pixels


class WhiteShapeFinder(Runtime):
    """Sees each white shape in its input, once for each class, with that class's score."""

    name, batch_size = "test", 2

    def __init__(self, scores, image_size=(128, 256), shift=0, **fields):
        self.metadata = metadata(image_size=image_size, classes=tuple(scores), **fields)
        self._scores, self._shift = list(scores.values()), shift

    def __call__(self, images):
        assert images.shape[1:] == (*self.metadata.image_size, 3)
        boxes, scores = np.zeros((len(images), 64, 4)), np.zeros((len(images), 64))
        classes = len(self._scores)
        for row, image in enumerate(images):
            shapes = cv2.connectedComponentsWithStats((image.min(axis=2) > 137).astype(np.uint8))[2][1:, :4]
            shapes[:, 2:] += shapes[:, :2]
            boxes[row, : len(shapes) * classes] = shapes.repeat(classes, axis=0) + self._shift
            scores[row, : len(shapes) * classes] = self._scores * len(shapes)
        return boxes, scores, np.tile(np.arange(64) % classes, (len(images), 1))
