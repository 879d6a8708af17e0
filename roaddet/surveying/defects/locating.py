"""Merging tracked detections into findings, each with a position and a size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from roaddet.surveying.defects.finding import Finding, Placement
from roaddet.surveying.defects.projection import Footprints
from roaddet.surveying.defects.reidentification import FAR_APART, same_defects
from roaddet.surveying.defects.tracking import track_detections
from roaddet.surveying.drive.earth import Plane, along, to_space

# The classes that have a length. All others have an area.
LINEAR_CLASSES = frozenset({"D00", "D01", "D10", "D11"})

_METRES_TO_COME_BACK, _SECONDS_TO_COME_BACK = 40.0, 60.0
_LEAST_CONTINUATION = 2.0
_CONFIDENT = 1 / 3  # of the way from the threshold to 1
_SAME_VIEW_METRES = 4.0
_WEIGHT_IF_CUT, _CROP_MERIT_IF_CUT = 0.01, 0.2  # of a box at the image's edge, against a whole one


def find_defects(detections: Footprints, classes: Sequence[str], plane: Plane | None) -> list[Finding]:
    """Return each defect once, even where the drive passed it again."""
    findings = [_finding(detections[rows], rows, classes, plane) for rows in track_detections(detections)]
    placed = [finding for finding in findings if finding.position]
    kept: list[Finding] = []
    for lap in _laps(placed, detections):
        same = {new: old for old, new in same_defects(kept, lap)}
        for new, finding in enumerate(lap):
            if new in same:
                earlier = kept[same[new]]
                best = max(earlier, finding, key=lambda each: (each.placement == "ground", each.confidence))
                kept[same[new]] = replace(best, sightings=earlier.sightings + finding.sightings)
        kept += [finding for new, finding in enumerate(lap) if new not in same]
    return sorted(kept + [each for each in findings if not each.position], key=lambda each: each.best)


def is_confirmed(finding: Finding, frame: int, poses: np.ndarray, threshold: float) -> bool:
    """Return False for a weak box in one frame, if the frames on both sides show nearly the same road.

    False alarms add up with every frame, and true damage does not.
    """
    if finding.sightings > 1 or finding.confidence >= threshold + _CONFIDENT * (1 - threshold):
        return True
    around = poses[max(0, frame - 1) : frame + 2, :2]
    return not (len(around) == 3 and (np.diff(along(around)) <= _SAME_VIEW_METRES).all())


def _laps(findings: Sequence[Finding], detections: Footprints) -> list[list[Finding]]:
    """Split findings into laps. One begins where the drive comes back to what it found a while before."""
    if not findings:
        return []
    seen = detections[np.array([finding.best for finding in findings])]
    points = to_space(np.array([finding.position for finding in findings]))
    first, second = KDTree(points).query_pairs(FAR_APART, output_type="ndarray").T
    is_return = np.where(
        seen.stretches[first] == seen.stretches[second],
        abs(seen.driven[second] - seen.driven[first]) > _METRES_TO_COME_BACK,
        abs(seen.times[second] - seen.times[first]) >= _SECONDS_TO_COME_BACK,
    )
    latest_earlier = np.full(len(findings), -1)
    np.maximum.at(latest_earlier, second[is_return], first[is_return])
    laps: list[list[Finding]] = []
    began = -1
    for index, finding in enumerate(findings):
        if latest_earlier[index] >= began:
            laps.append([])
            began = index
        laps[-1].append(finding)
    return laps


def _finding(own: Footprints, rows: np.ndarray, classes: Sequence[str], plane: Plane | None) -> Finding:
    label = int(np.bincount(own.labels, own.scores).argmax())
    on_road = np.isfinite(own.centres[:, 0])
    # Near and whole detections count most.
    weights = np.where(on_road, own.scores / own.range_errors**2 * np.where(own.is_cut, _WEIGHT_IF_CUT, 1), 0)
    widths = own.boxes[:, 2] - own.boxes[:, 0]
    merits = np.where(own.is_cut, _CROP_MERIT_IF_CUT, 1) * own.scores * np.sqrt(widths)
    best = int((merits * (own.labels == label)).argmax())
    across, depth = (_weighted_median(side[on_road], weights[on_road]) for side in own.sizes.T)

    points = own.to_world(own.centres)
    known, cameras = np.isfinite(points[:, 0]), np.flatnonzero(np.isfinite(own.places[:, 0]))
    placement: Placement = "ground" if known.any() else "camera" if len(cameras) else "none"
    point = own.places[cameras[-1]] if len(cameras) else None
    if known.any():
        point = np.average(points[known], axis=0, weights=weights[known])
        # A crack longer than the view is cut in every frame, and reaches from the first to the last.
        reach = (own.driven + own.centres[:, 1])[:, None] + own.sizes[:, 1:] * (-0.5, 0.5)
        ends = np.flatnonzero(known & (own.range_errors < 2 * own.range_errors[known].min()))
        extent = reach[ends[-1], 1] - reach[ends[0], 0]
        if own.is_cut[ends].sum() > 1 and extent > (depth or 0) + _LEAST_CONTINUATION:
            depth, point = float(extent), points[ends[[0, -1]]].mean(axis=0)
    position = None
    if plane is not None and point is not None:
        position = tuple(plane.to_degrees(point[None])[0].round(7).tolist())
    name, heading = classes[label], own.headings[best]
    is_linear = name in LINEAR_CLASSES
    return Finding(
        name=name,
        confidence=float(own.scores.max()),
        sightings=len(own),
        position=position,
        placement=placement,
        heading=round(float(np.degrees(heading) % 360), 1) if np.isfinite(heading) else None,
        length=round(float(np.hypot(across, depth)), 2) if across and depth and is_linear else None,
        area=round(across * depth, 2) if across and depth and not is_linear else None,
        best=int(rows[best]),
    )


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float | None:
    if not len(values):
        return None
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() / 2)])
