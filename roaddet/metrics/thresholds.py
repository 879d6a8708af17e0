"""Per-class score thresholds for a high pooled F1."""

import numpy as np

from roaddet.core.metadata import UNFITTED_THRESHOLD
from roaddet.metrics.matching import Matches
from roaddet.metrics.support import support_weight


def fit_thresholds(matches: Matches) -> dict[str, float]:
    """Move each class from the shared threshold towards its optimum, as far as its true positives allow.

    With one true positive, the optimum lies just under that box's score, and finds nothing on other images.
    A high shared threshold needs true positives too, or it moves down towards that of an unfitted model.
    """
    shared, thresholds = _shared_threshold(matches), {}
    trust = support_weight(int((matches.is_tp & (matches.scores >= shared)).sum()))
    shared -= (1 - trust) * max(0.0, shared - UNFITTED_THRESHOLD)
    for label, (name, own) in enumerate(optimal_thresholds(matches).items()):
        is_kept_tp = matches.is_tp & (matches.labels == label) & (matches.scores >= min(own, shared))
        weight = support_weight(int(is_kept_tp.sum()))
        thresholds[name] = shared + weight * (own - shared)  # exact where both equal a box's score
    return thresholds


def optimal_thresholds(matches: Matches) -> dict[str, float]:
    """Find the exact optimum on these images, over all combinations of thresholds.

    F1 is a ratio, 2 TP / (boxes + targets). For a guess f of its best value, each class on its own can
    maximise 2 TP - f boxes, and the result is a better guess, until it is the best (Dinkelbach's method).
    """
    if not matches.is_tp.any():
        return dict.fromkeys(matches.classes, UNFITTED_THRESHOLD)
    target_count = len(matches.target_labels)
    curves = [
        _Curve(matches.scores[matches.labels == label], matches.is_tp[matches.labels == label])
        for label in range(len(matches.classes))
    ]
    f1 = 0.0
    while True:
        cuts = [int(np.argmax(2 * curve.tp - f1 * curve.boxes)) for curve in curves]
        tp = sum(curve.tp[cut] for curve, cut in zip(curves, cuts, strict=True))
        boxes = sum(curve.boxes[cut] for curve, cut in zip(curves, cuts, strict=True))
        if 2 * tp / (boxes + target_count) <= f1:
            break
        f1 = 2 * tp / (boxes + target_count)

    # A class that is best left out here stays possible on other images, from the score that suits the rest.
    shared = _shared_threshold(matches)
    return {
        name: curve.threshold(cut) if cut else max(shared, curve.threshold(0))
        for name, curve, cut in zip(matches.classes, curves, cuts, strict=True)
    }


def _shared_threshold(matches: Matches) -> float:
    """Find the best single threshold for all classes."""
    if not matches.is_tp.any():
        return UNFITTED_THRESHOLD
    pooled = _Curve(matches.scores, matches.is_tp)
    return pooled.threshold(int(np.argmax(pooled.tp / (pooled.boxes + len(matches.target_labels)))))


class _Curve:
    """The true positives and boxes that are kept at each possible cut, from none to all."""

    def __init__(self, scores: np.ndarray, is_tp: np.ndarray) -> None:
        order = np.argsort(-scores, kind="stable")
        self._scores = scores[order]
        # No threshold can separate two boxes of equal score.
        self.boxes = np.flatnonzero(np.diff(self._scores, prepend=np.inf, append=-np.inf))
        self.tp = np.r_[0, is_tp[order].cumsum()][self.boxes]

    def threshold(self, cut: int) -> float:
        """Return the score midway between the last box kept and the first one dropped."""
        kept = self.boxes[cut]
        if kept == 0:
            return min(1.0, float(self._scores.max(initial=0) + 0.001))
        return float(self._scores[kept - 1 : kept + 1].mean())
