"""A detector's pass over a drive. Of each frame, only the boxes and their crops are kept."""

import time
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.camera import centred
from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.core.parallel import fork, map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.resizing import rescale
from roaddet.formats.images import jpeg_bytes
from roaddet.formats.video import Frame
from roaddet.inference.images import load_image
from roaddet.inference.predictor import Predictor
from roaddet.inference.streaming import Prediction
from roaddet.surveying.defects.projection import Sightings
from roaddet.surveying.drive.frames import Drive, FrameSample
from roaddet.surveying.drive.track import Pose

_ONE_THING_IOU = 0.6
_EDGE = 0.005  # of the picture
_CROP_MARGIN, _CROP_SIDE = 0.01, 320  # of the picture; pixels
_CROPPED_FROM_SIDE = 1280

_Result = tuple[tuple[FrameSample, Frame | Path], Prediction[Detections] | UserError]


class DetectionLog:
    """What a drive saw. The crops wait in `spool`, so that memory grows only by a few numbers a box."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._rows, self._poses, self._crop_ends = array("d"), array("d"), array("q", [0])
        self.looks: dict[int, FrameSample] = {}  # those that saw something

    @property
    def poses(self) -> np.ndarray:
        """(looks, 5)"""
        return np.array(self._poses).reshape(-1, len(Pose._fields))

    def add(self, look: FrameSample, found: Detections, width: int, height: int, crops: list[bytes]) -> None:
        number = len(self._poses) // len(Pose._fields)
        self._poses.extend(look.pose)
        is_cut = (abs(2 * found.boxes / ((width, height) * 2) - 1) >= 1 - 2 * _EDGE).any(axis=1)
        columns = np.column_stack([centred(found.boxes, width, height), is_cut, found.labels, found.scores])
        for row, crop in zip(columns.tolist(), crops, strict=True):
            self._rows.extend([number, look.time, *row])
            self._crop_ends.append(self._crop_ends[-1] + self._spool.write(crop))
            self.looks[number] = look

    def sightings(self) -> Sightings:
        rows = np.array(self._rows).reshape(-1, 9)
        looks, labels = rows[:, 0].astype(int), rows[:, 7].astype(int)
        return Sightings(
            looks, rows[:, 1], self.poses[looks], rows[:, 2:6], rows[:, 6] > 0, labels, rows[:, 8]
        )

    def crop(self, row: int) -> bytes:
        self._spool.seek(self._crop_ends[row])
        return self._spool.read(self._crop_ends[row + 1] - self._crop_ends[row])


def detect_along(
    drive: Drive, predictor: Predictor, spacing: float, threshold: float | None, spool: IO[bytes]
) -> DetectionLog:
    """Run the detector on the drive's sampled frames. Unreadable ones are added to `drive.problems`."""
    detection_log, began = DetectionLog(spool), time.monotonic()
    looks, inputs = fork(drive.looks(spacing))
    results = predictor.stream((image for _, image in inputs), threshold, drive.expected_looks)
    with ProgressBar("Surveying") as bar:
        for look, result, crops in map_ahead(_cropped, zip(looks, results, strict=True), ahead=4):
            if isinstance(result, UserError):
                drive.problems.append(str(result))
            else:
                detection_log.add(look, result.found, result.width, result.height, crops)
            seconds_left = (time.monotonic() - began) * (1 - look.progress) / max(look.progress, 0.001)
            bar.show(look.progress, seconds_left, look.file)
    if not len(detection_log.poses):
        raise UserError(drive.problems[0])
    return detection_log


def _cropped(item: _Result) -> tuple[FrameSample, Prediction[Detections] | UserError, list[bytes]]:
    (look, image), result = item
    if isinstance(result, UserError) or not len(result.found):
        return look, result, []
    # A model that wavers between two classes gives a box for each.
    found = result.found
    repeats = np.tril(box_math.pairwise_iou(found.boxes, found.boxes) > _ONE_THING_IOU, -1)
    found = found.select(repeats.sum(axis=1) == 0)
    pixels = load_image(image, lambda *size: _CROPPED_FROM_SIDE / 2 / max(size)).pixels
    return (
        look,
        Prediction(found, result.width, result.height),
        list(_crops(pixels, found.boxes * pixels.shape[1] / result.width)),
    )


def _crops(pixels: np.ndarray, boxes: np.ndarray) -> Iterator[bytes]:
    margin = max(1, _CROP_MARGIN * max(pixels.shape)) * np.array([-1, -1, 1, 1])
    for left, top, right, bottom in (boxes + margin).clip(min=0).round().astype(int):
        crop = pixels[top:bottom, left:right]
        yield jpeg_bytes(rescale(crop, min(1, _CROP_SIDE / max(crop.shape)))[0])
