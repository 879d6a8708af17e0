"""Accuracy on czech/val, which is filmed through a windscreen, after ten minutes."""

from benchmarks.accuracy import ULTRALYTICS_SET_UPS, scores_of, train_for
from benchmarks.harness import Bench, Table, in_fresh_process
from benchmarks.peers import stock_ultralytics
from roaddet.metrics.scoring import Metrics

MINUTES = 10
PEER_SIDE = 320
SET_UPS = {
    "**roaddet `roadnet_n`**": (),
    "The same on whole frames, all drawn alike": ("model.image_size=384", "data.undamaged_weight=1"),
}


def measure(bench: Bench) -> Table:
    czech, table = bench.on("czech"), Table("System", "Epochs", "AP", "AP50", "F1")

    def report(system: str, metrics: Metrics, epochs: float) -> None:
        table.add(system, f"{epochs:.0f}", *(f"{metrics[name]:.3f}" for name in ("AP", "AP50", "F1")))

    for system, keys in SET_UPS.items():
        report(system, *in_fresh_process(train_for, czech, "roadnet_n", MINUTES, *keys))
    detections, epochs = stock_ultralytics.train_and_detect(czech, "resnet18", MINUTES, PEER_SIDE)
    report(ULTRALYTICS_SET_UPS["resnet18"], scores_of(czech, detections), epochs)
    return table
