"""Counts and positions on synthetic drives, from true boxes and from a trained model."""

from pathlib import Path

import numpy as np

import roaddet
from benchmarks.drives import START, position_errors, survey_true_boxes
from benchmarks.harness import Bench, Table
from roaddet.core.console import silenced
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import as_patches, read_patch
from roaddet.data.synthetic.damage import Damage
from roaddet.data.synthetic.drive import MOUNTING, Placed, SyntheticDrive, scatter_damage
from roaddet.formats import voc
from roaddet.formats.images import write_jpeg

RATES = 2, 5, 30
_METRES, _SIDE = 1000, 256


def measure(bench: Bench) -> Table:
    table = Table("Damage", "Boxes", "Speed", "Defects", *(f"{rate} frames a second" for rate in RATES))
    for kind, part in (("Drawn", None), ("Real crops", "val")):
        for speed in (8, 12):
            drives = [_drive(bench, seed, speed, part) for seed in range(1, 4)]
            cells = [_from_true_boxes(drives, rate) for rate in RATES]
            table.add(kind, "True", f"{speed} m/s", sum(len(each.defects) for each in drives), *cells)
        weights, drive = _trained(bench, part and "train"), _drive(bench, 1, 8, part)
        cells = [_from_model(bench, weights, drive, rate) for rate in RATES]
        table.add(kind, "`roadnet_n`", "8 m/s", len(drive.defects), *cells)
    return table


def _drive(
    bench: Bench, seed: int, speed: float, part: str | None, metres: float = _METRES, gap: float = 12
) -> SyntheticDrive:
    """Return a synthetic drive. With `part`, each defect is a real crop from that split of `china`."""
    rng = np.random.default_rng(seed)
    defects = scatter_damage(rng, metres, gap)
    if part:
        patches = as_patches(Dataset(bench.data, records := bench.records(part), records[0].classes)).records
        defects = [
            _as_photo(each, [p for p in patches if p.names == [each.damage.name]], rng) for each in defects
        ]
    return SyntheticDrive(defects, metres, speed)


def _as_photo(drawn: Placed, patches: list[Record], rng: np.random.Generator) -> Placed:
    (left, near), (right, far) = drawn.corners + np.array([[-0.1], [0.1]])
    outline = np.array([[left, near], [right, near], [right, far], [left, far]])
    return Placed(Damage(drawn.damage.name, holes=[outline]), read_patch(patches[rng.integers(len(patches))]))


def _cell(found: int, truth: int, errors: np.ndarray, track_error: float) -> str:
    return f"{found / truth - 1:+.1%}, {np.median(errors) - track_error:+.1f} m"


def _from_true_boxes(drives: list[SyntheticDrive], rate: int) -> str:
    outcomes = [survey_true_boxes(drive, rate, seed) for seed, drive in enumerate(drives)]
    errors = [
        position_errors(drive, [(each.name, each.position) for each in outcome.findings])
        - outcome.track_error
        for drive, outcome in zip(drives, outcomes, strict=True)
    ]
    found, truth = sum(len(each.findings) for each in outcomes), sum(len(each.defects) for each in drives)
    unseen = 1 - sum(each.ever_seen for each in outcomes) / truth
    return _cell(found, truth, np.concatenate(errors), 0) + f" ({unseen:.1%} never seen)" * (unseen > 0.01)


def _trained(bench: Bench, part: str | None) -> Path:
    """Train on the frames of another road, with the crops of `part` if given, and return the weights."""
    drive, folder = _drive(bench, 0, 12, part, metres=3000, gap=4), bench.scratch / f"frames-{part}"
    for number, (time, pixels) in enumerate(drive.frames(3, _SIDE)):
        truth, path = (
            drive.boxes(time, _SIDE)[0],
            folder / ("train" if time > 30 else "val") / f"{number}.jpg",
        )
        write_jpeg(path, pixels)
        voc.write(
            path.with_suffix(".xml"),
            Record(truth.boxes, truth.labels, truth.classes, path.name, path, _SIDE, _SIDE),
        )
    with silenced(True):
        data = {"train": folder / "train", "val": folder / "val"}
        trainer = {"epochs": 10, "val_every": 10}
        return roaddet.train(
            f"model.image_size={_SIDE}", data=data, trainer=trainer, out=folder.with_suffix(".run")
        ).weights


def _from_model(bench: Bench, weights: Path, drive: SyntheticDrive, rate: int) -> str:
    """Run the whole command, with the camera's angles left to be fitted."""
    video, track = bench.scratch / "drive.mp4", bench.scratch / "drive.gpx"
    drive.write(video, track, np.random.default_rng(0), START, rate, _SIDE)
    with silenced(True):
        keys = {"source": video, "gps": track, "camera": {"height": MOUNTING[0]}}
        defects = roaddet.survey(
            weights=weights, **keys, out=bench.scratch / "survey", overwrite=True
        ).defects
    errors = position_errors(
        drive, [(each["class"], (each["longitude"], each["latitude"])) for each in defects]
    )
    track_error = float(np.median(drive.fixes(np.random.default_rng(0), START)[1]))
    return _cell(len(defects), len(drive.defects), errors, track_error) + f" ({len(errors)} are true ones)"
