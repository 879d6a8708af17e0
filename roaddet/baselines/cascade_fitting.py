"""Growing a cascade stage by stage, each on the false alarms that the stages before it let through."""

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
_WINDOWS_PER_TRUTH = 3
_NEGATIVES, _NEGATIVES_PER_IMAGE, _FEWEST_EXAMPLES = 3000, 10, 5
_HIT_RATE = 0.98  # of each stage
_TREES_PER_STAGE = 10  # times its number
_ALL_FEATURES = torch.arange(cascade.FEATURE_COUNT)


@dataclass
class _Growing:
    label: int
    model: ClassCascade
    positives: list[Tensor] = field(default_factory=list)
    negatives: list[Tensor] = field(default_factory=list)


class CascadeFitter:
    """`codes` are each training picture's patterns, and `truths` its boxes, both at the input size."""

    def __init__(
        self, metadata: ModelMetadata, codes: Sequence[np.ndarray], truths: Sequence[LabelledBoxes], seed: int
    ) -> None:
        self._model = Cascade(metadata.model_copy(update={"stages": (0,) * len(metadata.classes)}))
        self._cascades = cast(Sequence[ClassCascade], self._model.by_class)
        self._codes, self._truths = codes, truths
        self._seed, self._rng = seed, np.random.default_rng(seed)
        self._growing = [self._begun(label, own) for label, own in enumerate(self._cascades)]
        for index in range(len(codes)):
            self._collect_positives(index)

    def add_stage(self, on_image: Callable[[], None]) -> bool:
        """False once no class has enough false alarms left to learn from."""
        for index in self._rng.permutation(len(self._codes)):
            wanting = [each for each in self._growing if sum(map(len, each.negatives)) < _NEGATIVES]
            if not wanting:
                break
            integral = cascade.integral_histogram(self._codes[index])
            for each in wanting:
                each.negatives.append(self._false_alarms(each, integral, self._truths[index]))
            on_image()
        self._growing = [
            each
            for each in self._growing
            if min(sum(map(len, part)) for part in (each.positives, each.negatives)) >= _FEWEST_EXAMPLES
        ]
        list(map_ahead(self._fit_stage, self._growing))
        return bool(self._growing)

    def model(self) -> Cascade:
        """With the stages so far. A class that has none finds nothing."""
        stages = tuple(len(each.stages) for each in self._cascades)
        for each, count in zip(self._cascades, stages, strict=True):
            each.windows = each.windows[: None if count else 0]
        self._model.metadata = self._model.metadata.model_copy(update={"stages": stages})
        return self._model

    def _begun(self, label: int, model: ClassCascade) -> _Growing:
        """With windows in the shapes that k-means finds among the class's boxes."""
        from sklearn.cluster import KMeans

        size = self._model.metadata.image_size
        seen = np.concatenate([sides(truth.boxes[truth.labels == label]) for truth in self._truths]) / CELL
        if count := min(_SHAPES_PER_CLASS, len(np.unique(seen, axis=0))):
            centres = KMeans(count, random_state=self._seed).fit(np.log(seen)).cluster_centers_
            shapes = np.exp(centres).round().clip(PARTS, np.array(size[::-1]) // CELL).astype(int)
            model.windows = cascade.sliding_windows(np.unique(shapes, axis=0), size)
        return _Growing(label, model)

    def _collect_positives(self, index: int) -> None:
        truth, integral = self._truths[index], cascade.integral_histogram(self._codes[index])
        for box, label in zip(truth.boxes, truth.labels, strict=True):
            each = self._growing[label]
            overlaps = pairwise_iou(each.model.windows.numpy() * CELL, box[None])[:, 0]
            best = np.argsort(-overlaps)[:_WINDOWS_PER_TRUTH]
            windows = each.model.windows[best[overlaps[best] >= _POSITIVE_IOU]]
            each.positives.append(cascade.window_features(integral, windows, _ALL_FEATURES))

    def _false_alarms(self, each: _Growing, integral: Tensor, truth: LabelledBoxes) -> Tensor:
        # Early stages let so much through that a few of the windows are enough to try.
        tried = self._rng.permutation(len(each.model.windows))[
            : 4 * _NEGATIVES_PER_IMAGE << len(each.model.stages)
        ]
        windows = each.model(integral, each.model.windows[tried])[0]
        overlaps = pairwise_iou(windows.numpy() * CELL, truth.boxes[truth.labels == each.label])
        false = windows[overlaps.max(axis=1, initial=0) < _NEGATIVE_IOU][:_NEGATIVES_PER_IMAGE]
        return cascade.window_features(integral, false, _ALL_FEATURES)

    def _fit_stage(self, each: _Growing) -> None:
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
        stage.least_margin = margins.quantile(1 - _HIT_RATE, interpolation="lower")
        stage.features, stage.trees.columns = stage.trees.columns.unique(return_inverse=True)
        each.model.stages.append(stage)
        each.positives, each.negatives = [positives[margins >= stage.least_margin]], []
