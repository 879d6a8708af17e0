"""Indexing 40,000 VOC files, auditing the china images, and finding near-duplicates among 400,000."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import roaddet
from benchmarks.harness import Bench, Table, in_fresh_process, seconds_of
from roaddet.core.console import silenced
from roaddet.core.labelled import Record
from roaddet.data.images.duplicates import NEAR, duplicate_groups, fingerprint, likeness
from roaddet.data.reading import read_dataset
from roaddet.formats import voc
from roaddet.formats.images import read_image

_FILES = 40_000
_FRAME_COUNTS = (40_000, 100_000, 400_000)
_ROAD_SETS = ("china/train", "china/val", "czech/train", "czech/val", "brazil/train", "japan_yolo")
_CHECKED_FRAMES = 4000


def measure(bench: Bench) -> Table:
    records = bench.records("train")
    texts, folder = [voc.to_text(replace(record, name="a.jpg")) for record in records], bench.scratch / "voc"
    for kind in ("images", "annotations"):
        (folder / kind).mkdir(parents=True)
    for number in range(_FILES):
        (folder / f"images/{number}.jpg").symlink_to(records[number % len(records)].path)
        (folder / f"annotations/{number}.xml").write_text(texts[number % len(records)])
    time.sleep(0.1)  # files as fresh as these would not be cached

    table = Table("Work", "Seconds", "Images a second")
    for name in ("Index of 40,000 VOC files", "The same, cached"):
        seconds = in_fresh_process(_index, folder)
        table.add(name, f"{seconds:.2f}", f"{_FILES / seconds:,.0f}")
    seconds = in_fresh_process(_audit, bench)
    table.add("`audit` of `china/train`, with its page", f"{seconds:.2f}", f"{len(records) / seconds:,.0f}")

    folders = [folder for name in _ROAD_SETS if (folder := bench.data / name).exists()]
    frames = [record for folder in folders for record in read_dataset(folder).records]
    fingerprints = fingerprints_of_crops(frames, max(_FRAME_COUNTS))
    for count in _FRAME_COUNTS:
        started = time.perf_counter()
        groups = duplicate_groups(frames[:1] * count, fingerprints[:count])
        seconds = time.perf_counter() - started
        name = (
            f"Near-duplicates among {count:,} fingerprints, recall {recall(fingerprints[:count], groups):.1%}"
        )
        table.add(name, f"{seconds:.2f}", f"{count / seconds:,.0f}")
    return table


def fingerprints_of_crops(frames: Sequence[Record], count: int) -> np.ndarray:
    """Random crops of real frames, half of them mirrored. Unlike random vectors, these are much alike."""
    rng, side = np.random.default_rng(0), 144
    images = [cv2.resize(read_image(r.path), (side, side), interpolation=cv2.INTER_AREA) for r in frames]

    def crop(image: np.ndarray) -> np.ndarray:
        height, width = rng.integers(side * 0.6, side + 1, 2)
        top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
        return fingerprint(image[top : top + height, left : left + width])[:, :: rng.choice([1, -1])]

    return np.stack([crop(images[index]) for index in rng.integers(len(images), size=count)])


def recall(fingerprints: np.ndarray, groups: np.ndarray) -> float:
    """Of the first images that have a near-duplicate by exact search, the share in their nearest's group."""
    is_found = []
    for rows in np.arange(_CHECKED_FRAMES).reshape(-1, 200):
        scores = likeness(fingerprints[rows], fingerprints)
        scores[np.arange(len(rows)), rows] = 0
        is_found += (groups[rows] == groups[scores.argmax(axis=1)])[scores.max(axis=1) >= NEAR].tolist()
    return float(np.mean(is_found))


def _index(folder: Path) -> float:
    return seconds_of(lambda: read_dataset(folder), 1)[0]


def _audit(bench: Bench) -> float:
    with silenced(True):
        return seconds_of(
            lambda: roaddet.audit(source=bench.data / "china/train", out=bench.scratch / "audit"), 1
        )[0]
