"""The `convert` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import ConvertSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import counted, log
from roaddet.core.files import as_tuple, writing_to
from roaddet.core.output_folder import OutputFolder
from roaddet.core.output_record import CONVERT
from roaddet.core.progress import ProgressBar
from roaddet.data.loaders.table import writers
from roaddet.data.loading import load_dataset, require_boxes
from roaddet.data.writing import NamedImages, crops_of, refuse_to_mix, write_dataset, write_images


@dataclass(frozen=True)
class ConvertResult:
    out: Path
    images: int
    boxes: int


def convert(*arguments: str, **keywords: Any) -> ConvertResult:
    """Write a data set as Pascal VOC, COCO, YOLO, crops or frames. Takes the keys of `roaddet convert`."""
    settings = load_settings("convert", ConvertSettings, to_overrides(arguments, keywords))
    out = output_folder(CONVERT, settings, ())
    if settings.out:
        refuse_to_mix(as_tuple(settings.source), settings.out)
    if settings.format == "frames":
        from roaddet.data.images.frames import frames_of  # PyAV is slow to load

        return _to_images(frames_of(as_tuple(settings.source), settings.fps), out)
    loader = writers().get(settings.format)  # none writes crops
    need_images = loader is None or loader.needs_images
    dataset = load_dataset(settings.source, settings.classes, "source", need_images, rename=settings.rename)
    out.protect(record.path for record in dataset.records if record.path)
    if loader is None:
        return _to_images(crops_of(require_boxes(dataset, "source")), out)

    if not settings.classes and not settings.rename and set(dataset.classes) <= set(dataset.declared):
        dataset = dataset.with_classes(dataset.declared)  # to keep the source's order of ids
    with out.writing() as staging, ProgressBar("Converting", len(dataset.records)) as bar:
        with writing_to(out.path):
            write_dataset(dataset, staging, settings.format, bar.advance)
        written = sorted(entry.name for entry in staging.iterdir())
    log(f"Converted {dataset.summary()}")
    if missing := sum(record.path is None for record in dataset.records):
        log(f"Labels without an image: {missing:,}")
    print_next_step(out.path, written, "train", **{"data.train": out.path / loader.manifest})
    return ConvertResult(out.path, len(dataset.records), dataset.box_counts().total())


def _to_images(images: NamedImages, out: OutputFolder) -> ConvertResult:
    with out.writing() as staging, ProgressBar("Writing images", None) as bar:
        count = write_images(images, staging, bar.advance)
        has_classes = not any(entry.is_file() for entry in staging.iterdir())
    written = [counted(count, "image")]
    if has_classes:
        print_next_step(out.path, written, "train", model="classifier", **{"data.train": out.path})
    else:
        print_next_step(out.path, written, "predict", weights="FILE", source=out.path)
    return ConvertResult(out.path, count, 0)
