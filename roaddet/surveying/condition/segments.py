"""Stretches of road of one length, and a score for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from roaddet.surveying.condition.routes import STEP, Route, resample
from roaddet.surveying.drive.earth import along, points_at, to_degrees, to_space

SEVERITY = {"D20": 3.0, "D40": 5.0}  # every other class counts 1

Road = tuple[str | None, np.ndarray]  # a name, and (N, 2) positions

_POINTS_A_KM_THAT_HALVE = 100
_SAME_ROAD, _FARTHEST_DEFECT = 15.0, 30.0  # metres
_SHORTEST_RETURN = 50.0
_SHORTEST_REST = 0.5  # of a segment
_LEAST_SHARE_DRIVEN = 0.5


@dataclass(frozen=True)
class Segment:
    name: str | None
    line: shapely.LineString
    metres: float  # that were driven
    counts: Counter[str]
    score: float

    def properties(self) -> dict[str, Any]:
        """Return the segment's columns, as all outputs name them."""
        length = round(self.metres, 1)
        return {"name": self.name, "length_m": length, "score": self.score, "defects": self.counts.total()}

    def per_km(self, name: str) -> float:
        return round(1000 * self.counts[name] / self.metres, 1)


def score_of(counts: Mapping[str, int], metres: float, severity: Mapping[str, float]) -> float:
    """Score a segment: 100 without damage, and half as much for every 100 points a kilometre."""
    points = sum(count * {**SEVERITY, **severity}.get(name, 1.0) for name, count in counts.items())
    return round(100 * 0.5 ** (1000 * points / metres / _POINTS_A_KM_THAT_HALVE), 1)


def rate_segments(
    route: Route,
    network: Sequence[Road] | None,
    length: float,
    defects: Sequence[tuple[str, tuple[float, float]]],
    severity: Mapping[str, float],
) -> tuple[list[Segment], np.ndarray]:
    """Cut the roads into scored segments. Also returns the index of each defect's segment, or -1.

    `route` is that of all surveys, in order.
    """
    driven = [resample(to_space(line)) for line in route]
    roads = _driven_roads(network, driven, length) if network and driven else _each_road_once(driven, length)
    pieces = list(roads)
    indices = np.full(len(defects), -1)
    if pieces and defects:
        # Neighbours share their ends, so the middles of the steps stand for a segment.
        middles = [(points[1:] + points[:-1]) / 2 for _, points, _ in pieces]
        owners = np.r_[np.repeat(np.arange(len(pieces)), list(map(len, middles))), -1]
        places = to_space(np.array([position for _, position in defects]))
        nearest = KDTree(np.concatenate(middles)).query(places, distance_upper_bound=_FARTHEST_DEFECT)[1]
        indices = owners[nearest]
    counts: list[Counter[str]] = [Counter() for _ in range(len(pieces) + 1)]
    for index, (class_name, _) in zip(indices, defects, strict=True):
        counts[index][class_name] += 1
    segments = []
    for (name, points, metres), own in zip(pieces, counts, strict=False):
        line = shapely.LineString(to_degrees(points).round(7)).simplify(2e-6)
        score = score_of(own, max(metres, _SHORTEST_REST * length), severity)
        segments.append(Segment(name, line, metres, own, score))
    return segments, indices


_Piece = tuple[str | None, np.ndarray, float]  # a name, points in space, and the metres that were driven


def _each_road_once(lines: Sequence[np.ndarray], length: float) -> Iterator[_Piece]:
    """Cut routes into pieces. A road belongs to the first drive along it, so later ones change nothing."""
    if not lines:
        return
    points = np.concatenate(lines)
    # One point of each cell stands for all, so that a road driven a hundred times costs no more.
    firsts = np.unique(points // (_SAME_ROAD / 2), axis=0, return_index=True)[1]
    nearby = KDTree(points[firsts]).query(points, 24, distance_upper_bound=_SAME_ROAD)[1]
    earliest = np.r_[firsts, len(points)][nearby].min(axis=1)
    is_repeat = earliest < np.arange(len(points)) - _SHORTEST_RETURN / STEP
    for line, repeats in zip(lines, np.split(is_repeat, np.cumsum(list(map(len, lines)))), strict=False):
        runs = np.split(np.arange(len(line)), np.flatnonzero(np.diff(repeats)) + 1)
        for run in runs[1:-1]:  # crossing another road is no repeat, and a swerve off one is no new road
            if len(run) * STEP < _SHORTEST_RETURN:
                repeats[run] = repeats[run[0] - 1]
        for run in np.split(np.arange(len(line)), np.flatnonzero(np.diff(repeats)) + 1):
            if not repeats[run[0]] and (len(run) == len(line) or len(run) * STEP >= _SAME_ROAD):
                yield from ((None, piece, along(piece)[-1]) for piece in _cut(line[run], length))


def _driven_roads(network: Sequence[Road], driven: Sequence[np.ndarray], length: float) -> Iterator[_Piece]:
    """Cut the network's driven roads into pieces. Of roads side by side, the nearest one was driven."""
    route = KDTree(np.concatenate(driven))
    ends = np.cumsum([len(line) for _, line in network])
    vertices = np.split(to_space(np.concatenate([line for _, line in network])), ends)
    pieces = [
        (name, piece)
        for (name, _), points in zip(network, vertices, strict=False)
        if (reach := along(points)[-1]) > 0 and route.query(points[0])[0] < reach + _SAME_ROAD
        for piece in _cut(points, length)
    ]
    if not pieces:
        return
    marks = [resample(piece) for _, piece in pieces]
    every, ends = np.concatenate(marks), np.cumsum(list(map(len, marks)))
    nearest_marks = KDTree(every).query(route.data, distance_upper_bound=_SAME_ROAD)[1]
    is_nearest = np.split(np.isin(np.arange(len(every)), nearest_marks), ends)
    is_passed = np.split(np.isfinite(route.query(every, distance_upper_bound=_SAME_ROAD)[0]), ends)
    for (name, piece), nearest, passed in zip(pieces, is_nearest, is_passed, strict=False):
        if passed.mean() >= _LEAST_SHARE_DRIVEN and nearest.mean() > _LEAST_SHARE_DRIVEN * passed.mean():
            yield name, piece, float(passed.mean() * along(piece)[-1])


def _cut(points: np.ndarray, length: float) -> Iterator[np.ndarray]:
    """Yield pieces of `length`. A short rest joins the last one, as one defect would ruin its score."""
    marks = along(points)
    ends = [*np.arange(0, max(marks[-1] - _SHORTEST_REST * length, 1e-9), length), marks[-1]]
    for start, end in pairwise(ends):
        inside = marks[marks.searchsorted(start, "right") : marks.searchsorted(end)]
        steps = np.linspace(start, end, 2 + int((end - start) / STEP))
        yield points_at(np.union1d(inside, steps), marks, points)
