"""The `convert` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.convert_images import write_pictures
from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import ConvertSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, writing_to
from roaddet.core.output_record import CONVERT, CONVERT_MARK, read_record
from roaddet.core.progress import ProgressBar
from roaddet.data.dataset import Dataset
from roaddet.data.loaders.table import writers
from roaddet.data.loading import load_dataset
from roaddet.data.writing import write_dataset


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
        _refuse_to_mix(settings, settings.out)
    if settings.format in ("crops", "frames"):
        count = write_pictures(settings, out)
        return ConvertResult(out.path, count, 0)
    loader = writers()[settings.format]
    dataset = load_dataset(
        settings.source, settings.classes, "source", loader.needs_images, rename=settings.rename
    )
    dataset = _as_the_source_has_it(dataset, settings)
    out.protect(record.path for record in dataset.records if record.path)
    with out.writing() as staging, ProgressBar("Converting", len(dataset.records)) as bar:
        with writing_to(out.path):
            write_dataset(dataset, staging, settings.format, bar.advance)
        folder, written = out.path, sorted(entry.name for entry in staging.iterdir())
    log(f"Converted {dataset.summary()}")
    if missing := sum(record.path is None for record in dataset.records):
        log(f"Labels without a picture: {missing:,}")
    print_next_step(folder, written, "train", **{"data.train": folder / loader.manifest})
    return ConvertResult(folder, len(dataset.records), dataset.box_counts().total())


def _as_the_source_has_it(dataset: Dataset, settings: ConvertSettings) -> Dataset:
    """With the source's order of ids."""
    if not settings.classes and not settings.rename and set(dataset.classes) <= set(dataset.declared):
        dataset = dataset.with_classes(dataset.declared)
    return dataset


def _refuse_to_mix(settings: ConvertSettings, folder: Path) -> None:
    """Refuse a folder in which the new data set would mix with another, or replace its source."""
    sources = [source.resolve() for source in as_tuple(settings.source)]
    if folder.resolve() in sources:
        raise UserError(f"out={folder} is the source itself. Pass another out=, such as a folder inside it.")
    entries = ["images", *(name for loader in writers().values() for name in loader.entries)]
    taken = [folder / name for name in entries if (folder / name).exists()]
    recorded = read_record(folder).files.get(CONVERT, {})
    if taken and not recorded and not (folder / CONVERT_MARK).exists():
        raise UserError(f"{taken[0]} exists already, and was not written by convert. Pass another out=.")
    replaced = {*taken, *(folder / name.partition("/")[0] for name in recorded)}
    if any(source.is_relative_to(entry.resolve()) for entry in replaced for source in sources):
        raise UserError(f"The source lies within out={folder}, which would be replaced. Pass another out=.")
