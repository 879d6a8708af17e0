"""Where the camera was at any moment, from fixes as receivers give them: with noise, jumps and gaps."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, make_smoothing_spline
from scipy.optimize import isotonic_regression

from roaddet.surveying.drive.earth import Plane, along, points_at

_TOP_SPEED = 70.0  # metres a second
_LONGEST_JUMP = 10  # fixes
_GAP_SECONDS, _GAP_INTERVALS, _GAP_METRES = 15.0, 4, 60.0
_AGILITY = 0.6  # how much a car's speed varies within a second, in (m/s)²
_LEAST_NOISE, _MOST_NOISE = 0.3, 6.0
_OUTLIER_IN_NOISES = 4
_STRIDE_IN_NOISES, _LEAST_STRIDE = 4, 6.0
_WALKING_SPEED, _WIDEST_DRIFT = 1.0, 30.0
_STEP_SECONDS = 0.25
_GRACE_SECONDS = 1.0  # beyond the first and the last fix
_FEWEST_TO_SMOOTH = 5


class Pose(NamedTuple):
    """Where the camera is. All is NaN if that is unknown, and the heading if the camera never moved."""

    east: float = math.nan
    north: float = math.nan
    heading: float = math.nan  # radians from north
    driven: float = math.nan  # metres along this stretch
    stretch: float = math.nan  # the number of the part of the track, between two gaps


class Track:
    def __init__(self, fixes: np.ndarray, waits_in_gaps: bool = True) -> None:
        """`fixes` is (N, 3) times, longitudes and latitudes, in order.

        With `waits_in_gaps`, a gap of any length is bridged if it ends near its beginning.
        """
        self.plane = Plane(fixes[:, 1:])
        times, points = fixes[:, 0], self.plane.to_metres(fixes[:, 1:])
        is_sound = _without_jumps(times, points)
        times, points = times[is_sound], points[is_sound]
        self.jumps = len(fixes) - len(times)
        self.span = float(times[0]), float(times[-1])
        intervals, steps = np.diff(times), np.diff(along(points))
        usual = np.median(intervals) if waits_in_gaps and len(intervals) else 0
        is_gap = intervals > max(_GAP_SECONDS, _GAP_INTERVALS * min(usual, _GAP_SECONDS))
        is_gap &= (steps > _GAP_METRES) | (not waits_in_gaps)
        edges = [0, *(np.flatnonzero(is_gap | _is_too_fast(times, points)) + 1), len(times)]
        self._fixes = [(times[start:stop], points[start:stop]) for start, stop in pairwise(edges)]
        self._starts = [own[0] - _GRACE_SECONDS for own, _ in self._fixes]
        self._stretches: dict[int, _Stretch] = {}  # a day's log may hold one short video

    def pose_at(self, time: float) -> Pose:
        number = bisect_right(self._starts, time) - 1
        if number < 0 or time > self._fixes[number][0][-1] + _GRACE_SECONDS:
            return Pose()
        if number not in self._stretches:
            self._stretches[number] = _Stretch(*self._fixes[number])
        return self._stretches[number].pose_at(time)._replace(stretch=number)


class _Stretch:
    """A path, and how far along it the car is. Jitter at a standstill moves neither."""

    def __init__(self, times: np.ndarray, points: np.ndarray) -> None:
        self._began, times = times[0], times - times[0]
        steps = [
            np.linspace(a, b, min(40, math.ceil((b - a) / _STEP_SECONDS)), endpoint=False)
            for a, b in pairwise(times)
        ]
        self._times = np.concatenate([*steps, times[-1:]])
        smooth, noise = _smoothed(times, points, self._times)
        knots = list(_strides(smooth, max(_LEAST_STRIDE, _STRIDE_IN_NOISES * noise)))
        self._standing = np.median(points, axis=0) if _is_drift(self._times[knots], smooth[knots]) else None
        if self._standing is None:
            corners, marks = smooth[knots], along(smooth[knots])
            self._path = CubicSpline(marks, corners, bc_type="natural")
            leg = (np.searchsorted(knots, np.arange(len(smooth)), "right") - 1).clip(max=len(knots) - 2)
            directions = np.diff(corners, axis=0) / np.diff(marks)[:, None]
            into_leg = ((smooth - corners[leg]) * directions[leg]).sum(axis=1)
            driven = isotonic_regression(marks[leg] + into_leg).x
            # The car keeps its speed just beyond the ends.
            speeds = np.diff(driven)[[0, -1]] / np.diff(self._times)[[0, -1]] * _GRACE_SECONDS
            self._driven = np.r_[driven[0] - speeds[0], driven, driven[-1] + speeds[1]]
            self._times = np.r_[-_GRACE_SECONDS, self._times, self._times[-1] + _GRACE_SECONDS]

    def pose_at(self, time: float) -> Pose:
        if self._standing is not None:
            return Pose(*self._standing.tolist())._replace(driven=0.0)
        driven = float(np.interp(time - self._began, self._times, self._driven))
        on_path = min(max(driven, 0), self._path.x[-1])
        direction = self._path(on_path, 1)
        east, north = self._path(on_path) + (driven - on_path) * direction
        return Pose(float(east), float(north), math.atan2(*direction), driven)


def _is_drift(times: np.ndarray, points: np.ndarray) -> bool:
    """Tell whether a path is only the wandering of a parked receiver: slow, and not far."""
    is_slow = (np.diff(along(points)) < _WALKING_SPEED * np.diff(times)).all()
    return bool(is_slow and np.linalg.norm(np.ptp(points, axis=0)) < _WIDEST_DRIFT)


def _is_too_fast(times: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.diff(along(points)) > _TOP_SPEED * np.diff(times).clip(min=0.5)


def _without_jumps(times: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a mask without the short runs of fixes that no car could have reached from longer ones."""
    runs = np.split(np.arange(len(times)), np.flatnonzero(_is_too_fast(times, points)) + 1)
    least = min(_LONGEST_JUMP, max(map(len, runs)) / 4)
    long = np.concatenate([run for run in runs if len(run) > least])
    is_sound = np.isin(np.arange(len(times)), long)
    for run in (run for run in runs if len(run) <= least):
        after = long.searchsorted(run[0])
        joined = np.r_[long[max(0, after - 1) : after], run, long[after : after + 1]]
        is_sound[run] = not _is_too_fast(times[joined], points[joined]).any()
    return is_sound


