"""The demo's data set: synthetic scenes in the RDD layout."""

from pathlib import Path

import numpy as np

from roaddet.core.labelled import Record
from roaddet.core.parallel import map_ahead
from roaddet.data.synthetic.scene import draw_scene
from roaddet.formats import voc
from roaddet.formats.images import write_jpeg
from roaddet.formats.split_names import SPLITS, TRAIN

_HELD_OUT_SHARE = 0.125


def write_demo_data(folder: Path, train_scenes: int, seed: int) -> None:
    """Draw `train`, and `val` and `test` at an eighth of its size each."""

    def write_scene(key: tuple[str, int]) -> None:
        split, number = key
        pixels, targets = draw_scene(np.random.default_rng([seed, SPLITS.index(split), number]))
        image = folder / split / "images" / f"synthetic_{split}_{number:05}.jpg"
        write_jpeg(image, pixels)
        height, width = pixels.shape[:2]
        record = Record(targets.boxes, targets.labels, targets.classes, image.name, image, width, height)
        voc.write(folder / split / "annotations" / "xmls" / f"{image.stem}.xml", record)

    held_out = max(4, round(train_scenes * _HELD_OUT_SHARE))
    keys = [(split, n) for split in SPLITS for n in range(train_scenes if split == TRAIN else held_out)]
    for _ in map_ahead(write_scene, keys):
        pass
