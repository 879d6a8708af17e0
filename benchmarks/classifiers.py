"""Every classifier on the crack patches and on the five classes of the china crops, in equal time."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import roaddet
from benchmarks.harness import CLASSES, Bench, Table, seconds_of
from roaddet.core.console import silenced
from roaddet.core.files import read_text
from roaddet.models.weights import load_model

_MINUTES = 1
# At their own sizes, the large networks would not see every image in that time.
_SMALL = "model.image_size=128"
_XCEPTION, _MOBILENET = "efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k"
_NETWORKS = {
    "**`classifier`**": ["model=classifier"],
    "`cnn`": ["model=cnn"],
    "`cnn_large`": ["model=cnn_large", _SMALL],
    "`alexnet`, from random weights": ["model=alexnet", "model.pretrained=none", _SMALL],
    "ResNet-18 for `vgg19`": ["model=timm", "model.network=resnet18.a1_in1k", _SMALL],
    "EfficientNet-B0 for `xception`": ["model=timm", f"model.network={_XCEPTION}", _SMALL],
    "`inception_v3`": ["model=inception_v3", _SMALL],
    "MobileNetV3 for `mobilenet`": ["model=timm", f"model.network={_MOBILENET}", _SMALL],
}
_VOTERS = "`cnn`", "`alexnet`, from random weights", "EfficientNet-B0 for `xception`"


@dataclass(frozen=True)
class _Task:
    keys: tuple[str, ...]
    val: Path


def measure(bench: Bench) -> Table:
    table = Table("Method", "Input", "Cracks: errors", "Five classes: accuracy", "Kappa", "Images a second")
    patches, roads = bench.data / "cracks", bench.data / "china"
    cracks = _Task((f"data.train={patches / 'train'}",), patches / "val")
    china = _Task((f"data.train={roads / 'train'}", f"data.classes=[{','.join(CLASSES)}]"), roads / "val")
    weights: dict[tuple[str, _Task], Path] = {}

    def add(method: str, keys: Callable[[_Task], list[str]]) -> None:
        for task in (cracks, china):
            weights[method, task] = _train(bench, task, keys(task), bench.scratch / f"run-{len(weights)}")
        on_cracks, on_china = (_scores(weights[method, task], task) for task in (cracks, china))
        table.add(
            method,
            load_model(weights[method, cracks]).metadata.image_size[0],
            on_cracks["errors"],
            f"{on_china['accuracy']:.3f}",
            f"{on_china['kappa']:.3f}",
            f"{_images_a_second(bench, weights[method, cracks], patches / 'train'):.0f}",
        )

    for method, keys in _NETWORKS.items():
        add(method, lambda _, keys=keys: [*keys, f"trainer.minutes={_MINUTES}"])
    add("`vote`", lambda task: ["model=vote", f"model.members={[str(weights[v, task]) for v in _VOTERS]}"])
    stack = "model=stack", f"model.members=[{_MOBILENET},inception_v3,{_XCEPTION}]"
    for learner in ("forest", "boosting", "bagging"):
        add(f"`stack`, {learner}", lambda _, learner=learner: [*stack, f"model.learner={learner}"])
    return table


def _train(bench: Bench, task: _Task, keys: list[str], out: Path) -> Path:
    """Train, and return a network's last.pt, as its best.pt was picked on the images that score it."""
    bench.run("-m", "roaddet", "train", *keys, *task.keys, f"data.val={task.val}", f"out={out}")
    return out / ("last.pt" if (out / "last.pt").exists() else "best.pt")


def _scores(weights: Path, task: _Task) -> dict[str, Any]:
    if weights.name == "best.pt":
        return json.loads(read_text(weights.with_name("metrics.json")))
    with silenced(True):
        return roaddet.evaluate(weights=weights, truth=task.val, out=weights.with_name("last")).metrics


def _images_a_second(bench: Bench, weights: Path, images: Path) -> float:
    keys = f"weights={weights}", f"source={images}", f"out={bench.scratch / 'out'}", "overwrite=true"
    (seconds,) = seconds_of(lambda: bench.run("-m", "roaddet", "predict", *keys), 1)
    return len(read_text(bench.scratch / "out/detections.jsonl").splitlines()) / seconds
