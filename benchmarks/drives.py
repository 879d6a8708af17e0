"""Surveys of synthetic drives from their true boxes, against the truth. The tests use these too."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from roaddet.core.camera import Camera
from roaddet.core.labelled import Detections
from roaddet.data.synthetic.drive import MOUNTING, SyntheticDrive
from roaddet.surveying.defects.calibration import calibrate
from roaddet.surveying.defects.detection import DetectionLog
from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.defects.locating import find_defects
from roaddet.surveying.defects.projection import Footprints
from roaddet.surveying.drive.earth import to_space
from roaddet.surveying.drive.frames import FrameSample, is_due
from roaddet.surveying.drive.track import Pose, Track

CLASSES = ("D00", "D10", "D20", "D40")
START = 1.8e9
_SIDE = 512
_SAME_DEFECT_METRES = 8


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    angles: tuple[float, float]
    ever_seen: int  # of the true defects
    track_error: float  # the median, in metres
    poses: np.ndarray
    track: Track | None


def survey_true_boxes(
    drive: SyntheticDrive,
    rate: float,
    seed: int,
    noise: float | None = 1.0,
    missed: float = 0.2,
    fits_camera: bool = False,
) -> Outcome:
    """Survey a drive from its true boxes, which jitter by 3% of their sides.

    `noise` scales the receiver's errors, and None is no track.
    """
    rng = np.random.default_rng(seed)
    fixes, errors = drive.fixes(rng, START, noise or 0)
    track, detection_log, last = None if noise is None else Track(fixes), DetectionLog(io.BytesIO()), None
    seen = set()
    for time in np.arange(0, drive.seconds, 1 / rate).tolist():
        sample = FrameSample(START + time, track.pose_at(START + time) if track else Pose(), "", time, 0)
        if last is None or is_due(sample, last, spacing=2):
            last, (truth, numbers) = sample, drive.boxes(time, _SIDE)
            truth = truth.with_classes(CLASSES)
            jitter = rng.normal(0, 0.03, truth.boxes.shape) * np.tile(
                truth.boxes[:, 2:] - truth.boxes[:, :2], 2
            )
            boxes = np.where(truth.boxes % _SIDE, truth.boxes + jitter, truth.boxes).clip(0, _SIDE)
            found = Detections(boxes, truth.labels, CLASSES, np.full(len(truth), 0.9))
            is_seen = rng.random(len(found)) >= missed
            found = found.select(is_seen)
            seen.update(numbers[is_seen].tolist())
            detection_log.add(sample, found, _SIDE, _SIDE, [b""] * len(found))
    detections = detection_log.detections()
    angles = calibrate(detections, MOUNTING[0], None, None) if fits_camera else MOUNTING[1:]
    footprints = Footprints.of(detections, Camera.pitched(MOUNTING[0], *angles))
    findings = find_defects(footprints, CLASSES, track and track.plane)
    return Outcome(findings, angles, len(seen), float(np.median(errors)), detection_log.poses, track)


def position_errors(drive: SyntheticDrive, found: Sequence[tuple[str, Sequence[float]]]) -> np.ndarray:
    """The metres from each true defect to a found one of its class, for those that have their own near."""
    distances = cdist(to_space(drive.positions()), to_space(np.array([position for _, position in found])))
    is_alike = np.array([[each.damage.name == name for name, _ in found] for each in drive.defects])
    costs = np.where(is_alike, distances, np.inf).clip(max=_SAME_DEFECT_METRES)
    chosen = costs[linear_sum_assignment(costs)]
    return chosen[chosen < _SAME_DEFECT_METRES]
