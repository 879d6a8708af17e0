"""Size and speed of every model at its default input size, as the papers tabulate them."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Table, in_fresh_process, metadata_for, seconds_of
from roaddet.core.allocator import keep_freed_memory
from roaddet.inference.predictor import Predictor
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights

MODELS = (
    *(f"roadnet_{size}" for size in "nsml"),
    *(f"d{number}" for number in range(8)),
    "retinanet_resnet50",
    "retinanet_vgg19",
)
_SECONDS_TO_TIME = 1.0


def measure(bench: Bench) -> Table:
    return in_fresh_process(_measure, bench)


def _measure(bench: Bench) -> Table:
    table = Table("Model", "Input", "Parameters", "File", "Latency", "Images a second")
    for model in MODELS:
        table.add(f"`{model}`", *_row(model, bench.scratch / "weights.pt", bench.device))
    return table


def _row(model: str, path: Path, device: str) -> tuple[str, ...]:
    """Time a model from an array to boxes. Random weights give NMS the most candidates to work on."""
    save_weights(path, build_detector(metadata_for(model)))
    if device == "cpu":
        keep_freed_memory()  # as the commands do
    runtime = TorchRuntime.load(path, device)
    predictor, size = Predictor(runtime), runtime.metadata.image_size
    image = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)

    def seconds_an_image(count: int) -> float:
        def work() -> None:
            list(predictor.predict_many([image] * count))

        (first,) = seconds_of(work, 1)
        return statistics.median(seconds_of(work, int(np.clip(_SECONDS_TO_TIME / first, 1, 30)))) / count

    latency = seconds_an_image(1)
    throughput = 1 / (seconds_an_image(runtime.batch_size) if runtime.batch_size > 1 else latency)
    parameters = sum(parameter.numel() for parameter in runtime.model.parameters())
    return (
        str(size[0]),
        f"{parameters / 1e6:.1f} M",
        f"{path.stat().st_size / 1e6:.0f} MB",
        f"{1000 * latency:,.0f} ms",
        f"{throughput:.3g}",
    )
