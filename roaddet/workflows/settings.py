"""The settings of each command. conf/ holds their defaults and explains them.

A default here is for the config.yaml of a run that began before the key existed.
"""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from roaddet.core.files import absolute_path, usable_path
from roaddet.core.metadata import MAX_ANCHOR_RATIOS, AnchorRatios
from roaddet.core.schema import (
    Count,
    DeviceName,
    ImageSize,
    NonNegative,
    Positive,
    Schema,
    Seed,
    Share,
    Tile,
    Tta,
)
from roaddet.training.settings import Auto, OptimSettings, Rising, TrainerSettings

PRETRAINED_SOURCES = ("coco", "imagenet", "none")

_LONG_RUN_EPOCHS = 100
_LONG_RUN_MINUTES = 180
_SHORT_RUN_SCALE, _LONG_RUN_SCALE = (0.8, 1.25), (0.5, 1.6)
_LONG_RUN_DROP_PATH = 0.2


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or "" in names or len(set(names)) < len(names):
        raise ValueError("list each class once, as in [D00,D10,D20,D40]")
    return names


def _absolute(path: Path) -> Path:
    return absolute_path(usable_path(path))


def as_tuple(paths: Path | tuple[Path, ...] | None) -> tuple[Path, ...]:
    return (paths,) if isinstance(paths, Path) else paths or ()


def _source_or_absolute(pretrained: str) -> str:
    if pretrained.lower() in PRETRAINED_SOURCES:
        return pretrained.lower()
    return str(_absolute(Path(pretrained)))


UserPath = Annotated[Path, AfterValidator(usable_path)]
# A run is resumed from any working directory.
StoredPath = Annotated[Path, AfterValidator(_absolute)]
Paths = UserPath | Annotated[tuple[UserPath, ...], Field(min_length=1)]
StoredPaths = StoredPath | Annotated[tuple[StoredPath, ...], Field(min_length=1)]
Renaming = tuple[tuple[str, str], ...]  # old and new names
Classes = Annotated[tuple[str, ...], AfterValidator(_distinct)]
Threshold = Annotated[float, Field(ge=0.001, le=1)]
# 2022 and 2024 number their classes as 2020 does.
Year = Annotated[Literal[2018, 2020, 2022, 2024], AfterValidator(lambda year: min(year, 2020))]
AnchorCount = Annotated[int, Field(ge=1, le=MAX_ANCHOR_RATIOS)]
_LowerCase = BeforeValidator(lambda name: str(name).lower())
RuntimeName = Annotated[
    Literal["auto", "torch", "onnx", "openvino"],
    BeforeValidator(lambda name: str(name).lower().replace("onnxruntime", "onnx")),
]
Zoom = Annotated[float, Field(gt=0, le=8)]


class AnchorSettings(Schema):
    count: AnchorCount
    ratios: AnchorRatios | Auto
    scale: Positive | Auto

    @property
    def are_set(self) -> bool:
        return (self.count, self.ratios, self.scale) != (7, "auto", "auto")  # as in conf/train.yaml


class ModelSettings(Schema):
    name: str
    image_size: ImageSize
    pretrained: Annotated[str, AfterValidator(_source_or_absolute)]
    anchors: AnchorSettings
    loss: Literal["aligned", "focal"]
    drop_path: Annotated[float, Field(ge=0, lt=1)] | Auto
    lr_factor: Positive
    freeze_norms: bool
    freeze_stem: bool | Auto = False

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        if self.is_anchor_free and (self.loss == "focal" or self.anchors.are_set):
            raise ValueError(f"{self.name} has no anchors to set, or to match for loss=focal. Pass model=d0")
        if self.is_anchor_free and self.pretrained == "coco":
            raise ValueError(f"{self.name} has no COCO weights. Pass model.pretrained=imagenet, or model=d0")
        if self.freeze_stem is True and self.pretrained == "none":
            raise ValueError("freeze_stem=true would keep random weights, as pretrained is none")
        return self

    @property
    def is_anchor_free(self) -> bool:
        return self.name.startswith("roadnet")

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
    cache_gb: NonNegative
    scenes: Count
    default_minutes: Positive | None
    rare_class_power: Share = 0.0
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
    def asks_for_a_split(self) -> bool:
        return self.fold is not None or self.val_country is not None


