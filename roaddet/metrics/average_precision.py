"""COCO average precision. hotcoco computes it; the tests hold it equal to pycocotools."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import COCO, COCOeval

from roaddet.core.labelled import Detections, Record
from roaddet.formats.coco import labels_document, to_xywh

Scores = dict[str, Any]

# Positions along COCOeval's axes of IoU thresholds and of areas.
_AXES: dict[str, tuple[int | slice, int]] = {
    "AP": (slice(None), 0),
    "AP50": (0, 0),
    "AP75": (5, 0),
    "APs": (slice(None), 1),
    "APm": (slice(None), 2),
    "APl": (slice(None), 3),
}
_AREAS = {"APs": (0, 32**2), "APm": (32**2, 96**2), "APl": (96**2, np.inf)}  # COCO's, with both ends
UNSCORED: Scores = dict.fromkeys(_AXES)


class AveragePrecision:
    """The targets and detections of many images, loaded once to score any subset of them."""

    def __init__(self, records: Sequence[Record], detections: Sequence[Detections]) -> None:
        self._classes = records[0].classes
        document = labels_document(records, self._classes)
        self._annotations, ground_truth = document["annotations"], COCO(document)
        every = Detections.joined(detections)
        image_ids = np.repeat(np.arange(1, len(records) + 1), [len(found) for found in detections])
        results = np.column_stack([image_ids, to_xywh(every.boxes), every.scores, every.labels + 1])
        self._evaluation = COCOeval(ground_truth, ground_truth.load_res(results), "bbox")
        self._evaluation.params.max_dets = [100]  # the limits of 1 and 10 serve only average recall

    def of_images(self, images: Sequence[int]) -> tuple[Scores, list[Scores]]:
        """Return the scores over all classes, and those of each. A score without ground truth is None."""
        image_ids, evaluation = {image + 1 for image in images}, self._evaluation
        evaluation.params.img_ids = sorted(image_ids)
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        precision = np.asarray(evaluation.eval["precision"])[..., -1]  # IoU, recall, class, area
        targets = [each for each in self._annotations if each["image_id"] in image_ids]
        return _mean_precisions(precision), [
            _mean_precisions(precision[:, :, [label]]) | {"truths_by_size": counts}
            for label, counts in enumerate(_targets_by_size(targets, len(self._classes)))
        ]


def _targets_by_size(annotations: Sequence[dict[str, Any]], class_count: int) -> list[dict[str, int]]:
    counts = [dict.fromkeys(_AREAS, 0) for _ in range(class_count)]
    for each in annotations:
        for name, (least, most) in _AREAS.items():
            if least <= each["area"] <= most and not each["iscrowd"]:
                counts[each["category_id"] - 1][name] += 1
    return counts


def _mean_precisions(precision: np.ndarray) -> Scores:
    def mean(values: np.ndarray) -> float | None:
        return float(values[values >= 0].mean()) if (values >= 0).any() else None

    return {name: mean(precision[ious, ..., area]) for name, (ious, area) in _AXES.items()}
