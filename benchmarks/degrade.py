"""A copy of a data set with a third of its images degraded: `python -m benchmarks.degrade SOURCE OUT`."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import roaddet
from roaddet.data.reading import read_dataset
from roaddet.formats.images import read_image, write_jpeg


def degraded(image: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    if kind == 0:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(2, 5))
    if kind == 1:
        return (128 + rng.uniform(0.1, 0.3) * (image - 128.0)).astype(np.uint8)
    noise = rng.normal(0, rng.uniform(40, 80), (*image.shape[:2], 1))
    return (image + noise).clip(0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    records = read_dataset(roaddet.convert(source=options.source, format="voc", out=options.out).out).records
    rng = np.random.default_rng(0)
    for position, index in enumerate(rng.permutation(len(records))[: len(records) // 3]):
        write_jpeg(records[index].path, degraded(read_image(records[index].path), position % 3, rng))


if __name__ == "__main__":
    main()
