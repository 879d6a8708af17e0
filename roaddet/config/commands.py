"""The settings of each command. Those of `train` have a module of their own."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from roaddet.config.keys import REQUIRED, Is, key
from roaddet.config.train import TrainSettings
from roaddet.config.trainer import Auto
from roaddet.config.types import (
    DATA_ROOT,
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
from roaddet.core.schema import DeviceName, ImageSize, NonNegative, Positive, Schema, Seed, Tile, Tta
from roaddet.core.task_table import compared_metrics
from roaddet.core.times import parse_time, parse_zone

Url = Annotated[str, Field(pattern="^https?://")]
Archive = Annotated[Url | UserPath, Field(union_mode="left_to_right")]


def _time_or_track(text: str) -> str:
    if text != "track":
        parse_time(text)
    return text


def _zone(text: str) -> str:
    parse_zone(text)
    return text


def _convert_format(name: str) -> str:
    from roaddet.data.loaders.table import writers  # too slow to load for every command

    if name not in (names := [*writers(), "crops", "frames"]):
        raise ValueError(f"should be {', '.join(names[:-1])} or {names[-1]}")
    return name


def _compared_metric(name: str) -> str:
    if name not in compared_metrics():
        raise ValueError(f"should be one of {', '.join(compared_metrics())}")
    return name


def _geopackage(path: Path) -> Path:
    if path.suffix.lower() != ".gpkg" or path.is_dir():
        raise ValueError("should be a file that ends in .gpkg")
    return path


class RunningSettings(Schema):
    """Which models run, and how."""

    weights: Paths | None = key(None, "one model, or an ensemble", Is.PATHS)
    tta: Tta | None = key(
        None, "true: also look mirrored and shrunk; flip: mirrored only", Is.SURVEY_IDENTITY, Is.REPEATED
    )
    tile: Tile | None = key(
        None, "for very large frames: true, or a tile's side in pixels", Is.SURVEY_IDENTITY, Is.REPEATED
    )
    runtime: RuntimeName = key("auto", "auto, torch, onnx or openvino")
    half: bool = key(False, "allow 16-bit arithmetic, on a GPU or with OpenVINO")
    combine: Annotated[Literal["majority", "min", "max", "average"], CombineName] | None = key(
        None, "for several classifiers: average, majority, min or max"
    )
    device: DeviceName = key("auto", "auto, cpu, cuda, cuda:N or mps")


class EvaluateSettings(CommandSettings, RunningSettings):
    truth: UserPath = key(
        REQUIRED, "VOC, COCO, YOLO, LabelMe or CVAT data, or class folders", Is.PATH, Is.MAIN
    )
    weights: Paths | None = key(
        None, "as for `predict`, with its tta=, tile=, runtime=, device=", Is.PATHS, Is.MAIN
    )
    predictions: UserPath | None = key(
        None, "detections.jsonl, a COCO results file or a submission", Is.PATH, Is.MAIN
    )
    classes: Classes | None = key(
        None,
        "such as [D00,D10]; by default the model's, or all found; "
        "for YOLO labels without names, the names in id order",
        Is.NAMES,
        Is.MAIN,
    )
    rename: Renaming = key((), "aliases in truth, such as '{pothole:D40,crack:D00}'", Is.PAIRS, Is.MAIN)
    threshold: Threshold | None = key(
        None, "one score threshold for F1, in place of the stored ones", Is.MAIN
    )
    fit_thresholds: bool = key(
        False, "fit them on truth, and write combination.json, which is valid as weights=", Is.MAIN
    )
    challenge: Year | None = key(None, "2018 or 2020, where the classes leave the numbering open", Is.MAIN)
    report: bool = key(True, "false writes metrics.json alone", Is.MAIN)

    @model_validator(mode="after")
    def _one_thing_to_score(self) -> Self:
        if (self.weights is None) == (self.predictions is None):
            raise ValueError("Give either weights=FILE or predictions=FILE")
        if self.fit_thresholds and self.threshold:
            raise ValueError("Give either threshold= or fit_thresholds=true")
        return self


class PredictSettings(CommandSettings, RunningSettings):
    weights: Paths = key(REQUIRED, "best.pt, an export, combination.json, or an ensemble as [A,B]", Is.PATHS)
    source: Paths = key(REQUIRED, "an image, a video, a folder, a quoted glob or a .txt list", Is.PATHS)
    threshold: Threshold | None = key(None, "from 0.001 to 1, in place of the stored per-class thresholds")
    fps: Positive | None = key(None, "frames a second to take from a video; by default all")
    draw: bool = key(False, "also save each image or video with its boxes")
    challenge: Year | None = key(None, "2018 or 2020, where the classes leave the numbering open")


class ExportSettings(CommandSettings):
    weights: UserPath = key(REQUIRED, "a run's best.pt", Is.PATH)
    format: Annotated[Literal["onnx", "openvino"], LowerCase] = key("onnx", "onnx (the default) or openvino")
    int8: bool = key(False, "smaller, and for RoadNet in OpenVINO faster; needs source=")
    source: Paths | None = key(None, "real images or a video, to calibrate and check on", Is.PATHS)

    @model_validator(mode="after")
    def _int8_has_images(self) -> Self:
        if self.int8 and self.source is None:
            raise ValueError("int8=true needs source=PATH: real images or a video to calibrate on")
        return self


class CameraSettings(Schema):
    height: Annotated[float, Field(ge=0.2, le=50)] = key(
        1.4, "in metres; camera.pitch= and camera.fov= are fitted", Is.MAIN
    )
    pitch: Annotated[float, Field(ge=-30, le=85)] | Auto = key("auto", "degrees below level")
    fov: Annotated[float, Field(ge=10, le=170)] | Auto = key("auto", "degrees across the image's longer side")


class SurveySettings(CommandSettings, RunningSettings):
    weights: Paths = key(REQUIRED, "a detector, as for `predict`", Is.PATHS, Is.MAIN)
    source: Paths = key(
        REQUIRED, "a video, a folder of clips or of geotagged photos, or demo", Is.PATHS, Is.MAIN
    )
    gps: UserPath | None = key(
        None, "a GPX, NMEA or CSV track; without one, defects go by time", Is.PATH, Is.MAIN
    )
    start: Annotated[str, AfterValidator(_time_or_track)] | None = key(
        None,
        "when the video began, as 2024-05-01T08:30:00+02:00, or track",
        Is.TEXT,
        Is.MAIN,
        Is.SURVEY_IDENTITY,
    )
    timezone: Annotated[str, AfterValidator(_zone)] = key(
        "UTC",
        "of times that name none, such as Europe/Oslo; by default UTC",
        Is.TEXT,
        Is.MAIN,
        Is.SURVEY_IDENTITY,
        Is.REPEATED,
    )
    database: Annotated[UserPath, AfterValidator(_geopackage)] | None = key(
        None, "a GeoPackage of all surveys: marks defects as new or gone", Is.PATH, Is.MAIN
    )
    replace: bool = key(False, "redo a drive that the database has, with other settings", Is.MAIN)
    camera: CameraSettings = key(REQUIRED, "how the camera is mounted", Is.SURVEY_IDENTITY)
    spacing: Annotated[float, Field(ge=0, le=20)] = key(
        2.0, "metres between the frames that are looked at", Is.MAIN, Is.SURVEY_IDENTITY, Is.REPEATED
    )
    threshold: Threshold | None = key(
        None, "from 0.001 to 1, in place of the stored thresholds", Is.MAIN, Is.SURVEY_IDENTITY, Is.REPEATED
    )
    network: UserPath | None = key(
        None, "your own roads, to divide in place of the route", Is.PATH, Is.MAIN, Is.REPEATED
    )
    segment_length: Annotated[float, Field(ge=10, le=100_000)] = key(100, "in metres", Is.MAIN, Is.REPEATED)
    severity: tuple[tuple[str, NonNegative], ...] = key(
        (), "points, as '{D40:8,D00:0.5}'; else D40 5, D20 3, others 1", Is.PAIRS, Is.MAIN
    )
    basemap: Url = key(
        "https://tile.openstreetmap.org/{z}/{x}/{y}.png", "the address of the map's tiles", Is.TEXT
    )

    @property
    def is_demo(self) -> bool:
        return str(self.source) in ("demo", "demo-later") and not as_tuple(self.source)[0].exists()


class AnchorsSettings(CommandSettings):
    source: UserPath = key(REQUIRED, "VOC, COCO, YOLO, LabelMe or CVAT data, or a CSV of w and h", Is.PATH)
    classes: Classes | None = key(None, "such as [D00,D10]; by default every label found", Is.NAMES)
    count: AnchorCount = key(7, "the number of ratios")
    image_size: ImageSize = key(512, "the model's input: a side or [height,width]")
    seed: Seed = key(0, "of the k-means starts")


class CompareSettings(CommandSettings):
    runs: UserPath = key(REQUIRED, "a sweep's folder, or any folder with runs at any depth", Is.PATH)
    metric: Annotated[str, AfterValidator(_compared_metric)] | None = key(
        None,
        "to rank by: AP50 (the default), AP, AP75, F1 or F1_top5; "
        "for classifiers accuracy (the default), kappa or F1",
    )


class AuditSettings(CommandSettings):
    source: Paths = key(REQUIRED, "a data set, or several as [A,B]", Is.PATHS)
    val: Paths | None = key(
        None,
        "a validation set to check for leaks; "
        "folders called train and val within the source are checked without it",
        Is.PATHS,
    )
    classes: Classes | None = key(None, "such as [D00,D10]; by default every label found", Is.NAMES)
    rename: Renaming = key((), "aliases, such as '{pothole:D40,crack:D00}'", Is.PAIRS)
    weights: UserPath | None = key(None, "a trained model, to rank likely missing and wrong labels", Is.PATH)
    device: DeviceName = key("auto", "auto, cpu, cuda, cuda:N or mps")


class ConvertSettings(CommandSettings):
    source: Paths = key(
        REQUIRED,
        "VOC, COCO, YOLO, LabelMe or CVAT data, the detections.jsonl of `predict`, or several as [A,B]",
        Is.PATHS,
    )
    format: Annotated[str, LowerCase, AfterValidator(_convert_format)] = key(
        REQUIRED, "voc, coco or yolo; crops, a folder of patches for each class; or frames, from videos"
    )
    fps: Positive = key(2, "frames a second, of which repeats are left out")
    classes: Classes | None = key(
        None, "such as [D00,D10], in id order; by default every label found", Is.NAMES
    )
    rename: Renaming = key((), "aliases, such as '{pothole:D40,crack:D00}'", Is.PAIRS)


class PresetSettings(Schema):
    name: str = key(
        REQUIRED, "rdd2022 (the default), rdd2020 (its training set), or rdd2018, which needs archive="
    )
    root: UserPath = key(DATA_ROOT, "where to put it: datasets, or $ROADDET_DATA", Is.PATH)


class DownloadSettings(CommandSettings):
    data: PresetSettings
    countries: tuple[str, ...] | None = key(None, "only these are fetched; by default all", Is.NAMES)
    archive: Archive | Annotated[tuple[Archive, ...], Field(min_length=1)] | None = key(
        None,
        "a file or URL to use in place of Figshare: a copy of its file, "
        "one country's zip, another zip or tar, or several as [A,B]",
        Is.PATHS,
    )
    mirror: Url | None = key(
        None, "the URL of a folder that holds the authors' archives, such as RDD2022_Czech.zip", Is.TEXT
    )
    out: UserPath | None = key(None, "in place of data.root", Is.PATH)
    overwrite: bool = key(False, "is refused: delete a country's folder to fetch it anew")

    @property
    def archives(self) -> tuple[str | Path, ...]:
        return (self.archive,) if isinstance(self.archive, str | Path) else self.archive or ()


SCHEMAS: dict[str, type[CommandSettings]] = {
    "train": TrainSettings,
    "evaluate": EvaluateSettings,
    "predict": PredictSettings,
    "survey": SurveySettings,
    "export": ExportSettings,
    "audit": AuditSettings,
    "convert": ConvertSettings,
    "download": DownloadSettings,
    "anchors": AnchorsSettings,
    "compare": CompareSettings,
}