def _smoothed(times: np.ndarray, points: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the likeliest path of a car that changes its speed gradually, and the noise of the fixes."""
    if len(times) < _FEWEST_TO_SMOOTH:
        return points_at(at, times, points), _LEAST_NOISE
    # Ten fixes in a second share one error.
    shares = np.gradient(times).clip(max=1)
    weights, noise = shares, 2.0
    for _ in range(4):
        splines = [make_smoothing_spline(times, each, weights, noise**2 / _AGILITY) for each in points.T]
        errors = np.linalg.norm(points - np.column_stack([spline(times) for spline in splines]), axis=1)
        noise = float(np.clip(np.median(errors), _LEAST_NOISE, _MOST_NOISE))
        weights = shares / (1 + (errors / max(3.0, _OUTLIER_IN_NOISES * noise)) ** 4) + 1e-6
    smooth = np.column_stack([spline(at) for spline in splines])
    # Between fixes that lie far apart in time, a spline swings out where the car stood or went straight.
    straight = points_at(at, times, np.column_stack([spline(times) for spline in splines]))
    is_sparse = np.r_[np.diff(times), 0][np.searchsorted(times, at, "right") - 1] > _GAP_SECONDS / 3
    return np.where(is_sparse[:, None], straight, smooth), noise


def _strides(points: np.ndarray, stride: float) -> Iterator[int]:
    """Yield the index of the first point, and of each that is `stride` away from the one before."""
    last = (math.inf, math.inf)
    for index, point in enumerate(points.tolist()):
        if math.dist(point, last) >= stride:
            last = point
            yield index
