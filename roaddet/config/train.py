"""The settings of `train`. The files of conf/'s groups change these defaults."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from roaddet.config.keys import REQUIRED, Is, key
from roaddet.config.trainer import Auto, OptimSettings, TrainerSettings
from roaddet.config.types import (
    DATA_ROOT,
    AnchorCount,
    Classes,
    CombineName,
    CommandSettings,
    OneOrSeveral,
    Renaming,
    StoredPath,
    StoredPaths,
    UserPath,
    Year,
    Zoom,
    stored_path,
)
from roaddet.core.metadata import AnchorRatios, Combine, GreyLevels, TaskName, TreeLearner
from roaddet.core.schema import Count, NonNegative, Positive, Rising, Schema, Seed, Share, height_and_width
from roaddet.core.task_table import DETECTION, TaskSpec, task_spec
from roaddet.models.families import Family, find_family

PRETRAINED_SOURCES = ("coco", "imagenet", "none")

_LONG_RUN_EPOCHS = 100
_LONG_RUN_MINUTES = 180
_LONG_OVER_SHORT_RUN = 5


def _source_or_absolute(pretrained: str) -> str:
    if pretrained.lower() in PRETRAINED_SOURCES:
        return pretrained.lower()
    return str(stored_path(Path(pretrained)))


def _name_or_absolute(member: str) -> str:
    return str(stored_path(Path(member))) if member.endswith(".pt") else member


def _input_size(value: Any, info: ValidationInfo) -> Any:
    task = info.data.get("task", DETECTION.name)
    if value == "auto" or task != DETECTION.name or "name" not in info.data:
        return value if value == "auto" else height_and_width(value, task)
    return height_and_width(value, task, find_family(info.data["name"], task).side_step)


def _square_side(side: int, info: ValidationInfo) -> int:
    return _input_size(side, info)[0]


class AnchorSettings(Schema):
    count: AnchorCount = key(7, "of ratios to fit; RoadNet has no anchors", Is.INHERITED)
    ratios: AnchorRatios | Auto = key("auto", "`auto` fits them; or [[width,height],...]")
    scale: Positive | Auto = key("auto", "the smallest anchor's side, in strides")


class ModelSettings(Schema):
    name: str = key(REQUIRED, "$detectors; to classify: $classifiers, cnn, vgg19, timm", Is.MAIN)
    task: TaskName = key("detection", "detection or classification")
    image_size: Annotated[tuple[int, int] | Auto, BeforeValidator(_input_size)] = key(
        REQUIRED, "a side or [height,width]; `auto` follows the road's shape", Is.MAIN, Is.INHERITED
    )
    square_side: Annotated[int, AfterValidator(_square_side)] | None = key(
        None, "an `auto` input has at most the pixels of this square", Is.INHERITED
    )
    pretrained: Annotated[str, AfterValidator(_source_or_absolute)] = key(
        "coco", "coco, imagenet, none or a file", Is.PATH, Is.MAIN
    )
    anchors: AnchorSettings
    loss: Literal["aligned", "focal"] = key("aligned", "aligned, or focal, the papers' loss")
    drop_path: Annotated[float, Field(ge=0, lt=1)] | Auto = key(
        "auto", "the backbone's stochastic depth: for RoadNet and EfficientDet, up to 0.2 in a long run"
    )
    lr_factor: Positive = key(1.0, "on an `auto` learning rate")
    freeze_norms: bool = key(False, "keep batch norm to its stored statistics")
    freeze_stem: bool | Auto = key(False, "up to stride 4; `auto` freezes a pretrained stem")
    network: str | None = key(None, "a classifier's: any of timm's names")
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = key(0.0, "of a classifier's targets")
    segmentation: Annotated[GreyLevels, OneOrSeveral] = key(
        (),
        "grey levels such as [64,128,192], at which a classifier's input is cut into flat greys",
        Is.INHERITED,
    )
    members: Annotated[tuple[Annotated[str, AfterValidator(_name_or_absolute)], ...], OneOrSeveral] = key(
        (), "of a stack or a vote: models, timm's names or, for a vote, trained .pt files", Is.PATHS
    )
    learner: TreeLearner = key("forest", "of a stack: forest, bagging or boosting")
    trees: Annotated[int, Field(ge=1, le=10_000)] = key(200, "of a stack's learner")
    folds: Annotated[int, Field(ge=2, le=100)] | None = key(
        None, "cross-validate a stack on its training images"
    )
    combine: Annotated[Combine, CombineName] = key(
        "majority", "of a vote: majority, min, max, average or stacker"
    )
    stages: Annotated[int, Field(ge=1, le=16)] = key(10, "of the cascade, at most")

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        family = self.family
        if self.image_size == "auto" and not (self.square_side and self.task == DETECTION.name):
            raise ValueError(f"{self.name} cannot fit its input to the data. Pass a model.image_size")
        if not family.has_anchors and (self.loss == "focal" or self.anchors != AnchorSettings()):
            raise ValueError(f"{self.name} has no anchors to set, or to match for loss=focal. Pass model=d0")
        if not family.has_coco_weights and self.pretrained == "coco":
            raise ValueError(f"{self.name} has no COCO weights. Pass model.pretrained=imagenet, or model=d0")
        if self.freeze_stem is True and self.pretrained == "none":
            raise ValueError("freeze_stem=true would keep random weights, as pretrained is none")
        is_network = "network" in family.keys
        if is_network and self.network is None:
            raise ValueError("name one of timm's networks, as in model.network=resnet18")
        if family.is_fitted and self.pretrained_file:
            raise ValueError(f"a {self.name} does not start from a file")
        if "members" in family.keys and len(self.members) < (2 if "combine" in family.keys else 1):
            raise ValueError(f"a {self.name} needs more members, as in model.members=[resnet18,resnet50]")
        if self.network and not is_network:
            raise ValueError(f"model.network does not apply to {self.name}. Pass model=timm")
        return self

    @property
    def task_spec(self) -> TaskSpec:
        return task_spec(self.task)

    @property
    def family(self) -> Family:
        return find_family(self.name, self.task)

    @property
    def pretrained_file(self) -> Path | None:
        return None if self.pretrained in PRETRAINED_SOURCES else Path(self.pretrained)


class DataSettings(Schema):
    name: str = key(REQUIRED, "rdd2022, rdd2020, rdd2018 (under data.root), or demo", Is.MAIN, Is.SPLIT)
    root: StoredPath = key(DATA_ROOT, "holds the RDD presets", Is.PATH, Is.SPLIT)
    train: StoredPaths | None = key(
        None, "VOC, COCO, YOLO, LabelMe or CVAT data, or class folders", Is.PATHS, Is.MAIN, Is.SPLIT
    )
    val: StoredPaths | None = key(
        None, "the same; without it, a seeded tenth of data.train", Is.PATHS, Is.MAIN, Is.SPLIT
    )
    classes: Classes | None = key(
        None, "such as [D00,D10]; by default the preset's, or all found", Is.NAMES, Is.MAIN, Is.SPLIT
    )
    fraction: Annotated[float, Field(gt=0, le=1)] = key(1.0, "of the training set to use")
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = key(
        0.1, "of the training set to validate on", Is.SPLIT
    )
    seed: Seed = key(0, "of the split, the fraction, the anchors and the demo's scenes", Is.SPLIT)
    cache_gb: NonNegative | Auto = key(
        "auto",
        "of decoded training images for each node: 4 a process, within a quarter of its memory",
        Is.RESOURCE,
    )
    scenes: Count = key(1600, "for data=demo to draw", Is.SPLIT)
    default_epochs: Count = key(100, "the run's length if the trainer has none")
    rare_class_power: Share = key(0.0, "up to 1: how much more often the images of rare classes come")
    undamaged_weight: Annotated[float, Field(gt=0, le=1)] = key(
        0.4, "how often a detector sees an image without boxes, against one with"
    )
    balance: Literal["none", "oversample", "undersample", "weights"] = key(
        "none", "of a classifier's classes: none, oversample, undersample or weights"
    )
    rename: Renaming = key((), "{OLD:NEW,...}: labels that mean the same class", Is.PAIRS)
    quality: bool = key(False, "restore or drop blurred, flat and noisy training images")
    fold: Annotated[int, Field(ge=0)] | None = key(None, "validate on this fold, from 0", Is.SPLIT)
    folds: Annotated[int, Field(ge=2, le=100)] = key(5, "the number of folds", Is.SPLIT)
    val_country: str | None = key(None, "validate on this country, and train on the others", Is.SPLIT)

    @model_validator(mode="after")
    def _one_validation_set(self) -> Self:
        if sum(choice is not None for choice in (self.val, self.fold, self.val_country)) > 1:
            raise ValueError("give only one of data.val, data.fold and data.val_country")
        if (self.fold or 0) >= self.folds:
            raise ValueError(f"with data.folds={self.folds}, data.fold goes from 0 to {self.folds - 1}")
        return self

    @property
    def changes_val_fraction(self) -> bool:
        return self.val_fraction != DataSettings.model_fields["val_fraction"].default

    @property
    def is_demo(self) -> bool:
        return self.name == "demo" and self.train is None

    @property
    def reads_root(self) -> bool:
        return self.train is None and not self.is_demo

    @property
    def asks_for_a_split(self) -> bool:
        return self.fold is not None or self.val_country is not None


class AugmentSettings(Schema):
    name: str = key(REQUIRED, "none, v0, v1, v2, v3", Is.MAIN)
    flip: Share = key(0.5, "the probability of a left-right mirror")
    scale: Annotated[tuple[Zoom, Zoom], Rising] | Auto = key(
        "auto", "`auto` widens from [0.8,1.25] in a short run to [0.5,1.6] in a long one"
    )
    mosaic: Share = key(0.0, "the probability that four images share the input")
    lighting: Annotated[float, Field(ge=0, lt=1)] = key(
        0.0, "the largest change of contrast and of brightness, as a share"
    )
    quarter_turns: bool | Auto = key("auto", "for a classifier; `auto` only for damaged against undamaged")
    box_only: Literal["image", "boxes"] = key(
        "image", "`image`, or `boxes`, as the policies were first published"
    )
    policy: tuple[tuple[tuple[str, Share, Annotated[float, Field(ge=0, le=10)]], ...], ...] = key(
        (), "rows of [operation, probability, magnitude]"
    )


class TrainSettings(CommandSettings):
    seed: Seed = key(0, "of the first weights, the image order and the augmentation")
    challenge: Year | None = key(None, "2018 or 2020, for F1_top5 where the classes do not settle it")
    model: ModelSettings
    data: DataSettings
    augment: AugmentSettings
    optim: OptimSettings
    trainer: TrainerSettings
    resume: UserPath | None = key(
        None, "a run's folder: go on with its own settings", Is.PATH, Is.MAIN, Is.NOT_STORED
    )

    @model_validator(mode="after")
    def _keys_suit_the_task(self) -> Self:
        spec, monitor = self.model.task_spec, self.trainer.monitor
        asked = {"data.balance": self.data.balance != "none", "data.quality": self.data.quality}
        for name, is_set in asked.items():
            if is_set and name in spec.foreign_keys:
                raise ValueError(f"{name} does not apply to a {spec.noun}")
        if monitor not in spec.monitors:
            choices = ", ".join(spec.monitors)
            raise ValueError(
                f"trainer.monitor={monitor} does not apply to a {spec.noun}. Choose from {choices}"
            )
        return self

    @property
    def length(self) -> tuple[int | None, float | None]:
        """Return the epochs and minutes, of which at least one is set."""
        if self.trainer.epochs or self.trainer.minutes:
            return self.trainer.epochs, self.trainer.minutes
        return self.data.default_epochs, None

    @property
    def long_run_weight(self) -> float:
        """Return how far the defaults lean from those of a short run (0) to those of a long one (1)."""
        epochs, minutes = self.length
        share = min((epochs or math.inf) / _LONG_RUN_EPOCHS, (minutes or math.inf) / _LONG_RUN_MINUTES, 1)
        return max(0.0, 1 + math.log(share, _LONG_OVER_SHORT_RUN))
