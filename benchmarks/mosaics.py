"""`python -m benchmarks.mosaics DATA OUT`: a data set's images side by side, as frames of Norway's size."""

import sys
from pathlib import Path

import numpy as np

from roaddet.core.labelled import Record
from roaddet.data.reading import read_dataset
from roaddet.formats import voc
from roaddet.formats.images import read_image, write_jpeg
from roaddet.report.drawing import image_grid

COLUMNS, ROWS = 8, 4


def main(source: Path, out: Path) -> None:
    """The images must all have one size."""
    records, count = read_dataset(source).records, COLUMNS * ROWS
    for start in range(0, len(records) - count + 1, count):
        parts, path = records[start : start + count], out / f"{start // count}.jpg"
        pixels = image_grid([read_image(part.path) for part in parts], COLUMNS, gap=0)
        corners = [(n % COLUMNS * part.width, n // COLUMNS * part.height) for n, part in enumerate(parts)]
        boxes = np.concatenate([part.boxes + corner * 2 for part, corner in zip(parts, corners, strict=True)])
        labels = np.concatenate([part.labels for part in parts])
        write_jpeg(path, pixels)
        frame = Record(boxes, labels, parts[0].classes, path.name, path, *pixels.shape[1::-1])
        voc.write(path.with_suffix(".xml"), frame)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
