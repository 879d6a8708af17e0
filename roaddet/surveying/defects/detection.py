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
from roaddet.surveying.defects.projection import DriveDetections
from roaddet.surveying.drive.frames import Drive, FrameSample
from roaddet.surveying.drive.track import Pose

_DUPLICATE_IOU = 0.6
_EDGE = 0.005  # of the image
_CROP_MARGIN, _CROP_SIDE = 0.01, 320  # of the image; pixels
_CROPPED_FROM_SIDE = 1280

_Result = tuple[tuple[FrameSample, Frame | Path], Prediction[Detections] | UserError]


class DetectionLog:
    """The detections of a drive. Crops wait in `spool`, so memory grows only by a few numbers a box."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._rows, self._poses, self._crop_ends = array("d"), array("d"), array("q", [0])
        self.samples: dict[int, FrameSample] = {}  # by number; only those with a detection

    @property
    def poses(self) -> np.ndarray:
        """The (N, 5) pose of each sampled frame."""
        return np.array(self._poses).reshape(-1, len(Pose._fields))

    def add(
        self, sample: FrameSample, found: Detections, width: int, height: int, crops: list[bytes]
    ) -> None:
        number = len(self._poses) // len(Pose._fields)
        self._poses.extend(sample.pose)
        is_cut = (abs(2 * found.boxes / ((width, height) * 2) - 1) >= 1 - 2 * _EDGE).any(axis=1)
        columns = np.column_stack([centred(found.boxes, width, height), is_cut, found.labels, found.scores])
        for row, crop in zip(columns.tolist(), crops, strict=True):
            self._rows.extend([number, sample.time, *row])
            self._crop_ends.append(self._crop_ends[-1] + self._spool.write(crop))
            self.samples[number] = sample

    def detections(self) -> DriveDetections:
        rows = np.array(self._rows).reshape(-1, 9)
        frames, labels = rows[:, 0].astype(int), rows[:, 7].astype(int)
        return DriveDetections(
            frames, rows[:, 1], self.poses[frames], rows[:, 2:6], rows[:, 6] > 0, labels, rows[:, 8]
        )

    def crop(self, row: int) -> bytes:
        self._spool.seek(self._crop_ends[row])
        return self._spool.read(self._crop_ends[row + 1] - self._crop_ends[row])


def detect_along(
    drive: Drive, predictor: Predictor, spacing: float, threshold: float | None, spool: IO[bytes]
) -> DetectionLog:
    """Run the detector on the drive's sampled frames. Unreadable ones are added to `drive.problems`."""
    detection_log, began = DetectionLog(spool), time.monotonic()
    samples, inputs = fork(drive.samples(spacing))
    results = predictor.stream((image for _, image in inputs), threshold, drive.expected_samples)
    with ProgressBar("Surveying") as bar:
        for sample, result, crops in map_ahead(_cropped, zip(samples, results, strict=True), ahead=4):
            if isinstance(result, UserError):
                drive.problems.append(str(result))
            else:
                detection_log.add(sample, result.found, result.width, result.height, crops)
            seconds_left = (time.monotonic() - began) * (1 - sample.progress) / max(sample.progress, 0.001)
            bar.show(sample.progress, seconds_left, sample.file)
    if not len(detection_log.poses):
        raise UserError(drive.problems[0])
    return detection_log


def _cropped(item: _Result) -> tuple[FrameSample, Prediction[Detections] | UserError, list[bytes]]:
    (sample, image), result = item
    if isinstance(result, UserError) or not len(result.found):
        return sample, result, []
    # A model that wavers between two classes gives a box for each.
    found = result.found
    repeats = np.tril(box_math.pairwise_iou(found.boxes, found.boxes) > _DUPLICATE_IOU, -1)
    found = found.select(repeats.sum(axis=1) == 0)
    pixels = load_image(image, lambda *size: _CROPPED_FROM_SIDE / 2 / max(size)).pixels
    crops = list(_crops(pixels, found.boxes * pixels.shape[1] / result.width))
    return sample, Prediction(found, result.width, result.height), crops


def _crops(pixels: np.ndarray, boxes: np.ndarray) -> Iterator[bytes]:
    margin = max(1, _CROP_MARGIN * max(pixels.shape)) * np.array([-1, -1, 1, 1])
    for left, top, right, bottom in (boxes + margin).clip(min=0).round().astype(int):
        crop = pixels[top:bottom, left:right]
        yield jpeg_bytes(rescale(crop, min(1, _CROP_SIDE / max(crop.shape)))[0])
