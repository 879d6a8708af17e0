"""Boxes with classes: an image's targets (`Record`) and a model's predictions (`Detections`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class LabelledBoxes:
    """`boxes` is (N, 4) xyxy in pixels of the upright image; `labels` is (N,) and indexes `classes`."""

    boxes: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]

    _per_box: ClassVar[tuple[str, ...]] = ("boxes", "labels")

    def __post_init__(self) -> None:
        count = len(self.labels)
        if self.boxes.shape != (count, 4) or len(getattr(self, self._per_box[-1])) != count:
            shapes = {field: getattr(self, field).shape for field in self._per_box}
            raise ValueError(f"expected (N, 4) boxes with N of everything else, got {shapes}")

    @classmethod
    def from_names(cls, boxes: ArrayLike, names: Sequence[str], **fields: Any) -> Self:
        ids = {name: index for index, name in enumerate(dict.fromkeys(names))}
        labels = np.array([ids[name] for name in names], dtype=np.int64)
        return cls(np.array(boxes, dtype=np.float64).reshape(-1, 4), labels, tuple(ids), **fields)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        """The class name of each box."""
        return [self.classes[label] for label in self.labels.tolist()]

    def select(self, which: np.ndarray | slice) -> Self:
        return replace(self, **{field: getattr(self, field)[which] for field in self._per_box})

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Renumber the labels by name to index `classes`. Boxes of other classes are left out."""
        classes = tuple(classes)
        if classes == self.classes:
            return self
        labels = _new_ids(self.classes, classes)[self.labels]
        renumbered = replace(self, labels=labels, classes=classes)
        return renumbered.select(labels >= 0) if -1 in labels.tolist() else renumbered


@lru_cache(maxsize=64)
def _new_ids(old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    return np.array([new.index(name) if name in new else -1 for name in old], np.int64)


@dataclass(frozen=True, eq=False)
class Record(LabelledBoxes):
    """One image and its true boxes. `path` is None where the labels came without the image."""

    name: str
    path: Path | None
    width: int
    height: int
    left_out: tuple[tuple[str, Sequence[float]], ...] = ()  # the name and box of each label of another class
    # The name and box of each of COCO's crowd regions, in which a detection is neither right nor wrong.
    crowds: tuple[tuple[str, Sequence[float]], ...] = ()
    areas: np.ndarray | None = None  # (N,) of the objects themselves, where the label file states them
    is_model_labelled: bool = False  # by `predict`, so never held out for validation

    def select(self, which: np.ndarray | slice) -> Self:
        areas = None if self.areas is None else self.areas[which]
        return replace(self, boxes=self.boxes[which], labels=self.labels[which], areas=areas)

    def renamed(self, new_names: Mapping[str, str]) -> Self:
        """Give classes new names, which may repeat until `with_classes` joins them."""
        classes = tuple(new_names.get(name, name) for name in self.classes)
        crowds = tuple((new_names.get(name, name), box) for name, box in self.crowds)
        return replace(self, classes=classes, crowds=crowds)


@dataclass(frozen=True, eq=False)
class Patch(Record):
    """A classifier's example. Its one box is the part of the image to look at, and may be all of it."""


@dataclass(frozen=True, eq=False)
class Classification:
    """A classifier's prediction for one image. `probabilities` is (classes,), and empty where it had none."""

    classes: tuple[str, ...]
    probabilities: np.ndarray

    @property
    def names(self) -> list[str]:
        return [self.classes[self.probabilities.argmax()]] if self.classes else []

    @property
    def label(self) -> str:
        return self.names[0]

    @property
    def score(self) -> float:
        return float(self.probabilities.max())


@dataclass(frozen=True, eq=False)
class Detections(LabelledBoxes):
    """What was found in one image. `scores` is (N,), higher for surer boxes."""

    scores: np.ndarray

    _per_box: ClassVar[tuple[str, ...]] = ("boxes", "labels", "scores")

    @classmethod
    def empty(cls, classes: Sequence[str] = ()) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0, np.int64), tuple(classes), np.zeros(0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the boxes of all `parts`, which share their classes."""
        columns = {field: np.concatenate([getattr(part, field) for part in parts]) for field in cls._per_box}
        return cls(classes=parts[0].classes, **columns)

    def best(self, count: int | None = None) -> Self:
        """Return the `count` highest-scoring boxes (all by default), best first. Ties keep their order."""
        return self.select(np.argsort(-self.scores, kind="stable")[:count])

    def above(self, thresholds: Mapping[str, float]) -> Self:
        """Return the boxes that reach their class's threshold. A class without one keeps all."""
        per_class = np.array([thresholds.get(name, -np.inf) for name in self.classes])
        return self.select(self.scores >= per_class[self.labels])


@dataclass(frozen=True, eq=False)
class Annotation(LabelledBoxes):
    """What a label file says about one image, before it is checked against the image."""

    source: Path
    file_name: str | None = None
    stated_size: tuple[int, int] | None = None  # width, height
    is_crowd: np.ndarray | None = None  # (N,), in COCO files
    areas: np.ndarray | None = None  # (N,), in COCO files
    # (N,), where a tool draws on the upright image but states the stored size: the boxes scaled to that.
    is_stretched: np.ndarray | None = None
