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
    table = Table("Model", "System", "Seconds", "Images a second")
    groups = [("D0, 512 px", images, _d0)]
    if bench.device == "cpu":
        groups.append(("Nano, 384 px", images, _nano))
    else:  # on which start-up takes longer than 1,200 images do
        groups.append(("D0, ten times the images", _repeated(images, 10, bench.scratch / "images"), _d0))
    for model, folder, contenders in groups:
        count = len(list(folder.iterdir()))
        for system, work in contenders(bench, folder):
            (seconds,) = seconds_of(work, 1)
            table.add(model, system, f"{seconds:.1f}", f"{count / seconds:,.1f}")
    return table


def _repeated(images: Path, times: int, folder: Path) -> Path:
    folder.mkdir()
    for number, image in enumerate(sorted(images.iterdir()) * times):
        (folder / f"{number}{image.suffix}").symlink_to(image)
    return folder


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
    if not weights.exists():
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
