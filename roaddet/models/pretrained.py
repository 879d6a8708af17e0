"""Starting weights: COCO, ImageNet or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from roaddet.core.console import say
from roaddet.core.errors import UserError, first_line
from roaddet.models.dense_detector import DenseDetector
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
        with _fetching(detector, source, "the ImageNet weights"):
            network.load_imagenet_backbone()
    elif source == "coco":
        if network.coco_url is None:
            raise UserError(
                f"{detector.metadata.architecture} has no COCO weights. {_others(detector, source)}"
            )
        with _fetching(detector, source, network.coco_url):
            state = fetch_state_dict(network.coco_url)
        _load(detector, state, network.coco_url, keep_predictions=False)
    elif source != "none":
        _load_file(detector, Path(source))


def _load_file(detector: DenseDetector, path: Path) -> None:
    contents = read_tensor_file(path)
    if not is_ours(contents):
        _load(detector, contents.get("state_dict", contents), str(path), keep_predictions=False)
        return
    earlier, wanted = metadata_of(contents, path), detector.metadata
    if earlier.architecture != wanted.architecture:
        raise UserError(
            f"{path} holds a {earlier.architecture}, not a {wanted.architecture}. "
            f"Pass model={earlier.architecture}."
        )
    state = {name.removeprefix("network."): tensor for name, tensor in contents["state_dict"].items()}
    shared = (
        [name for name in wanted.classes if name in earlier.classes]
        if earlier.anchors == wanted.anchors
        else []
    )
    if shared:
        state |= _class_layer_by_name(detector, state, earlier.classes)
    _load(detector, state, str(path), keep_predictions=bool(shared))
    kept = (
        f"the predictions of {', '.join(shared)}"
        if shared
        else "no predictions, as its classes or anchors differ"
    )
    height, width = earlier.image_size
    say(f"Starting from {path}, which was trained at {height} x {width}; keeping {kept}")


def _class_layer_by_name(
    detector: DenseDetector, earlier_state: dict[str, Tensor], earlier_classes: tuple[str, ...]
) -> dict[str, Tensor]:
    """The detector's layer of logits, with the earlier model's rows for each class that both know."""
    network, classes = detector.network, detector.metadata.classes
    layer = {}
    for part in ("weight", "bias"):
        name = f"{network.prediction_layers[0]}.{part}"
        rows = network.get_parameter(name).detach().unflatten(0, (-1, len(classes))).clone()
        earlier_rows = earlier_state[name].unflatten(0, (-1, len(earlier_classes)))
        for label in set(classes).intersection(earlier_classes):
            rows[:, classes.index(label)] = earlier_rows[:, earlier_classes.index(label)]
        layer[name] = rows.flatten(0, 1)
    return layer


def _load(detector: DenseDetector, state: dict[str, Tensor], origin: str, keep_predictions: bool) -> None:
    network = detector.network
    tensors = network.state_dict()
    for name, own in tensors.items():
        if name.startswith(network.prediction_layers) and not keep_predictions:
            continue
        if name.endswith("num_batches_tracked") and name not in state:
            continue
        if getattr(state.get(name), "shape", None) != own.shape:
            raise UserError(
                f"{origin} does not hold a whole {detector.metadata.architecture}: "
                f"{name} is missing or has another shape."
            )
        tensors[name] = state[name]
    network.load_state_dict(tensors)


@contextmanager
def _fetching(detector: DenseDetector, source: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each download client has exceptions of its own
        raise UserError(
            f"Cannot fetch {what}: {first_line(error):.120}.\n{_others(detector, source)}"
        ) from None


def _others(detector: DenseDetector, source: str) -> str:
    unusable = {source} if detector.network.coco_url else {source, "coco"}
    return "Use " + ", or ".join(text for name, text in _ALTERNATIVES.items() if name not in unusable) + "."
