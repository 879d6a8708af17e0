"""The settings of each command but `train`. conf/ holds their defaults and explains them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from roaddet.config.trainer import Auto
from roaddet.config.types import (
    AnchorCount,
    Classes,
    CombineName,
    CommandSettings,
    LowerCase,
    Paths,
    Renaming,
    RuntimeName,
    Threshold,
    UserPath,
    Year,
)
from roaddet.core.files import as_tuple
from roaddet.core.schema import (
    DeviceName,
    ImageSize,
    NonNegative,
    Positive,
    Schema,
    Seed,
    Tile,
    Tta,
)
from roaddet.core.times import parse_time, parse_zone


def _time_or_track(text: str) -> str:
    if text != "track":
        parse_time(text)
    return text


def _zone(text: str) -> str:
    parse_zone(text)
    return text


def _geopackage(path: Path) -> Path:
    if path.suffix.lower() != ".gpkg" or path.is_dir():
        raise ValueError("should be a file that ends in .gpkg")
    return path


class RunningSettings(Schema):
    """Which models run, and how."""

    weights: Paths | None
    tta: Tta | None
    tile: Tile | None
    runtime: RuntimeName
    half: bool
    combine: Annotated[Literal["majority", "min", "max", "average"], CombineName] | None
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
    format: Annotated[Literal["onnx", "openvino"], LowerCase]
    int8: bool
    source: Paths | None

    @model_validator(mode="after")
    def _int8_has_images(self) -> Self:
        if self.int8 and self.source is None:
            raise ValueError("int8=true needs source=PATH: real images or a video to calibrate on")
        return self


class CameraSettings(Schema):
    height: Annotated[float, Field(ge=0.2, le=50)]
    pitch: Annotated[float, Field(ge=-30, le=85)] | Auto
    fov: Annotated[float, Field(ge=10, le=170)] | Auto


class SurveySettings(CommandSettings, RunningSettings):
    weights: Paths
    source: Paths
    gps: UserPath | None
    start: Annotated[str, AfterValidator(_time_or_track)] | None
    timezone: Annotated[str, AfterValidator(_zone)]
    database: Annotated[UserPath, AfterValidator(_geopackage)] | None
    replace: bool
    camera: CameraSettings
    spacing: Annotated[float, Field(ge=0, le=20)]
    threshold: Threshold | None
    network: UserPath | None
    segment_length: Annotated[float, Field(ge=10, le=100_000)]
    severity: tuple[tuple[str, NonNegative], ...]
    basemap: Annotated[str, Field(pattern="^https?://")]

    @property
    def is_demo(self) -> bool:
        return str(self.source) in ("demo", "demo-later") and not as_tuple(self.source)[0].exists()


class AnchorsSettings(CommandSettings):
    source: UserPath
    classes: Classes | None
    count: AnchorCount
    image_size: ImageSize
    seed: Seed


class CompareSettings(CommandSettings):
    runs: UserPath
    metric: Literal["AP50", "AP", "AP75", "F1", "F1_top5", "accuracy", "kappa"] | None


class AuditSettings(CommandSettings):
    source: Paths
    val: Paths | None
    classes: Classes | None
    rename: Renaming
    weights: UserPath | None
    device: DeviceName


class ConvertSettings(CommandSettings):
    source: Paths
    format: Annotated[Literal["voc", "coco", "yolo", "crops", "frames"], LowerCase]
    fps: Positive
    classes: Classes | None
    rename: Renaming


class PresetSettings(Schema):
    name: str
    root: UserPath


Url = Annotated[str, Field(pattern="^https?://")]
Archive = Annotated[Url | UserPath, Field(union_mode="left_to_right")]


class DownloadSettings(CommandSettings):
    data: PresetSettings
    countries: tuple[str, ...] | None
    archive: Archive | Annotated[tuple[Archive, ...], Field(min_length=1)] | None
    mirror: Url | None

    @property
    def archives(self) -> tuple[str | Path, ...]:
        return (self.archive,) if isinstance(self.archive, str | Path) else self.archive or ()
