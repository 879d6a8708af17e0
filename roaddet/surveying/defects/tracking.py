"""Tracking detections from frame to frame. They are compared on the road, so the rate matters little."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import linear_sum_assignment

from roaddet.core.boxes import pairwise_iou
from roaddet.surveying.defects.projection import FARTHEST, Footprints

_GATE = 2.5**2  # in squared standard deviations
_OTHER_CLASS = 4.0
_SAME_PLACE_IN_IMAGE = 3.0
_NEVER = 1e6
_TOP_SPEED, _CRAWLING_SPEED = 40.0, 2.5  # metres a second
_SECONDS_REMEMBERED = 2.0  # where distance cannot tell
_METRES_BEHIND = 5.0
_SPEEDS_IN_A_MEDIAN = 7
_VISUAL_STRETCH = -1  # in place of a stretch's number


def track_detections(detections: Footprints) -> list[np.ndarray]:
    """Return the rows of each defect, in the order of their first detections. No two are from one frame."""
    defects = _associate(detections)
    unplaced = np.isnan(detections.places[:, 0])
    if unplaced.any() and (driven := _visual_odometry(detections, defects)) is not None:
        straight_on = np.column_stack([0 * driven, driven, 0 * driven, driven, 0 * driven + _VISUAL_STRETCH])
        poses = np.where(unplaced[:, None], straight_on, detections.poses)
        return _associate(replace(detections, poses=poses))
    return defects


def _visual_odometry(detections: Footprints, defects: list[np.ndarray]) -> np.ndarray | None:
    """Estimate the metres driven without a track, from how fast defects come nearer from frame to frame."""
    links = np.concatenate([np.column_stack([rows[:-1], rows[1:]]) for rows in defects])
    earlier, later = (detections[rows] for rows in links[links[:, 1].argsort()].T)
    speeds = (earlier.centres[:, 1] - later.centres[:, 1]) / (later.times - earlier.times).clip(min=1e-3)
    is_usable = (later.frames - earlier.frames == 1) & ~(earlier.is_cut | later.is_cut) & np.isfinite(speeds)
    if is_usable.sum() < _SPEEDS_IN_A_MEDIAN:
        return None
    steady = median_filter(speeds[is_usable], _SPEEDS_IN_A_MEDIAN, mode="mirror")
    times = np.maximum.accumulate(detections.times)
    steps = np.diff(times) * np.interp((times[1:] + times[:-1]) / 2, later.times[is_usable], steady)
    return np.r_[0, steps.cumsum()]


def _associate(detections: Footprints) -> list[np.ndarray]:
    defects: list[list[int]] = []
    in_view: list[list[int]] = []
    for rows in detections.by_frame():
        now = detections[rows]
        latest = detections[np.array([own[-1] for own in in_view], int)[:, None]]
        costs, may_return = _costs(latest, now)
        assigned = zip(*linear_sum_assignment(costs), strict=True)
        chosen = {column: row for row, column in assigned if costs[row, column] < _NEVER}
        for column, row in chosen.items():
            in_view[row].append(rows[column])
        new = [[row] for column, row in enumerate(rows) if column not in chosen]
        in_view = [own for row, own in enumerate(in_view) if may_return[row] or row in chosen.values()] + new
        defects += new
    return list(map(np.array, defects))


def _costs(latest: Footprints, now: Footprints) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, N) costs of matching defects with new detections, and which defects may still show."""
    seconds = abs(now.times - latest.times)
    is_placed = np.isfinite(now.places[..., 0] + latest.places[..., 0])
    moved = np.linalg.norm(now.places - latest.places, axis=-1)
    has_odometer = (now.stretches == latest.stretches) & np.isfinite(now.driven + now.headings)
    is_crawling = (moved < _CRAWLING_SPEED * seconds) & has_odometer & (moved < _METRES_BEHIND)
    is_standing = (moved < 1) | is_crawling
    far_end = np.nan_to_num(latest.centres[..., 1] + latest.sizes[..., 1] / 2, nan=FARTHEST / 2)
    is_not_passed = abs(now.driven - latest.driven) < far_end + _METRES_BEHIND
    is_recent = (seconds <= _SECONDS_REMEMBERED) | ((moved < 1) & (now.stretches == latest.stretches))
    is_remembered = np.where(has_odometer, is_not_passed, is_recent)

    # Without an odometer, the car may have gone any distance straight ahead that a car can.
    offsets = latest.centres - now.centres
    guessed = offsets[..., 1].clip(0, np.where(is_placed, 2 * moved, _TOP_SPEED * seconds))
    offsets[..., 1] -= guessed
    measured = now.from_world(latest.to_world(latest.centres)) - now.centres
    offsets = np.where(has_odometer[..., None], measured, offsets)
    travel = np.where(has_odometer, moved, guessed)

    slip = np.where(now.stretches == _VISUAL_STRETCH, 0.2, 0.1)
    across = 0.2 + 0.02 * latest.centres[..., 1] + 0.06 * travel
    along = np.sqrt(
        latest.range_errors**2 + now.range_errors**2 + (slip * travel) ** 2 + (0.4 * seconds.clip(max=4)) ** 2
    )
    errors = np.stack(np.broadcast_arrays(across, along), axis=-1)
    # One's centre should lie within the other. Parts that the image's edge cut off need only touch.
    is_cut = (latest.is_cut | now.is_cut)[..., None]
    slack = np.where(is_cut, latest.sizes + now.sizes, np.maximum(latest.sizes, now.sizes)) / 2
    is_other_class = latest.labels != now.labels
    penalty = _OTHER_CLASS * is_other_class
    # What a model calls now this and now that, it still draws in one place and at one width.
    slack *= ~is_other_class[..., None]
    widths = np.log((latest.sizes[..., 0] + 0.2) / (now.sizes[..., 0] + 0.2)) * ~is_cut[..., 0]
    gaps = (((abs(offsets) - slack).clip(min=0) / errors) ** 2).sum(axis=-1) + penalty + (widths / 0.4) ** 2
    centre_gaps = np.log1p(((offsets / errors) ** 2).sum(axis=-1))
    costs = np.where(gaps < _GATE, gaps + centre_gaps + 0.02 * travel, _NEVER)

    overlaps = pairwise_iou(latest.boxes[:, 0], now.boxes)
    is_off_road = np.isnan(latest.centres[..., 0] + now.centres[..., 0])
    stays = (is_standing & (overlaps >= 0.5)) | (is_off_road & (overlaps >= 0.2) & (penalty == 0))
    # A reflection on the bonnet, or a date stamp, rides along.
    stays |= (overlaps >= 0.8) & ~is_other_class & (seconds <= _SECONDS_REMEMBERED)
    costs = np.minimum(costs, np.where(stays, _SAME_PLACE_IN_IMAGE - overlaps + penalty, _NEVER))
    return np.where(is_remembered, costs, _NEVER), is_remembered[:, 0]
