"""The settings of `train`. conf/train.yaml holds their defaults and explains them.

A default here is for the config.yaml of a run that began before the key existed.
"""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from roaddet.config.trainer import Auto, OptimSettings, Rising, TrainerSettings
from roaddet.config.types import (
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
from roaddet.core.metadata import (
    AnchorRatios,
    Combine,
    GreyLevels,
    TaskName,
    TreeLearner,
)
from roaddet.core.schema import (
    Count,
    ImageSize,
    NonNegative,
    Positive,
    Schema,
    Seed,
    Share,
)
from roaddet.models.families import Family, find_family

PRETRAINED_SOURCES = ("coco", "imagenet", "none")

_LONG_RUN_EPOCHS = 100
_LONG_RUN_MINUTES = 180
_SHORT_RUN_SCALE, _LONG_RUN_SCALE = (0.8, 1.25), (0.5, 1.6)


def _source_or_absolute(pretrained: str) -> str:
    if pretrained.lower() in PRETRAINED_SOURCES:
        return pretrained.lower()
    return str(stored_path(Path(pretrained)))


def _name_or_absolute(member: str) -> str:
    return str(stored_path(Path(member))) if member.endswith(".pt") else member


class AnchorSettings(Schema):
    count: AnchorCount
    ratios: AnchorRatios | Auto
    scale: Positive | Auto

    @property
    def are_set(self) -> bool:
        return (self.count, self.ratios, self.scale) != (7, "auto", "auto")  # as in conf/train.yaml


class ModelSettings(Schema):
    name: str
    task: TaskName = "detection"
    image_size: ImageSize
    pretrained: Annotated[str, AfterValidator(_source_or_absolute)]
    anchors: AnchorSettings
    loss: Literal["aligned", "focal"]
    drop_path: Annotated[float, Field(ge=0, lt=1)] | Auto
    lr_factor: Positive
    freeze_norms: bool
    freeze_stem: bool | Auto = False
    network: str | None = None
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    segmentation: Annotated[GreyLevels, OneOrSeveral] = ()
    members: Annotated[tuple[Annotated[str, AfterValidator(_name_or_absolute)], ...], OneOrSeveral] = ()
    learner: TreeLearner = "forest"
    trees: Annotated[int, Field(ge=1, le=10_000)] = 200
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    combine: Annotated[Combine, CombineName] = "majority"
    stages: Annotated[int, Field(ge=1, le=16)] = 10

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        family = self.family
        if not family.has_anchors and (self.loss == "focal" or self.anchors.are_set):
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
    def family(self) -> Family:
        return find_family(self.name, self.task)

    @property
    def pretrained_file(self) -> Path | None:
        return None if self.pretrained in PRETRAINED_SOURCES else Path(self.pretrained)


class DataSettings(Schema):
    name: str
    root: StoredPath
    train: StoredPaths | None
    val: StoredPaths | None
    classes: Classes | None
    fraction: Annotated[float, Field(gt=0, le=1)]
    val_fraction: Annotated[float, Field(gt=0, lt=1)]
    seed: Seed
    cache_gb: NonNegative | Auto
    scenes: Count
    default_epochs: Count = _LONG_RUN_EPOCHS
    rare_class_power: Share = 0.0
    balance: Literal["none", "oversample", "undersample", "weights"] = "none"
    rename: Renaming = ()
    quality: bool = False
    fold: Annotated[int, Field(ge=0)] | None = None
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    val_country: str | None = None

    @model_validator(mode="after")
    def _one_validation_set(self) -> Self:
        if sum(choice is not None for choice in (self.val, self.fold, self.val_country)) > 1:
            raise ValueError("give only one of data.val, data.fold and data.val_country")
        if (self.fold or 0) >= self.folds:
            raise ValueError(f"with data.folds={self.folds}, data.fold goes from 0 to {self.folds - 1}")
        return self

    @property
    def changes_val_fraction(self) -> bool:
        return self.val_fraction != 0.1  # as in conf/train.yaml

    @property
    def is_demo(self) -> bool:
        return self.name == "demo" and self.train is None

    @property
    def asks_for_a_split(self) -> bool:
        return self.fold is not None or self.val_country is not None


class AugmentSettings(Schema):
    name: str
    flip: Share
    scale: Annotated[tuple[Zoom, Zoom], Rising] | Auto
    mosaic: Share = 0.0
    lighting: Annotated[float, Field(ge=0, lt=1)] = 0.0
    quarter_turns: bool | Auto = "auto"
    box_only: Literal["image", "boxes"]
    policy: tuple[tuple[tuple[str, Share, Annotated[float, Field(ge=0, le=10)]], ...], ...]


class TrainSettings(CommandSettings):
    resume: UserPath | None
    seed: Seed
    challenge: Year | None
    model: ModelSettings
    data: DataSettings
    augment: AugmentSettings
    optim: OptimSettings
    trainer: TrainerSettings

    @model_validator(mode="after")
    def _keys_suit_the_task(self) -> Self:
        is_detector = self.model.task == "detection"
        foreign = {
            "data.balance": is_detector and self.data.balance != "none",
            "data.quality": not is_detector and self.data.quality,
            f"trainer.monitor={self.trainer.monitor}": self.trainer.monitor != "F1"
            and self.trainer.monitor.startswith("AP") != is_detector,
        }
        for key in filter(foreign.get, foreign):
            raise ValueError(f"{key} does not apply to a {'detector' if is_detector else 'classifier'}")
        return self

    @property
    def length(self) -> tuple[int | None, float | None]:
        """Epochs and minutes, of which at least one is set."""
        if self.trainer.epochs or self.trainer.minutes:
            return self.trainer.epochs, self.trainer.minutes
        return self.data.default_epochs, None

    @property
    def is_long_run(self) -> bool:
        """Whether the run lasts long enough to overfit, and so gains from regularisation."""
        epochs, minutes = self.length
        return (epochs or _LONG_RUN_EPOCHS) >= _LONG_RUN_EPOCHS and (minutes or 1e9) >= _LONG_RUN_MINUTES

    @property
    def scale_range(self) -> tuple[float, float]:
        if self.augment.scale != "auto":
            return self.augment.scale
        return _LONG_RUN_SCALE if self.is_long_run else _SHORT_RUN_SCALE

    @property
    def freezes_stem(self) -> bool:
        if self.model.freeze_stem != "auto":
            return self.model.freeze_stem
        return self.model.pretrained != "none" and not self.is_long_run

    @property
    def drop_path(self) -> float:
        if self.model.drop_path != "auto":
            return self.model.drop_path
        return self.model.family.long_run_drop_path if self.is_long_run else 0.0
