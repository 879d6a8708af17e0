"""The camera's pitch and field of view, from how damage moves through the image as the car drives."""

from itertools import pairwise, product

import numpy as np

from roaddet.config.commands import CameraSettings
from roaddet.core.camera import Camera
from roaddet.core.console import log
from roaddet.surveying.defects.projection import DriveDetections

_DEFAULT_PITCH, _DEFAULT_FOV = 5.0, 90.0

_PITCHES, _FOVS = np.arange(-10, 60.1, 0.5), np.arange(36, 140.1, 2)
_MOST_PAIRS, _FEWEST_AGREEING = 600, 5
_LEAST_DESCENT = 0.02  # of the image
_LONGEST_STEP_SECONDS = 1.5


def choose_camera(detections: DriveDetections, given: CameraSettings) -> Camera:
    """Build the camera from the given angles. One that is `auto` is fitted, or else takes its default."""
    given_pitch, given_fov = (None if value == "auto" else value for value in (given.pitch, given.fov))
    is_given = given_pitch is not None and given_fov is not None
    fitted = None if is_given else calibrate(detections, given.height, given_pitch, given_fov)
    pitch, fov = fitted or (_DEFAULT_PITCH if given_pitch is None else given_pitch, given_fov or _DEFAULT_FOV)
    if len(detections):
        pitch_source = _source(given_pitch, fitted is not None)
        fov_source = _source(given_fov, fitted is not None and np.isfinite(detections.headings).any())
        log(f"Camera: {given.height:g} m up, pitch {pitch:g} ({pitch_source}), fov {fov:g} ({fov_source})")
    return Camera.pitched(given.height, pitch, fov)


def _source(given: float | None, is_fitted: bool | np.bool_) -> str:
    if given is not None:
        return "as given"
    return "fitted" if is_fitted else "the default"


def calibrate(
    detections: DriveDetections, height: float, pitch: float | None, fov: float | None
) -> tuple[float, float] | None:
    """Fit the angles that are not given, so that most boxes land on one in the next frame.

    Returns None if too few do. The field of view makes up for a wrong `height`, so distances stay right.
    """
    earlier, later = _pairs(detections)
    start, end = (
        np.column_stack([each.boxes[:, ::2].mean(axis=1), each.boxes[:, 3]]) for each in (earlier, later)
    )
    tolerances = 0.003 + 0.1 * np.linalg.norm(end - start, axis=1)
    has_odometer = np.isfinite(later.driven - earlier.driven + earlier.headings)

    def inlier_score(angles: tuple[float, float]) -> float:
        camera = Camera.pitched(height, *angles)
        ground = np.column_stack(camera.ground_at(*start.T))
        # Without a track, the car is taken to have gone as far as fits, and only the sideways place tells.
        guessed = np.column_stack([ground[:, 0], camera.ground_at(*end.T)[1]])
        moved = np.where(has_odometer[:, None], later.from_world(earlier.to_world(ground)), guessed)
        errors = np.linalg.norm(camera.project(moved.clip((-np.inf, 0.01))) - end, axis=1) / tolerances
        prior = ((angles[0] - _DEFAULT_PITCH) / 40) ** 2 + ((angles[1] - _DEFAULT_FOV) / 60) ** 2
        return float((np.exp(-(errors**2) / 2) * (start[:, 1] > camera.horizon)).sum() - prior)

    if len(start) < _FEWEST_AGREEING:
        return None
    fovs = [fov] if fov else _FOVS.tolist() if has_odometer.any() else [_DEFAULT_FOV]
    best = max(product(_PITCHES.tolist() if pitch is None else [pitch], fovs), key=inlier_score)
    return best if inlier_score(best) >= max(_FEWEST_AGREEING / 2, len(start) / 10) else None


def _pairs(detections: DriveDetections) -> tuple[DriveDetections, DriveDetections]:
    """Pair whole boxes of one class in successive frames, where the later one is lower in the image."""
    whole, pairs = detections[~detections.is_cut], [np.zeros((0, 2), int)]
    steps = list(pairwise(whole.by_frame()))
    for first, second in steps[:: 1 + len(steps) // (4 * _MOST_PAIRS)]:
        a, b = whole[first[:5, None]], whole[second[:5]]
        may_be_one = (a.labels == b.labels) & (b.boxes[..., 3] - a.boxes[..., 3] > _LEAST_DESCENT)
        rows, columns = np.nonzero(may_be_one & (b.times - a.times <= _LONGEST_STEP_SECONDS))
        pairs.append(np.column_stack([first[rows], second[columns]]))
    chosen = np.concatenate(pairs)
    chosen = chosen[:: 1 + len(chosen) // _MOST_PAIRS]
    return whole[chosen[:, 0]], whole[chosen[:, 1]]
