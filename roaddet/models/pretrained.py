"""Starting weights: COCO, ImageNet or a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import constants as hub
from torch import Tensor

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.metadata import ModelMetadata
from roaddet.models.classification.classifier import Classifier, head_parameters
from roaddet.models.detection.dense_detector import DenseDetector
from roaddet.models.downloads import fetch_state_dict
from roaddet.models.families import family_of
from roaddet.models.tensor_files import read_tensor_file
from roaddet.models.weights import is_ours, metadata_of

# The hub's HTTP client overflows on a timeout of 25 days or more, which is set to mean none.
_LONGEST_TIMEOUT = 24 * 60 * 60
_ALTERNATIVES = {
    "coco": "model.pretrained=coco",
    "imagenet": "model.pretrained=imagenet",
    "file": "model.pretrained=FILE with a downloaded copy",
    "none": "model.pretrained=none for random weights",
}


def load_pretrained(detector: DenseDetector, source: str) -> None:
    """Load `coco`, `imagenet`, `none` or a path into `detector`, or raise. There is no falling back."""
    network = detector.network
    unusable = {source} if network.coco_url else {source, "coco"}
    advice = f"Use {', or '.join(text for name, text in _ALTERNATIVES.items() if name not in unusable)}."
    if source == "imagenet":
        with _fetching("the ImageNet weights", advice):
            network.load_imagenet_backbone()
    elif source == "coco":
        if network.coco_url is None:
            raise UserError(f"{detector.metadata.architecture} has no COCO weights. {advice}")
        with _fetching(network.coco_url, advice):
            state = fetch_state_dict(network.coco_url)
        _load(detector, state, network.coco_url, _prediction_layers(detector))
    elif source != "none":
        _load_file(detector, Path(source))


def load_pretrained_classifier(model: Classifier, source: str, is_member: bool = False) -> None:
    """Load `imagenet`, `none` or a path into a classifier, which may be a member of an ensemble."""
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
        state, earlier = _read_file(Path(source), model.metadata)
        if earlier is None:
            state = model.renamed_state(state, source)
        _load(model, state, source, () if earlier and earlier.classes == model.metadata.classes else head)


def shared_classes(earlier: ModelMetadata, classes: Sequence[str]) -> list[str]:
    """Return those of `classes` that the earlier model knows too."""
    return [name for name in classes if name in earlier.classes]


def _load_file(detector: DenseDetector, path: Path) -> None:
    wanted = detector.metadata
    state, earlier = _read_file(path, wanted)
    if earlier and earlier.anchors == wanted.anchors and (shared := shared_classes(earlier, wanted.classes)):
        _load(detector, state | _logit_layers_by_class(detector, state, earlier), str(path), ())
        kept = f"keeping the predictions of {', '.join(shared)}"
    else:
        _load(detector, state, str(path), _prediction_layers(detector))
        kept = "the prediction layers start afresh, as its classes or anchors differ"
    if earlier:
        height, width = earlier.image_size
        log(f"Starting from {path}, which was trained at {height} x {width}; {kept}")


def _logit_layers_by_class(
    detector: DenseDetector, earlier_state: dict[str, Tensor], earlier: ModelMetadata
) -> dict[str, Tensor]:
    """Return the detector's logit layers, with the earlier model's rows for each class that both know."""
    network, classes = detector.network, detector.metadata.classes
    layer = {}
    for name in (f"{each}.{part}" for each in network.logit_layers for part in ("weight", "bias")):
        rows = network.get_parameter(name).detach().unflatten(0, (-1, len(classes))).clone()
        earlier_rows = earlier_state[name].unflatten(0, (-1, len(earlier.classes)))
        for label in shared_classes(earlier, classes):
            rows[:, classes.index(label)] = earlier_rows[:, earlier.classes.index(label)]
        layer[name] = rows.flatten(0, 1)
    return layer


def _read_file(path: Path, wanted: ModelMetadata) -> tuple[dict[str, Tensor], ModelMetadata | None]:
    """Return a file's network tensors, and its metadata if roaddet wrote it. Refuses other architectures."""
    contents = read_tensor_file(path)
    if not is_ours(contents):
        return contents.get("state_dict", contents), None
    earlier = metadata_of(contents, path)
    if earlier.task != wanted.task:
        raise UserError(f"model.pretrained={path} is for {earlier.task}, and this run for {wanted.task}.")
    if earlier.architecture != wanted.architecture:
        key = "model=timm model.network" if "network" in family_of(earlier).keys else "model"
        raise UserError(
            f"{path} holds a {earlier.architecture}, not a {wanted.architecture}. "
            f"Pass {key}={earlier.architecture}."
        )
    return {name.removeprefix("network."): tensor for name, tensor in contents["state_dict"].items()}, earlier


def _prediction_layers(detector: DenseDetector) -> tuple[str, ...]:
    return detector.network.logit_layers + detector.network.offset_layers


def _load(
    model: DenseDetector | Classifier, state: dict[str, Tensor], origin: str, fresh: tuple[str, ...]
) -> None:
    """Load all but the tensors whose names start with one of `fresh`."""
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
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT)
    try:
        yield
    except Exception as error:  # each download client has exceptions of its own
        raise UserError(f"Cannot fetch {what}: {first_line(error):.120}.\n{advice}") from None
