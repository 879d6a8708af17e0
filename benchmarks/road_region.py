"""How many true boxes lie in the rows that a detector looks at, on its training camera and on others."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Table
from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.core.framing import ALL_ROWS, Framing
from roaddet.core.labelled import Record
from roaddet.data.reading import read_dataset
from roaddet.formats.images import read_image, write_jpeg
from roaddet.tasks.detection.framing import fit_framing


def measure(bench: Bench) -> Table:
    czech, china = bench.on("czech").records("train"), bench.records("train")
    czech_val = bench.on("czech").records("val")
    cameras = {
        "czech": czech_val,
        "Road at the top": moved_up(czech_val, 0.55, bench.scratch / "top"),
        "Road a tenth higher": moved_up(czech_val, 0.1, bench.scratch / "higher"),
        "china": bench.records("val"),
        "japan": read_dataset(bench.data / "japan_yolo").records,
    }
    fitted_on = {
        "czech": czech,
        "czech, and its road at the top": [*czech, *moved_up(czech, 0.55, bench.scratch / "train")],
        "czech and 300 of china": [*czech, *china[:300]],
        "czech and china": [*czech, *china],
    }
    model = load_settings("train", TrainSettings, []).model
    table = Table("Fitted on", "Input", *cameras)
    for name, records in fitted_on.items():
        framing = fit_framing(model, records)
        table.add(name, "{} x {}".format(*framing.image_size), *(_held(framing, r) for r in cameras.values()))
    return table


def moved_up(records: Sequence[Record], share: float, folder: Path) -> list[Record]:
    """Write the images with their rows rolled up by `share` of the height, which no box may cross."""
    folder.mkdir()
    moved = []
    for record in records:
        rows, path = round(share * record.height), folder / record.path.name
        if (record.boxes[:, 1] >= rows).all():
            write_jpeg(path, np.roll(read_image(record.path), -rows, axis=0))
            moved.append(replace(record, path=path, boxes=record.boxes - (0, rows, 0, rows)))
    return moved


def _held(framing: Framing, records: Sequence[Record]) -> str:
    """Return the share of boxes wholly within the rows, and in brackets that of recognised images."""
    rows = [framing.road_rows(read_image(record.path)) for record in records]
    held = [
        top <= box[1] / record.height and box[3] / record.height <= bottom
        for record, (top, bottom) in zip(records, rows, strict=True)
        for box in record.boxes
    ]
    return f"{np.mean(held):.1%} ({np.mean([each != ALL_ROWS for each in rows]):.0%})"
