"""Finding the viewpoints of a data set's fixed cameras, and the rows in which each shows damage."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from roaddet.core.framing import LEAST_CORRELATION, Rows, row_profile, unit
from roaddet.core.labelled import Record
from roaddet.core.metadata import MAX_VIEWPOINTS, Viewpoint
from roaddet.core.parallel import map_ahead
from roaddet.formats.images import read_image

_FEWEST_IMAGES = 40  # with damage; fewer do not say where a camera's damage ends
_MEAN_SHIFT_STEPS = 5
_DECODED_SIDE = 256
_BOXES_LEFT_OUT = 0.0025  # at each end, so that one mislabelled box in the sky does not count
_LEAST_MARGIN = 0.01
# Over the number of images, the share by which a band grows at each end for damage that was not seen yet.
_MARGIN_OF_ONE_IMAGE = 5.0


def read_profiles(records: Sequence[Record]) -> np.ndarray:
    def read(record: Record) -> np.ndarray:
        assert record.path is not None
        return row_profile(read_image(record.path, _DECODED_SIDE / min(record.width, record.height)))

    return np.array(list(map_ahead(read, records)))


def fit_viewpoints(
    damaged: Sequence[Record], profiles: np.ndarray, known: Sequence[Viewpoint] = ()
) -> tuple[Viewpoint, ...]:
    """Return the `known` viewpoints, widened to their boxes here, and any new ones, commonest first."""
    centres = _cluster_centres(profiles, [np.array(each.profile) for each in known])
    if not centres:
        return ()
    correlations = profiles @ np.transpose(centres)
    nearest = np.where(correlations.max(axis=1) >= LEAST_CORRELATION, correlations.argmax(axis=1), -1)
    viewpoints = []
    for index in np.argsort(-np.bincount(nearest + 1, minlength=len(centres) + 1)[1:], kind="stable"):
        centre, members = centres[index], list(compress(damaged, nearest == index))
        if index < len(known):
            spans = [known[index].road_rows, *([_band(members, 0)] if members else [])]
            rows = min(top for top, _ in spans), max(bottom for _, bottom in spans)
        elif len(members) >= _FEWEST_IMAGES:
            rows = _band(members, _MARGIN_OF_ONE_IMAGE / len(members))
        else:
            continue
        viewpoints.append(Viewpoint(profile=centre.round(4).tolist(), road_rows=rows))
    return tuple(viewpoints)


def _cluster_centres(profiles: np.ndarray, known: list[np.ndarray]) -> list[np.ndarray]:
    """Add to `known` the centres of the other profiles' clusters, by mean shift from the densest first."""
    centres, left = list(known), profiles.astype(np.float32)
    for centre in centres:
        left = left[left @ centre < LEAST_CORRELATION]
    while len(left) >= _FEWEST_IMAGES and len(centres) < MAX_VIEWPOINTS:
        centre = left[(left @ left.T >= LEAST_CORRELATION).sum(axis=1).argmax()]
        for _ in range(_MEAN_SHIFT_STEPS):
            centre = unit(left[left @ centre >= LEAST_CORRELATION].sum(axis=0))
        is_member = left @ centre >= LEAST_CORRELATION
        if is_member.sum() < _FEWEST_IMAGES:
            break
        centres.append(centre.astype(float))
        left = left[~is_member]
    return centres


def _band(records: Sequence[Record], growth: float) -> Rows:
    tops, bottoms = np.concatenate([record.boxes[:, 1::2] / record.height for record in records]).T
    top = np.quantile(tops, _BOXES_LEFT_OUT, method="lower")
    bottom = np.quantile(bottoms, 1 - _BOXES_LEFT_OUT, method="higher")
    margin = _LEAST_MARGIN + growth * (bottom - top)
    return round(max(0.0, float(top - margin)), 4), round(min(1.0, float(bottom + margin)), 4)
