"""The `convert` command."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.core.files import writing_to
from roaddet.core.progress import ProgressBar
from roaddet.data.dataset import Dataset
from roaddet.data.writing import ENTRIES, Format, write_dataset
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.keys import as_tuple
from roaddet.workflows.output import output_folder, refuse_to_overwrite, sign_off
from roaddet.workflows.pictures import write_pictures
from roaddet.workflows.reading import read_and_tell
from roaddet.workflows.settings import ConvertSettings

# Marks a folder whose data set `convert` wrote, and so may replace.
_MARK = ".roaddet-convert"


@dataclass(frozen=True)
class ConvertResult:
    out: Path
    images: int
    boxes: int


def convert(*arguments: str, **keywords: Any) -> ConvertResult:
    """Write a data set as Pascal VOC, COCO, YOLO, crops or frames. Takes the keys of `roaddet convert`."""
    settings = load_settings("convert", ConvertSettings, to_overrides(arguments, keywords))
    if settings.format in ("crops", "frames"):
        folder, count = write_pictures(settings)
        return ConvertResult(folder, count, 0)
    refuse_to_overwrite(settings, ENTRIES)
    # YOLO's labels mean nothing without their picture's size.
    need_pictures = settings.format == "yolo"
    dataset = read_and_tell(
        settings.source, settings.classes, "source", need_pictures, rename=settings.rename
    )
    dataset = _as_the_source_has_it(dataset, settings)
    with output_folder("convert", settings.out) as folder:
        _refuse_to_harm(settings, dataset, folder)
        with writing_to(folder):
            written = _write_whole(dataset, folder, settings)
    say(f"Converted {dataset.summary()}")
    if missing := sum(record.path is None for record in dataset.records):
        say(f"Labels without a picture: {missing:,}")
    sign_off(folder, written, "train", **{"data.train": folder / "data.yaml" if need_pictures else folder})
    return ConvertResult(folder, len(dataset.records), dataset.box_counts().total())


def _as_the_source_has_it(dataset: Dataset, settings: ConvertSettings) -> Dataset:
    """With the source's order of ids."""
    if not settings.classes and not settings.rename and set(dataset.classes) <= set(dataset.declared):
        dataset = dataset.with_classes(dataset.declared)
    return dataset


def _refuse_to_harm(settings: ConvertSettings, dataset: Dataset, folder: Path) -> None:
    out = folder.resolve()
    if settings.out and any(out.is_relative_to(source.resolve()) for source in as_tuple(settings.source)):
        raise UserError(f"out={folder} lies within the source, which would then hold each image twice.")
    replaced = [out / name for name in ENTRIES if (out / name).exists()]
    if replaced and not (out / _MARK).exists():
        raise UserError(
            f"{replaced[0]} was not written by convert, which will not replace it. Pass another out=."
        )
    inputs = {*as_tuple(settings.source), *(record.path.parent for record in dataset.records if record.path)}
    if any(path.resolve().is_relative_to(entry) for entry in replaced for path in inputs):
        raise UserError(f"The source lies within out={folder}, which would be replaced. Pass another out=.")


def _write_whole(dataset: Dataset, folder: Path, settings: ConvertSettings) -> list[str]:
    """The data set appears only once all of it is written."""
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=folder) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        old.mkdir()
        with ProgressBar("Converting", len(dataset.records)) as bar:
            write_dataset(dataset, new, cast(Format, settings.format), bar.advance)
        (folder / _MARK).touch()
        for name in ENTRIES:
            if (folder / name).exists():
                shutil.move(folder / name, old)
        return [entry.rename(folder / entry.name).name for entry in sorted(new.iterdir())]
