"""Accuracy on china/val after a fixed time. Short heats pick the Ultralytics set-up for the long run."""

import csv
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import roaddet
from benchmarks.harness import Bench, Table, in_fresh_process
from benchmarks.peers import stock_ultralytics
from benchmarks.peers.stock_effdet import Flags, StockEfficientDet
from roaddet.core.console import silenced
from roaddet.core.files import read_text
from roaddet.core.labelled import Detections
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds

HEAT_MINUTES, FINAL_MINUTES = 3, 15
# Larger inputs leave the peers too few epochs.
PEER_SIDE = 256
ULTRALYTICS_SET_UPS = {
    "yolo11n": "Ultralytics YOLO11n, random weights",
    "resnet18": "Ultralytics' neck and head on ResNet-18",
}


def measure(bench: Bench) -> Table:
    table = Table("System", "Minutes", "Epochs", "AP", "AP50", "F1")

    def report(system: str, minutes: float, metrics: Metrics, epochs: float) -> float:
        table.add(
            system, minutes, f"{epochs:.0f}", *(f"{metrics[name]:.3f}" for name in ("AP", "AP50", "F1"))
        )
        return metrics["AP50"]

    def ultralytics(set_up: str, minutes: float) -> float:
        detections, epochs = stock_ultralytics.train_and_detect(bench, set_up, minutes, PEER_SIDE)
        return report(ULTRALYTICS_SET_UPS[set_up], minutes, scores_of(bench, detections), epochs)

    for minutes in (HEAT_MINUTES, FINAL_MINUTES):
        report("**roaddet `roadnet_n`**", minutes, *in_fresh_process(train_for, bench, "roadnet_n", minutes))
    report("effdet D0", HEAT_MINUTES, *in_fresh_process(_effdet, bench, HEAT_MINUTES))
    best_set_up = max(ULTRALYTICS_SET_UPS, key=lambda set_up: ultralytics(set_up, HEAT_MINUTES))
    ultralytics(best_set_up, FINAL_MINUTES)
    return table


def train_for(bench: Bench, model: str, minutes: float, *keys: str) -> tuple[Metrics, float]:
    """The scores, and the epochs done."""
    with silenced(True):
        run = roaddet.train(
            f"model={model}",
            "model.pretrained=imagenet",
            *keys,
            data=bench.data_keys,
            trainer={"minutes": minutes},
            out=Path(tempfile.mkdtemp(dir=bench.scratch)),
        )
    # last.pt, as for the peers: best.pt would have been picked on the images that score it.
    detections = roaddet.load(run.out / "last.pt").predict_records(bench.records("val"))
    *_, last_row = csv.DictReader(read_text(run.out / "history.csv").splitlines())
    return scores_of(bench, detections), float(last_row["epoch"])


def _effdet(bench: Bench, minutes: float, batch: int = 8) -> tuple[Metrics, float]:
    model = StockEfficientDet("d0", PEER_SIDE, Flags(bf16=True, channels_last=True), "cpu", pretrained=True)
    records, started = bench.records("train"), time.monotonic()

    def progress() -> float:
        return (time.monotonic() - started) / (60 * minutes)

    def lr() -> float:
        return 2e-3 * min(1, 20 * progress()) * (1 + math.cos(math.pi * progress())) / 2

    steps = enumerate(model.train(records, batch, lr, scale=(0.8, 1.25)), start=1)
    step_count = next(count for count, _ in steps if progress() >= 1)
    return scores_of(bench, model.detect(bench.records("val"))), step_count * batch / len(records)


def scores_of(bench: Bench, detections: Sequence[Detections]) -> Metrics:
    records = bench.records("val")
    return score(records, detections, fit_thresholds(match_all(records, detections)))
