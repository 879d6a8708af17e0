"""Whether a converted model still gives its source's results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.core.metadata import ModelMetadata
from roaddet.core.resizing import fit_scale
from roaddet.inference.class_predictor import stretched
from roaddet.inference.images import ImageSource, load_image
from roaddet.inference.nms import nms
from roaddet.inference.runtimes.base import Outputs, Runtime
from roaddet.inference.views import ViewOptions

SCORE_TOLERANCE = 0.001
BOX_TOLERANCE_PIXELS = 0.25  # of the model's input

_BOXES_COMPARED = 100
_SAME_BOX_IOU = 0.7
_NOTABLE_SCORE = 0.2


@dataclass(frozen=True)
class Gaps:
    score: float
    box_pixels: float


def model_input(image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
    if metadata.task == "classification":
        return stretched(image, [metadata.image_size]).pixels[0]
    picture = load_image(image, lambda width, height: fit_scale(width, height, metadata.image_size))
    return next(ViewOptions().views(picture, metadata)[0].whole.inputs(metadata))


def check_float(
    source: Runtime, converted: Runtime, inputs: Iterable[np.ndarray] = (), synthetic_count: int = 2
) -> Gaps:
    """The largest gaps on a blank picture, synthetic roads and `inputs`. Fails beyond the tolerances."""
    pairs = _paired_outputs(source, converted, [*_probes(source.metadata, synthetic_count), *inputs])
    gaps = Gaps(*np.max([_gaps(*pair) for pair in pairs], axis=0).tolist())
    if not (gaps.score <= SCORE_TOLERANCE and gaps.box_pixels <= BOX_TOLERANCE_PIXELS):
        raise UserError(
            f"The converted model differs from its source by {gaps.score:.2g} in a score and "
            f"{gaps.box_pixels:.2g} pixels in a box, beyond {SCORE_TOLERANCE} and {BOX_TOLERANCE_PIXELS}."
        )
    return gaps


def int8_drift(source: Runtime, converted: Runtime, inputs: Iterable[np.ndarray]) -> float:
    """The share of either model's confidence in its notable boxes that the other does not repeat.

    For a classifier, the share of the probability that moves to another class.
    """
    if source.metadata.task == "classification":
        pairs = _paired_outputs(source, converted, list(inputs))
        return float(np.mean([abs(expected - actual).sum() / 2 for (expected,), (actual,) in pairs]))
    height, width = source.metadata.image_size
    lost, total = 0.0, 1.0  # a few weak boxes are no evidence
    for pair in _paired_outputs(source, converted, list(inputs)):
        if not all(np.isfinite(output).all() for output in pair[1]):
            return 1.0
        both = [Detections(boxes, labels, source.metadata.classes, scores) for boxes, scores, labels in pair]
        for each in both:
            notable = nms(each, width, height, _NOTABLE_SCORE)
            expected, actual = (_best_scores_at(notable, candidates, width, height) for candidates in both)
            lost += abs(expected - actual).sum()
            total += notable.scores.sum()
    return lost / total


def can_show_drift(source: Runtime, inputs: Iterable[np.ndarray]) -> bool:
    """Whether `int8_drift` has anything to compare. A detector must find a notable box."""
    if source.metadata.task == "classification":
        return True
    return any(source(image[None])[1].max() >= _NOTABLE_SCORE for image in inputs)


def _best_scores_at(found: Detections, candidates: Detections, width: int, height: int) -> np.ndarray:
    """The best score among the candidates that match each found box, those that NMS removed included."""
    overlaps = pairwise_iou(found.boxes, candidates.boxes.clip(0, (width, height) * 2))
    is_same = (overlaps >= _SAME_BOX_IOU) & (found.labels[:, None] == candidates.labels)
    return (is_same * candidates.scores).max(axis=1, initial=0)


def _probes(metadata: ModelMetadata, synthetic_count: int) -> Iterator[np.ndarray]:
    from roaddet.data.synthetic.scene import draw_scene

    yield np.zeros((*metadata.image_size, 3), np.uint8)
    for seed in range(synthetic_count):
        yield model_input(draw_scene(np.random.default_rng(seed))[0], metadata)


def _paired_outputs(
    source: Runtime, converted: Runtime, inputs: list[np.ndarray]
) -> Iterator[tuple[Outputs, Outputs]]:
    """The graph was traced with one image, so it is tried with three."""
    for start in range(0, len(inputs), 3):
        batch = np.stack(inputs[start : start + 3])
        for image, actual in zip(batch, zip(*converted(batch), strict=True), strict=True):
            yield tuple(output[0] for output in source(image[None])), actual


def _gaps(expected: Outputs, actual: Outputs) -> tuple[float, float]:
    """Candidates of nearly equal score may change places, and the last ones may fall off the list."""
    if len(expected) == 1:  # probabilities
        return abs(expected[0] - actual[0]).max(), 0.0
    (boxes, scores, labels), (other_boxes, other_scores, other_labels) = expected, actual
    score_gap = abs(scores - other_scores).max()
    safe = np.flatnonzero(scores > scores[-1] + 4 * score_gap + 1e-6)[:_BOXES_COMPARED]
    distances = abs(boxes[safe, None] - other_boxes).max(axis=2)
    is_partner = (labels[safe, None] == other_labels) & (
        abs(scores[safe, None] - other_scores) <= SCORE_TOLERANCE
    )
    return score_gap, np.where(is_partner, distances, np.inf).min(axis=1).max(initial=0)
