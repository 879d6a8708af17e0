"""The older detectors beside today's, all in roaddet's own loop, on china/val after equal time."""

import roaddet
from benchmarks.accuracy import HEAT_MINUTES, PEER_SIDE, train_for
from benchmarks.harness import Bench, Table, in_fresh_process
from roaddet.core.console import silenced
from roaddet.metrics.scoring import Metrics


def measure(bench: Bench) -> Table:
    table = Table("Model", "Trained", "AP", "AP50", "F1")

    def report(model: str, metrics: Metrics, length: str) -> None:
        table.add(f"`{model}`", length, *(f"{metrics[name]:.3f}" for name in ("AP", "AP50", "F1")))

    report("lbp_cascade", *in_fresh_process(_cascade, bench))
    for model in ("ssd_mobilenet", "retinanet_resnet50", "d0", "roadnet_n"):
        size = f"model.image_size={PEER_SIDE}"
        metrics, epochs = in_fresh_process(train_for, bench, model, HEAT_MINUTES, size)
        report(model, metrics, f"{epochs:.1f} epochs")
    return table


def _cascade(bench: Bench) -> tuple[Metrics, str]:
    with silenced(True):
        length, out = {"minutes": HEAT_MINUTES}, bench.scratch / "cascade"
        run = roaddet.train("model=lbp_cascade", data=bench.data_keys, trainer=length, out=out)
    return run.metrics, f"{max(roaddet.load(run.weights).metadata.stages)} stages"
