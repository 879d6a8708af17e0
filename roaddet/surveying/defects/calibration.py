"""The camera's pitch and field of view, from how damage moves through the picture as the car drives."""

from itertools import pairwise, product

import numpy as np

from roaddet.config.commands import CameraSettings
from roaddet.core.camera import Camera
from roaddet.core.console import log
from roaddet.surveying.defects.projection import Sightings

USUAL_PITCH, USUAL_VIEW = 5.0, 90.0

_PITCHES, _VIEWS = np.arange(-10, 60.1, 0.5), np.arange(36, 140.1, 2)
_MOST_PAIRS, _FEWEST_AGREEING = 600, 5
_LEAST_DESCENT = 0.02  # of the picture
_LONGEST_STEP_SECONDS = 1.5


def choose_camera(sightings: Sightings, given: CameraSettings) -> Camera:
    """Build the camera from the given angles. One that is `auto` is fitted, or else takes its default."""
    given_pitch, given_fov = (None if value == "auto" else value for value in (given.pitch, given.fov))
    fitted = (
        calibrate(sightings, given.height, given_pitch, given_fov)
        if None in (given_pitch, given_fov)
        else None
    )
    pitch, fov = fitted or (USUAL_PITCH if given_pitch is None else given_pitch, given_fov or USUAL_VIEW)
    if len(sightings):
        pitch_source = _source(given_pitch, fitted is not None)
        fov_source = _source(given_fov, fitted is not None and np.isfinite(sightings.headings).any())
        log(f"Camera: {given.height:g} m up, pitch {pitch:g} ({pitch_source}), fov {fov:g} ({fov_source})")
    return Camera.pitched(given.height, pitch, fov)


def _source(given: float | None, is_fitted: bool | np.bool_) -> str:
    if given is not None:
        return "as given"
    return "fitted" if is_fitted else "the default"


def calibrate(
    sightings: Sightings, height: float, pitch: float | None, view: float | None
) -> tuple[float, float] | None:
    """The angles, of those not given, under which most boxes land on one in the next frame.

    None if too few do under any. A wrong `height` is made up for by the view, so distances ahead stay right.
    """
    earlier, later = _pairs(sightings)
    start, end = (
        np.column_stack([each.boxes[:, ::2].mean(axis=1), each.boxes[:, 3]]) for each in (earlier, later)
    )
    tolerances = 0.003 + 0.1 * np.linalg.norm(end - start, axis=1)
    has_odometer = np.isfinite(later.driven - earlier.driven + earlier.headings)

    def agreement(angles: tuple[float, float]) -> float:
        camera = Camera.pitched(height, *angles)
        ground = np.column_stack(camera.ground_at(*start.T))
        # Without a track, the car is taken to have gone as far as fits, and only the sideways place tells.
        guessed = np.column_stack([ground[:, 0], camera.ground_at(*end.T)[1]])
        moved = np.where(has_odometer[:, None], later.from_world(earlier.to_world(ground)), guessed)
        misses = np.linalg.norm(camera.project(moved.clip((-np.inf, 0.01))) - end, axis=1) / tolerances
        prior = ((angles[0] - USUAL_PITCH) / 40) ** 2 + ((angles[1] - USUAL_VIEW) / 60) ** 2
        return float((np.exp(-(misses**2) / 2) * (start[:, 1] > camera.horizon)).sum() - prior)

    if len(start) < _FEWEST_AGREEING:
        return None
    views = [view] if view else _VIEWS.tolist() if has_odometer.any() else [USUAL_VIEW]
    best = max(product(_PITCHES.tolist() if pitch is None else [pitch], views), key=agreement)
    return best if agreement(best) >= max(_FEWEST_AGREEING / 2, len(start) / 10) else None


def _pairs(sightings: Sightings) -> tuple[Sightings, Sightings]:
    """Whole boxes of one class in successive frames, the later one lower in the picture."""
    whole, pairs = sightings[~sightings.is_cut], [np.zeros((0, 2), int)]
    steps = list(pairwise(whole.by_look()))
    for first, second in steps[:: 1 + len(steps) // (4 * _MOST_PAIRS)]:
        a, b = whole[first[:5, None]], whole[second[:5]]
        may_be_one = (a.labels == b.labels) & (b.boxes[..., 3] - a.boxes[..., 3] > _LEAST_DESCENT)
        rows, columns = np.nonzero(may_be_one & (b.times - a.times <= _LONGEST_STEP_SECONDS))
        pairs.append(np.column_stack([first[rows], second[columns]]))
    chosen = np.concatenate(pairs)
    chosen = chosen[:: 1 + len(chosen) // _MOST_PAIRS]
    return whole[chosen[:, 0]], whole[chosen[:, 1]]
