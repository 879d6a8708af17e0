"""Starting weights: COCO, ImageNet or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.metadata import ModelMetadata
from roaddet.models.classification.classifier import Classifier, head_parameters
from roaddet.models.detection.dense_detector import DenseDetector
from roaddet.models.downloads import fetch_state_dict
from roaddet.models.weights import is_ours, metadata_of, read_tensor_file

_ALTERNATIVES = {
    "coco": "model.pretrained=coco",
    "imagenet": "model.pretrained=imagenet",
    "file": "model.pretrained=FILE with a downloaded copy",
    "none": "model.pretrained=none for random weights",
}


def load_pretrained(detector: DenseDetector, source: str) -> None:
    """Load `coco`, `imagenet`, `none` or a path into `detector`, or raise. There is no falling back."""
    network = detector.network
    if source == "imagenet":
        with _fetching("the ImageNet weights", _others(detector, source)):
            network.load_imagenet_backbone()
    elif source == "coco":
        if network.coco_url is None:
            raise UserError(
                f"{detector.metadata.architecture} has no COCO weights. {_others(detector, source)}"
            )
        with _fetching(network.coco_url, _others(detector, source)):
            state = fetch_state_dict(network.coco_url)
        _load(detector, state, network.coco_url, _prediction_layers(detector))
    elif source != "none":
        _load_file(detector, Path(source))


def load_pretrained_classifier(model: Classifier, source: str, is_member: bool = False) -> None:
    """Load `imagenet`, `none` or a path."""
    in_head, name = set(head_parameters(model.network)), model.metadata.architecture
    head = tuple(each for each, parameter in model.network.named_parameters() if parameter in in_head)
    if source == "imagenet" and model.has_imagenet_weights:
        others = "other model.members=[...]" if is_member else f"another model, or {_ALTERNATIVES['file']}"
        advice = f"Use {others}, or {_ALTERNATIVES['none']}."
        with _fetching(f"the ImageNet weights of {name}", advice):
            state = model.imagenet_state()
        _load(model, state, f"The ImageNet file of {name}", head)
    elif source == "imagenet":
        raise UserError(f"{name} has no ImageNet weights. Pass model.pretrained=none.")
    elif source != "none":
        contents = read_tensor_file(Path(source))
        if is_ours(contents):
            earlier = _same_architecture(contents, Path(source), model.metadata)
            _load(model, _network_state(contents), source, head * (earlier.classes != model.metadata.classes))
        else:
            _load(model, model.renamed_state(contents.get("state_dict", contents), source), source, head)


def _load_file(detector: DenseDetector, path: Path) -> None:
    contents = read_tensor_file(path)
    if not is_ours(contents):
        _load(detector, contents.get("state_dict", contents), str(path), _prediction_layers(detector))
        return
    earlier, wanted = _same_architecture(contents, path, detector.metadata), detector.metadata
    state = _network_state(contents)
    shared = (
        [name for name in wanted.classes if name in earlier.classes]
        if earlier.anchors == wanted.anchors
        else []
    )
    if shared:
        state |= _class_layer_by_name(detector, state, earlier.classes)
    _load(detector, state, str(path), () if shared else _prediction_layers(detector))
    kept = (
        f"keeping the predictions of {', '.join(shared)}"
        if shared
        else "the prediction layers start afresh, as its classes or anchors differ"
    )
    height, width = earlier.image_size
    log(f"Starting from {path}, which was trained at {height} x {width}; {kept}")


def _class_layer_by_name(
    detector: DenseDetector, earlier_state: dict[str, Tensor], earlier_classes: tuple[str, ...]
) -> dict[str, Tensor]:
    """The detector's layer of logits, with the earlier model's rows for each class that both know."""
    network, classes = detector.network, detector.metadata.classes
    layer = {}
    for name in (f"{each}.{part}" for each in network.logit_layers for part in ("weight", "bias")):
        rows = network.get_parameter(name).detach().unflatten(0, (-1, len(classes))).clone()
        earlier_rows = earlier_state[name].unflatten(0, (-1, len(earlier_classes)))
        for label in set(classes).intersection(earlier_classes):
            rows[:, classes.index(label)] = earlier_rows[:, earlier_classes.index(label)]
        layer[name] = rows.flatten(0, 1)
    return layer


def _same_architecture(contents: dict[str, Any], path: Path, wanted: ModelMetadata) -> ModelMetadata:
    earlier = metadata_of(contents, path)
    if earlier.task != wanted.task:
        raise UserError(f"model.pretrained={path} is for {earlier.task}, and this run for {wanted.task}.")
    if earlier.architecture != wanted.architecture:
        key = "model" if earlier.task == "detection" else "model=timm model.network"
        raise UserError(
            f"{path} holds a {earlier.architecture}, not a {wanted.architecture}. "
            f"Pass {key}={earlier.architecture}."
        )
    return earlier


def _network_state(contents: dict[str, Any]) -> dict[str, Tensor]:
    return {name.removeprefix("network."): tensor for name, tensor in contents["state_dict"].items()}


def _prediction_layers(detector: DenseDetector) -> tuple[str, ...]:
    return detector.network.logit_layers + detector.network.offset_layers


def _load(
    model: DenseDetector | Classifier, state: dict[str, Tensor], origin: str, fresh: tuple[str, ...]
) -> None:
    """All but the tensors whose names start with one of `fresh`."""
    network = model.network
    tensors = network.state_dict()
    for name, own in tensors.items():
        if name.startswith(fresh):
            continue
        if name.endswith("num_batches_tracked") and name not in state:
            continue
        if getattr(state.get(name), "shape", None) != own.shape:
            raise UserError(
                f"{origin} does not hold a whole {model.metadata.architecture}: "
                f"{name} is missing or has another shape."
            )
        tensors[name] = state[name]
    network.load_state_dict(tensors)


@contextmanager
def _fetching(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each download client has exceptions of its own
        raise UserError(f"Cannot fetch {what}: {first_line(error):.120}.\n{advice}") from None


def _others(detector: DenseDetector, source: str) -> str:
    unusable = {source} if detector.network.coco_url else {source, "coco"}
    return "Use " + ", or ".join(text for name, text in _ALTERNATIVES.items() if name not in unusable) + "."
