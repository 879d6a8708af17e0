"""Growing a cascade stage by stage, each on the false positives that the stages before it let through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from torch import Tensor

from roaddet.core.boxes import pairwise_iou, sides
from roaddet.core.labelled import LabelledBoxes
from roaddet.core.metadata import ModelMetadata
from roaddet.core.parallel import map_ahead
from roaddet.models.classification.trees import new_estimator
from roaddet.models.detection import cascade
from roaddet.models.detection.cascade import CELL, PARTS, Cascade, ClassCascade, Stage

_SHAPES_PER_CLASS = 8
_POSITIVE_IOU, _NEGATIVE_IOU = 0.5, 0.3
_WINDOWS_PER_TARGET = 3
_NEGATIVES, _NEGATIVES_PER_IMAGE, _FEWEST_EXAMPLES = 3000, 10, 5
_RECALL = 0.98  # of each stage
_TREES_PER_STAGE = 10  # times its number
_ALL_FEATURES = torch.arange(cascade.FEATURE_COUNT)


@dataclass
class _ClassState:
    label: int
    model: ClassCascade
    positives: list[Tensor] = field(default_factory=list)
    negatives: list[Tensor] = field(default_factory=list)


class CascadeFitter:
    """Grows a cascade from each training image's LBP `codes` and `targets`, both at the input size."""

    def __init__(
        self,
        metadata: ModelMetadata,
        codes: Sequence[np.ndarray],
        targets: Sequence[LabelledBoxes],
        seed: int,
    ) -> None:
        self._model = Cascade(metadata.model_copy(update={"stages": (0,) * len(metadata.classes)}))
        self._cascades = cast(Sequence[ClassCascade], self._model.by_class)
        self._codes, self._targets = codes, targets
        self._seed, self._rng = seed, np.random.default_rng(seed)
        self._unfinished = [self._initial_state(label, own) for label, own in enumerate(self._cascades)]
        for index in range(len(codes)):
            self._collect_positives(index)

    def add_stage(self, on_image: Callable[[], None]) -> bool:
        """Add a stage to each class that has enough false positives left. Returns whether any had."""
        for index in self._rng.permutation(len(self._codes)):
            wanting = [each for each in self._unfinished if sum(map(len, each.negatives)) < _NEGATIVES]
            if not wanting:
                break
            integral = cascade.integral_histogram(self._codes[index])
            for each in wanting:
                each.negatives.append(self._false_positives(each, integral, self._targets[index]))
            on_image()
        self._unfinished = [
            each
            for each in self._unfinished
            if min(sum(map(len, rows)) for rows in (each.positives, each.negatives)) >= _FEWEST_EXAMPLES
        ]
        list(map_ahead(self._fit_stage, self._unfinished))
        return bool(self._unfinished)

    def model(self) -> Cascade:
        """Return the cascade with its stages so far. A class that has none finds nothing."""
        stages = tuple(len(each.stages) for each in self._cascades)
        for each, count in zip(self._cascades, stages, strict=True):
            each.windows = each.windows[: None if count else 0]
        self._model.metadata = self._model.metadata.model_copy(update={"stages": stages})
        return self._model

    def _initial_state(self, label: int, model: ClassCascade) -> _ClassState:
        """Give a class windows in the shapes that k-means finds among its boxes."""
        from sklearn.cluster import KMeans

        size = self._model.metadata.image_size
        boxes = np.concatenate([target.boxes[target.labels == label] for target in self._targets])
        seen = sides(boxes) / CELL
        if count := min(_SHAPES_PER_CLASS, len(np.unique(seen, axis=0))):
            centres = KMeans(count, random_state=self._seed).fit(np.log(seen)).cluster_centers_
            shapes = np.exp(centres).round().clip(PARTS, np.array(size[::-1]) // CELL).astype(int)
            model.windows = cascade.sliding_windows(np.unique(shapes, axis=0), size)
        return _ClassState(label, model)

    def _collect_positives(self, index: int) -> None:
        target, integral = self._targets[index], cascade.integral_histogram(self._codes[index])
        for box, label in zip(target.boxes, target.labels, strict=True):
            each = self._unfinished[label]
            overlaps = pairwise_iou(each.model.windows.numpy() * CELL, box[None])[:, 0]
            best = np.argsort(-overlaps)[:_WINDOWS_PER_TARGET]
            windows = each.model.windows[best[overlaps[best] >= _POSITIVE_IOU]]
            each.positives.append(cascade.window_features(integral, windows, _ALL_FEATURES))

    def _false_positives(self, each: _ClassState, integral: Tensor, target: LabelledBoxes) -> Tensor:
        # Early stages let so much through that a few of the windows are enough to try.
        count = 4 * _NEGATIVES_PER_IMAGE * 2 ** len(each.model.stages)
        tried = self._rng.permutation(len(each.model.windows))[:count]
        windows = each.model(integral, each.model.windows[tried])[0]
        overlaps = pairwise_iou(windows.numpy() * CELL, target.boxes[target.labels == each.label])
        false = windows[overlaps.max(axis=1, initial=0) < _NEGATIVE_IOU][:_NEGATIVES_PER_IMAGE]
        return cascade.window_features(integral, false, _ALL_FEATURES)

    def _fit_stage(self, each: _ClassState) -> None:
        positives, negatives = torch.cat(each.positives), torch.cat(each.negatives)
        counts, stage = (len(negatives), len(positives)), Stage()
        estimator = new_estimator("boosting", _TREES_PER_STAGE * (1 + len(each.model.stages)), self._seed, 1)
        estimator.set_params(learning_rate=0.3).fit(
            torch.cat([negatives, positives]).numpy(),
            np.repeat([0, 1], counts),
            np.repeat(counts[::-1], counts),
        )
        stage.trees.load_estimator(estimator)
        margins = stage.trees(positives)[:, 1]
        stage.least_margin = margins.quantile(1 - _RECALL, interpolation="lower")
        stage.features, stage.trees.columns = stage.trees.columns.unique(return_inverse=True)
        each.model.stages.append(stage)
        each.positives, each.negatives = [positives[margins >= stage.least_margin]], []
