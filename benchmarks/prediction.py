"""From JPEG files to written detections: each contender's whole process, start-up included."""

from collections.abc import Callable, Iterator
from pathlib import Path

import roaddet
from benchmarks.harness import RATIOS, Bench, Table, in_fresh_process, metadata_for, seconds_of
from benchmarks.peers.stock_ultralytics import run_ultralytics
from roaddet.core.metadata import AnchorShapes

Contender = tuple[str, Callable[[], object]]


def measure(bench: Bench) -> Table:
    images = bench.data / "china/train/images"
    count = len(list(images.iterdir()))
    table = Table("Model", "System", "Seconds", "Images a second")
    groups = {"D0, 512 px": _d0(bench, images)}
    if bench.device == "cpu":
        groups["Nano, 384 px"] = _nano(bench, images)
    for model, contenders in groups.items():
        for system, work in contenders:
            (seconds,) = seconds_of(work, 1)
            table.add(model, system, f"{seconds:.1f}", f"{count / seconds:.3g}")
    return table


def _d0(bench: Bench, images: Path) -> Iterator[Contender]:
    for flags in ["defaults"] * (bench.device == "cpu") + ["bf16 and channels-last"]:
        arguments = (
            "benchmarks.peers.effdet_predict",
            flags,
            bench.device,
            images,
            bench.scratch / "effdet.jsonl",
        )
        yield f"effdet, {flags}", lambda arguments=arguments: bench.run("-m", *arguments)
    yield from _roaddet(bench, "d0", images)


def _nano(bench: Bench, images: Path) -> Iterator[Contender]:
    for name in ("yolo11n", "yolo26n"):
        run_ultralytics(bench, bench.scratch, "ultralytics_predict.py", "prepare", name, 384)
        for system, weights in ((name, f"{name}.pt"), (f"{name}, OpenVINO", f"{name}_openvino_model")):
            arguments = "ultralytics_predict.py", "predict", weights, 384, images, "out.jsonl"
            yield f"Ultralytics {system}", lambda a=arguments: run_ultralytics(bench, bench.scratch, *a)
    yield from _roaddet(bench, "roadnet_n", images)


def _roaddet(bench: Bench, model: str, images: Path) -> Iterator[Contender]:
    weights = bench.scratch / f"{model}.pt"
    in_fresh_process(save_random_weights, model, weights)

    def predict(file: Path, *options: str) -> Callable[[], None]:
        keys = f"weights={file}", f"source={images}", f"out={bench.scratch / 'out'}", "overwrite=true"
        return lambda: bench.run("-m", "roaddet", "predict", *keys, *options)

    yield f"roaddet `{model}`", predict(weights)
    if bench.device == "cpu":
        yield "roaddet, with those weights again", predict(weights)
    yield "roaddet, again with `half=true`", predict(weights, "half=true")
    if bench.device == "cpu":
        yield "roaddet, exported to int8 OpenVINO", predict(in_fresh_process(_export_int8, weights, images))


def save_random_weights(model: str, path: Path) -> None:
    from roaddet.models.factory import build_detector
    from roaddet.models.weights import save_weights

    metadata = metadata_for(model)
    if metadata.anchors:
        metadata = metadata.model_copy(update={"anchors": AnchorShapes(ratios=RATIOS, scale=3)})
    save_weights(path, build_detector(metadata))


def _export_int8(weights: Path, images: Path) -> Path:
    out = weights.with_suffix("")
    return roaddet.export(weights=weights, format="openvino", int8=True, source=images, out=out).weights
