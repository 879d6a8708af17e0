"""Per-class score thresholds for a high pooled F1."""

import numpy as np

from roaddet.core.metadata import UNFITTED_THRESHOLD
from roaddet.metrics.matching import Matches
from roaddet.metrics.support import support_weight


def fit_thresholds(matches: Matches) -> dict[str, float]:
    """Move each class from the shared threshold towards its own optimum, as far as its hits bear that out.

    The optimum of a class with one hit lies just under that box's score, and finds nothing on other images.
    A high shared threshold needs hits too, or it moves down towards that of an unfitted model.
    """
    shared, thresholds = _shared_threshold(matches), {}
    trust = support_weight(int((matches.hits & (matches.scores >= shared)).sum()))
    shared -= (1 - trust) * max(0.0, shared - UNFITTED_THRESHOLD)
    for label, (name, own) in enumerate(optimal_thresholds(matches).items()):
        hits = matches.hits & (matches.labels == label) & (matches.scores >= min(own, shared))
        weight = support_weight(int(hits.sum()))
        thresholds[name] = shared + weight * (own - shared)  # exact where both equal a box's score
    return thresholds


def optimal_thresholds(matches: Matches) -> dict[str, float]:
    """Find the exact optimum on these images, over all combinations of thresholds.

    F1 is a ratio, 2 hits / (boxes + truths). For a guess f of its best value, each class on its own can
    maximise 2 hits - f boxes, and the result is a better guess, until it is the best (Dinkelbach's method).
    """
    if not matches.hits.any():
        return dict.fromkeys(matches.classes, UNFITTED_THRESHOLD)
    truth_count = len(matches.truth_labels)
    curves = [
        _Curve(matches.scores[matches.labels == label], matches.hits[matches.labels == label])
        for label in range(len(matches.classes))
    ]
    f1 = 0.0
    while True:
        cuts = [int(np.argmax(2 * curve.hits - f1 * curve.boxes)) for curve in curves]
        hits = sum(curve.hits[cut] for curve, cut in zip(curves, cuts, strict=True))
        boxes = sum(curve.boxes[cut] for curve, cut in zip(curves, cuts, strict=True))
        if 2 * hits / (boxes + truth_count) <= f1:
            break
        f1 = 2 * hits / (boxes + truth_count)

    # A class that is best left out here stays possible on other images, from the score that suits the rest.
    shared = _shared_threshold(matches)
    return {
        name: curve.threshold(cut) if cut else max(shared, curve.threshold(0))
        for name, curve, cut in zip(matches.classes, curves, cuts, strict=True)
    }


def _shared_threshold(matches: Matches) -> float:
    """Find the best single threshold for all classes."""
    if not matches.hits.any():
        return UNFITTED_THRESHOLD
    pooled = _Curve(matches.scores, matches.hits)
    return pooled.threshold(int(np.argmax(pooled.hits / (pooled.boxes + len(matches.truth_labels)))))


class _Curve:
    """The hits and boxes that are kept at each possible cut, from none to all."""

    def __init__(self, scores: np.ndarray, hits: np.ndarray) -> None:
        order = np.argsort(-scores, kind="stable")
        self._scores = scores[order]
        # No threshold can part two boxes of equal score.
        self.boxes = np.flatnonzero(np.diff(self._scores, prepend=np.inf, append=-np.inf))
        self.hits = np.r_[0, hits[order].cumsum()][self.boxes]

    def threshold(self, cut: int) -> float:
        """Midway between the last box kept and the first one dropped."""
        kept = self.boxes[cut]
        if kept == 0:
            return min(1.0, float(self._scores.max(initial=0) + 0.001))
        return float(self._scores[kept - 1 : kept + 1].mean())
