"""The way that a drive went, as lines of (N, 2) positions, and what it had in view."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.drive.earth import Plane, along, points_at, seen_from, to_space

Route = Sequence[np.ndarray]

STEP = 5.0  # metres

_LONGEST_STEP = 150.0
_LONGEST_BLIND_STEP = 8.0  # between frames further apart, a defect may never be near enough to show
_TO_THE_SIDE, _WIDEST_TURN = 9.0, np.radians(60)
_APPROACH = 8.0, 25.0  # metres before a defect, from which it shows
_PASSING = -15.0, 3.0
_SEARCH_RADIUS = 30.0


def route_of(poses: np.ndarray, plane: Plane) -> list[np.ndarray]:
    """Draw lines through the (N, 5) poses of the sampled frames, with at most a point a metre."""
    steps = np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1)
    continues = (np.diff(poses[:, 4]) == 0) & (steps <= _LONGEST_STEP)
    lines = np.split(poses[:, :2], np.flatnonzero(~continues) + 1)
    lines = [line for line in lines if along(line)[-1] >= STEP]
    thinned = [line[np.unique(along(line) // 1, return_index=True)[1]] for line in lines]
    return [plane.to_degrees(line).round(7) for line in thinned]


def resample(points: np.ndarray) -> np.ndarray:
    """Resample a line in equal steps of `STEP` or a little less."""
    marks = along(points)
    return points_at(np.linspace(0, marks[-1], 1 + max(1, int(np.ceil(marks[-1] / STEP)))), marks, points)


def length_of(route: Route) -> float:
    return sum(along(to_space(line))[-1] for line in route)


def were_in_view(findings: Sequence[Finding], route: Route) -> np.ndarray:
    """Tell whether the route approached and passed each finding, in the direction in which it was found.

    From the other direction, it may lie in a lane that the camera hardly sees.
    """
    if not findings or not route:
        return np.zeros(len(findings), bool)
    places = np.concatenate([line[:-1] for line in route])
    headings, steps = seen_from(places, np.concatenate([line[1:] for line in route]))
    places, headings = (each[steps <= _LONGEST_BLIND_STEP] for each in (places, headings))
    if not len(places):
        return np.zeros(len(findings), bool)
    positions = np.array([finding.position for finding in findings])
    near = KDTree(to_space(positions)).sparse_distance_matrix(
        KDTree(to_space(places)), _SEARCH_RADIUS, output_type="ndarray"
    )
    which, headings = near["i"], headings[near["j"]]
    bearings, distances = seen_from(places[near["j"]], positions[which])
    ahead, aside = distances * np.cos(bearings - headings), distances * np.sin(bearings - headings)
    turns = np.radians(np.array([finding.heading for finding in findings], float))[which] - headings
    is_beside = (abs(aside) <= _TO_THE_SIDE) & ~(np.cos(turns) < np.cos(_WIDEST_TURN))
    approached, passed = (
        np.isin(np.arange(len(findings)), which[is_beside & (ahead >= low) & (ahead <= high)])
        for low, high in (_APPROACH, _PASSING)
    )
    return approached & passed
