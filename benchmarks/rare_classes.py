"""How well small validation sets choose the model: `python -m benchmarks.rare_classes czech OUT`.

Each seed is trained once, and every epoch's detections on the held-out images are kept in OUT. Random
validation sets are then drawn from those images, and what each chose is scored on the others.
"""

import argparse
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image

import roaddet
from benchmarks.harness import CLASSES, Table
from roaddet.data.reading import read_dataset
from roaddet.metrics.intervals import _RankedClass
from roaddet.metrics.matching import Matches, match_all
from roaddet.metrics.support import objective, replaces_best
from roaddet.metrics.thresholds import fit_thresholds, optimal_thresholds

_TRAINING_IMAGES, _SEEDS, _DRAWS = 450, 3, 100
_VALIDATION_SIZES = 20, 40, 120
_RUN = "model=roadnet_n", "model.image_size=[128,256]", "trainer.epochs=8"


def lay_out(czech: Path, out: Path) -> None:
    """Write the lower half of each damaged image into OUT/train or OUT/held_out. It holds the road."""
    files = [file for file in sorted(czech.glob("*/labels/*.txt")) if file.read_text().strip()]
    for rank, file in zip(np.random.default_rng(0).permutation(len(files)), files, strict=True):
        part = out / ("train" if rank < _TRAINING_IMAGES else "held_out")
        part.mkdir(parents=True, exist_ok=True)
        with Image.open(file.parents[1] / "images" / f"{file.stem}.jpg") as image:
            image.crop((0, image.height // 2, *image.size)).save(part / f"{file.stem}.jpg", quality=95)
        rows = []
        for label, x, y, width, height in np.loadtxt(file, ndmin=2):
            top, bottom = max(0, 2 * y - height - 1), 2 * y + height - 1
            if bottom > top:
                rows.append(f"{label:.0f} {x} {(top + bottom) / 2} {width} {bottom - top}\n")
        (part / file.name).write_text("".join(rows))
        (part / "classes.txt").write_text("\n".join(CLASSES))


def detections_by_epoch(out: Path, seed: int) -> list[Any]:
    stored = out / f"seed{seed}.pickle"
    if not stored.exists():
        from roaddet.tasks.detection import task

        data = {"train": out / "train", "val": out / "held_out", "classes": list(CLASSES)}
        with mock.patch.object(task, "score", wraps=task.score) as scoring:
            roaddet.train(*_RUN, seed=seed, data=data, out=out / f"run{seed}", overwrite=True)
        stored.write_bytes(pickle.dumps([call.args[1] for call in scoring.call_args_list]))
    return pickle.loads(stored.read_bytes())


def class_ap50(matches: Matches, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the AP50 and the truths, each (draws, classes), on each column of (images, draws) `chosen`."""
    weights = chosen.astype(float)
    truths = matches.counts(len(chosen))[..., 2].T @ weights
    curves = [_RankedClass(matches, label, range(len(chosen))) for label in range(len(CLASSES))]
    return np.transpose([c.ap50(weights, own) for c, own in zip(curves, truths, strict=True)]), truths.T


def chosen_epochs(ap50: np.ndarray, truths: np.ndarray) -> list[int]:
    """Choose from (epochs, classes) scores: by AP50, by the objective alone, and as training does."""
    history = [
        {
            "AP50": np.nanmean(row),
            "per_class": {
                c: {"AP50": ap, "truths": n} for c, ap, n in zip(CLASSES, row, truths, strict=True)
            },
        }
        for row in ap50
    ]
    plain, weighted = [each["AP50"] for each in history], [objective(each, "AP50") for each in history]
    peaks = np.maximum.accumulate(weighted)
    kept = [replaces_best(each, "AP50", peak) for each, peak in zip(history, peaks, strict=True)]
    return [np.flatnonzero(np.equal(scores, max(scores)))[-1] for scores in (plain, weighted, kept)]


def on_images(matches: Matches, chosen: np.ndarray) -> Matches:
    boxes, truths = chosen[matches.images], chosen[matches.target_images]
    columns = (column[boxes] for column in (matches.scores, matches.labels, matches.images, matches.is_tp))
    return Matches(CLASSES, *columns, matches.target_labels[truths], matches.target_images[truths])


def f1_scores(matches: Matches, thresholds: dict[str, float]) -> list[float]:
    """Give the pooled F1, and the mean of the classes' F1."""
    kept = matches.scores >= np.array([thresholds[name] for name in CLASSES])[matches.labels]
    hits, found, truths = (
        np.bincount(labels, minlength=len(CLASSES))
        for labels in (matches.labels[kept & matches.is_tp], matches.labels[kept], matches.target_labels)
    )
    return [2 * hits.sum() / (found + truths).sum(), np.mean(2 * hits / (found + truths))]


def trial(epochs: Sequence[Matches], is_val: np.ndarray) -> np.ndarray:
    """Score each rule's choice on the images outside each draw, and average over the draws."""
    val_ap50, truths = zip(*(class_ap50(matches, is_val) for matches in epochs), strict=True)
    test_ap50 = np.array([class_ap50(matches, ~is_val)[0].mean(axis=1) for matches in epochs])
    rows = []
    for draw, chosen in enumerate(is_val.T):
        picks = chosen_epochs(np.array([scores[draw] for scores in val_ap50]), truths[0][draw])
        val, test = (on_images(epochs[picks[-1]], images) for images in (chosen, ~chosen))
        f1s = [f1_scores(test, rule(val)) for rule in (optimal_thresholds, fit_thresholds)]
        rows.append([*test_ap50[[*picks, -1], draw], *np.transpose(f1s).flat])
    return np.mean(rows, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("czech", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    if not options.out.exists():
        lay_out(options.czech, options.out)
    records = read_dataset(options.out / "held_out", CLASSES).records
    runs = [
        [match_all(records, found) for found in detections_by_epoch(options.out, seed)]
        for seed in range(_SEEDS)
    ]
    epoch_rules = "highest AP50", "highest objective", "`best.pt`", "`last.pt`"
    table = Table(
        "Images",
        "Seed",
        *(f"AP50: {rule}" for rule in epoch_rules),
        *(f"{score}: {rule}" for score in ("F1", "Class F1") for rule in ("optimum", "stored")),
    )
    rng = np.random.default_rng(0)
    for size in _VALIDATION_SIZES:
        is_val = np.column_stack([rng.permutation(len(records)) < size for _ in range(_DRAWS)])
        for seed, epochs in enumerate(runs):
            table.add(size, seed, *(f"{value:.3f}" for value in trial(epochs, is_val)))


if __name__ == "__main__":
    main()
