"""Re-identification: which findings of two passes along a road are the same defect.

Two tracks of one road lie metres apart, and a clock that is a second off moves all by a second's drive.
But neighbouring defects all move alike, so their pattern shows by how much.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.drive.earth import level_axes, to_space

FAR_APART = 10.0  # metres

_NEAR, _NEAR_FOR_OTHER_CLASS = 4.0, 1.0  # once the shift is taken out
_LARGEST_SHIFT, _SAME_SHIFT = 60.0, 2.5
_NEIGHBOURS, _NEIGHBOURHOOD = 11, 400.0
_CANDIDATES = 10
_FEWEST_AGREEING = 3
_SHARE_AGREEING_ON_A_LARGE_SHIFT = 0.6


def same_defects(earlier: Sequence[Finding], later: Sequence[Finding]) -> list[tuple[int, int]]:
    """Match findings one to one, as pairs of indices. All findings must have a position."""
    if not earlier or not later:
        return []
    old, new = (to_space(np.array([each.position for each in findings])) for findings in (earlier, later))
    shifts = _shifts(earlier, later, old, new)
    found = KDTree(old).query(new - np.nan_to_num(shifts), _CANDIDATES, distance_upper_bound=3 * FAR_APART)
    candidates = []
    for column, (finding, distances, rows) in enumerate(zip(later, *found, strict=True)):
        is_shift_known = not np.isnan(shifts[column, 0])
        for row, distance in zip(rows[rows < len(old)].tolist(), distances.tolist(), strict=False):
            if distance < _reach(earlier[row], finding, is_shift_known):
                candidates.append((earlier[row].name != finding.name, distance, row, column))
    partners: dict[int, int] = {}
    taken = set()
    for *_, row, column in sorted(candidates):
        if row not in partners and column not in taken:
            partners[row] = column
            taken.add(column)
    return list(partners.items())


def _reach(earlier: Finding, later: Finding, is_shift_known: bool) -> float:
    if earlier.name != later.name:
        return _NEAR_FOR_OTHER_CLASS if is_shift_known else 0.0
    # The middle of a long crack moves as it grows, and a camera's place is not its subject's.
    growth = abs((earlier.length or 0) - (later.length or 0))
    reach = (_NEAR if is_shift_known else FAR_APART) + growth / 2
    return reach if earlier.placement == later.placement else reach + _NEAR


def _shifts(
    earlier: Sequence[Finding], later: Sequence[Finding], old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Estimate each later finding's (3,) shift, as that which most neighbours share. NaN where few agree."""
    headings = np.radians([each.heading or 0 for each in later])
    axes = level_axes(np.array([each.position for each in later]), headings)
    # Ahead and to the right, so that they follow bends.
    offsets = np.full((len(later), _CANDIDATES, 2), np.nan)
    old_names, new_names = (np.array([each.name for each in findings]) for findings in (earlier, later))
    for name in set(old_names).intersection(new_names):
        points, own = old[old_names == name], new_names == name
        nearest = KDTree(points).query(new[own], _CANDIDATES, distance_upper_bound=_LARGEST_SHIFT)[1]
        candidates = np.vstack([points, [np.nan] * 3])[nearest]
        offsets[own] = (new[own, None] - candidates) @ axes[own].swapaxes(1, 2)

    shifts = np.full((len(later), 3), np.nan)
    neighbourhoods = KDTree(new).query(new, _NEIGHBOURS, distance_upper_bound=_NEIGHBOURHOOD)[1]
    for index, neighbours in enumerate(neighbourhoods):
        neighbour_offsets = offsets[neighbours[neighbours < len(new)]]
        if not len(proposals := neighbour_offsets[np.isfinite(neighbour_offsets[..., 0])]):
            continue
        agrees = np.linalg.norm(proposals[:, None, None] - neighbour_offsets, axis=-1) < _SAME_SHIFT
        support, lengths = agrees.any(axis=2).sum(axis=1), np.linalg.norm(proposals, axis=1)
        # Among the many large shifts, some fit a few defects by chance.
        needed_if_large = max(_FEWEST_AGREEING + 1, _SHARE_AGREEING_ON_A_LARGE_SHIFT * len(neighbour_offsets))
        needed = np.where(lengths < FAR_APART, _FEWEST_AGREEING, needed_if_large)
        best = ((support - lengths / FAR_APART / 2) * (support >= needed)).argmax()
        if support[best] >= needed[best]:
            shifts[index] = np.median(neighbour_offsets[agrees[best]], axis=0) @ axes[index]
    return shifts