class AugmentSettings(Schema):
    name: str
    flip: Share
    scale: Annotated[tuple[Zoom, Zoom], Rising] | Auto
    mosaic: Share = 0.0
    lighting: Annotated[float, Field(ge=0, lt=1)] = 0.0
    box_only: Literal["image", "boxes"]
    policy: tuple[tuple[tuple[str, Share, Annotated[float, Field(ge=0, le=10)]], ...], ...]


class CommandSettings(Schema):
    out: UserPath | None
    overwrite: bool


class TrainSettings(CommandSettings):
    resume: UserPath | None
    seed: Seed
    challenge: Year | None
    model: ModelSettings
    data: DataSettings
    augment: AugmentSettings
    optim: OptimSettings
    trainer: TrainerSettings

    @property
    def length(self) -> tuple[int | None, float | None]:
        """Epochs and minutes, of which at least one is set."""
        if self.trainer.epochs or self.trainer.minutes:
            return self.trainer.epochs, self.trainer.minutes
        return (None, self.data.default_minutes) if self.data.default_minutes else (_LONG_RUN_EPOCHS, None)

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
        return _LONG_RUN_DROP_PATH if self.is_long_run else 0.0


class RunningSettings(Schema):
    """Which models run, and how."""

    weights: Paths | None
    tta: Tta | None
    tile: Tile | None
    runtime: RuntimeName
    half: bool
    device: DeviceName


class EvaluateSettings(CommandSettings, RunningSettings):
    truth: UserPath
    predictions: UserPath | None
    classes: Classes | None
    rename: Renaming
    threshold: Threshold | None
    fit_thresholds: bool
    challenge: Year | None
    report: bool

    @model_validator(mode="after")
    def _one_thing_to_score(self) -> Self:
        if (self.weights is None) == (self.predictions is None):
            raise ValueError("Give either weights=FILE or predictions=FILE")
        if self.predictions and (self.tta or self.tile or self.fit_thresholds):
            raise ValueError("tta, tile and fit_thresholds apply to weights=, not to predictions=")
        if self.fit_thresholds and self.threshold:
            raise ValueError("Give either threshold= or fit_thresholds=true")
        return self


class PredictSettings(CommandSettings, RunningSettings):
    weights: Paths
    source: Paths
    threshold: Threshold | None
    fps: Positive | None
    draw: bool
    challenge: Year | None


class ExportSettings(CommandSettings):
    weights: UserPath
    format: Annotated[Literal["onnx", "openvino"], _LowerCase]
    int8: bool
    source: Paths | None

    @model_validator(mode="after")
    def _int8_has_images(self) -> Self:
        if self.int8 and self.source is None:
            raise ValueError("int8=true needs source=PATH: real images or a video to calibrate on")
        return self


class AnchorsSettings(CommandSettings):
    source: UserPath
    classes: Classes | None
    count: AnchorCount
    image_size: ImageSize
    seed: Seed


class CompareSettings(CommandSettings):
    runs: UserPath
    metric: Literal["AP50", "AP", "AP75", "F1", "F1_top5"]


class AuditSettings(CommandSettings):
    source: Paths
    val: Paths | None
    classes: Classes | None
    rename: Renaming
    weights: UserPath | None
    device: DeviceName


class ConvertSettings(CommandSettings):
    source: Paths
    format: Annotated[Literal["voc", "coco", "yolo"], _LowerCase]
    classes: Classes | None
    rename: Renaming


class PresetSettings(Schema):
    name: str
    root: UserPath


class DownloadSettings(CommandSettings):
    data: PresetSettings
    countries: tuple[str, ...] | None
    archive: Paths | None
    mirror: Annotated[str, Field(pattern="^https?://")] | None
