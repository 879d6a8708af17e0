"""Labels that a trained model disagrees with, most suspect first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections, Record
from roaddet.metrics.matching import without_crowd_matches

_SAME_OBJECT_IOU = 0.4
_LOWEST_SCORE = 0.05
# A model misses true damage far more often than it invents or renames any.
_UNSEEN_WEIGHT = 0.2


@dataclass(frozen=True)
class Suspect:
    record: Record
    kind: Literal["missing", "wrong class", "unseen"]
    box: list[float]
    label: str | None  # in the data
    suggestion: str | None  # of the model
    score: float  # from 0 to 1, for ranking only


def rank_suspects(records: Sequence[Record], detections: Sequence[Detections]) -> list[Suspect]:
    """Rank the suspect labels, in the classes that both the data and the model know."""
    suspects = [suspect for pair in zip(records, detections, strict=True) for suspect in _suspects_in(*pair)]
    return sorted((s for s in suspects if s.score >= _LOWEST_SCORE), key=lambda suspect: -suspect.score)


def _suspects_in(record: Record, found: Detections) -> Iterator[Suspect]:
    known = set(found.classes)
    found = without_crowd_matches(record, found.with_classes(record.classes)).best()
    overlaps = pairwise_iou(found.boxes, record.boxes)
    # A box that a label of its own class explains is no evidence against another label.
    is_explained = ((overlaps >= _SAME_OBJECT_IOU) & (found.labels[:, None] == record.labels)).any(axis=1)
    for target, (box, name) in enumerate(zip(record.boxes.tolist(), record.names, strict=True)):
        if name not in known:
            continue
        is_here = overlaps[:, target] >= _SAME_OBJECT_IOU
        agrees = found.labels == record.labels[target]
        support = found.scores[is_here & agrees].max(initial=0)
        rivals = found.scores * (is_here & ~agrees & ~is_explained)
        unseen = _UNSEEN_WEIGHT * max(0, 1 - support / _UNSEEN_WEIGHT)
        if rivals.max(initial=0) > support and rivals.max() - support >= unseen / 2:
            rival = found.names[rivals.argmax()]
            yield Suspect(record, "wrong class", box, name, rival, float(max(rivals.max() - support, unseen)))
        else:
            yield Suspect(record, "unseen", box, name, None, float(unseen))

    nearest = overlaps.max(axis=1, initial=0)
    repeats = np.tril(pairwise_iou(found.boxes, found.boxes) >= _SAME_OBJECT_IOU, -1).any(axis=1)
    for row in np.flatnonzero((nearest < _SAME_OBJECT_IOU) & ~repeats):
        score = found.scores[row] * (1 - nearest[row])
        yield Suspect(record, "missing", found.boxes[row].tolist(), None, found.names[row], float(score))
