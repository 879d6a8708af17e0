"""Networks that give a whole image one class: the papers' plain ones, AlexNet, and all of timm's."""

from contextlib import ExitStack
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import AlexNet_Weights, alexnet

from roaddet.core.errors import UserError, did_you_mean, first_line
from roaddet.core.metadata import ModelMetadata
from roaddet.models.contract import Loss, RawOutputs, Targets, Trainable
from roaddet.models.downloads import fetch_state_dict
from roaddet.models.layers.fast_layers import StochasticDepth, fast_equivalent, replace_modules
from roaddet.models.layers.norms import batch_norms

# The filters of each 3 x 3 convolution, which a pooling follows, and the units of the dense layer.
_PLAIN_CNNS = {"cnn": ((16, 32, 64), 128), "cnn_large": ((32, 64, 128, 256), 704)}
_LUMA_WEIGHTS = 0.299, 0.587, 0.114
_ROUNDING_OFFSET = 0.4995  # compares a grey level with a threshold as if it had been rounded


class Classifier(Trainable):
    """An image classifier. Its `network` has timm's `forward_features` and `forward_head`."""

    output_names = ("probabilities",)
    class_weights: Tensor
    grey_weights: Tensor

    def __init__(self, metadata: ModelMetadata, drop_path: float = 0.0, label_smoothing: float = 0.0) -> None:
        super().__init__(metadata)
        self.network: Any = _build_network(metadata, drop_path)
        self.label_smoothing = label_smoothing
        self.register_buffer("class_weights", torch.ones(len(metadata.classes)), persistent=False)
        self.register_buffer("grey_weights", torch.tensor(_LUMA_WEIGHTS), persistent=False)
        replace_modules(self.network, fast_equivalent)

    @property
    def backbone(self) -> nn.Module:
        head = set(head_parameters(self.network))
        return nn.ParameterList(each for each in self.network.parameters() if each not in head)

    def stem(self) -> list[nn.Module]:
        network = self.network
        has_stem = all(hasattr(network, name) for name in ("conv_stem", "bn1", "blocks"))
        return [network.conv_stem, network.bn1, network.blocks[0]] if has_stem else []

    def blocks(self) -> list[nn.Module]:
        stages = (child for child in self.network.children() if isinstance(child, nn.Sequential))
        return [block for stage in stages for block in stage if list(block.children())]

    def features(self, images: Tensor) -> Tensor:
        """Return the last feature maps."""
        if thresholds := self.metadata.segmentation:
            grey = (images.float() * self.grey_weights).sum(-1, keepdim=True)
            passed = torch.cat([grey > threshold + _ROUNDING_OFFSET for threshold in thresholds], -1)
            images = (255 * passed.float().mean(-1, keepdim=True)).expand(-1, -1, -1, 3)
        return self.network.forward_features(self.normalise(images))

    def forward(self, images: Tensor) -> RawOutputs:
        return (self.network.forward_head(self.features(images)),)

    def loss(self, outputs: RawOutputs, targets: Targets) -> Loss:
        losses = functional.cross_entropy(
            outputs[0].float(), targets.labels, reduction="none", label_smoothing=self.label_smoothing
        )
        weights = self.class_weights[targets.labels]
        return Loss({"class": (losses * weights).sum()}, torch.ones_like(weights).sum())

    def decode(self, outputs: RawOutputs) -> RawOutputs:
        return (outputs[0].float().softmax(dim=1),)

    @property
    def has_imagenet_weights(self) -> bool:
        return self.metadata.architecture not in _PLAIN_CNNS

    def imagenet_state(self) -> dict[str, Tensor]:
        name = self.metadata.architecture
        if name == "alexnet":
            return fetch_state_dict(AlexNet_Weights.IMAGENET1K_V1.url)
        return timm.create_model(name, pretrained=True, **_size_options(self.metadata)).state_dict()

    def renamed_state(self, state: dict[str, Tensor], path: str) -> dict[str, Tensor]:
        """Return a downloaded file's tensors under our names. timm knows those of other libraries."""
        name = self.metadata.architecture
        if not timm.is_model(name) or state.keys() >= self.network.state_dict().keys():
            return state
        try:
            overlay = {"file": path}
            return timm.create_model(name, True, None, overlay, **_size_options(self.metadata)).state_dict()
        except (RuntimeError, KeyError):
            return state  # loading it says what it lacks

    def has_batch_norm(self) -> bool:
        return bool(batch_norms(self))

    def has_stochastic_depth(self) -> bool:
        """Whether a forward pass calls a `StochasticDepth`. timm also builds some that are never called."""
        called: list[nn.Module] = []
        with ExitStack() as hooks:
            for layer in self.modules():
                if isinstance(layer, StochasticDepth):
                    hooks.enter_context(layer.register_forward_pre_hook(lambda own, _: called.append(own)))
            self.check_input_size()
        return bool(called)

    def check_input_size(self) -> None:
        try:
            with torch.no_grad():
                self.eval()(torch.zeros(1, *self.metadata.image_size, 3))
        except (RuntimeError, AssertionError) as error:
            height, width = self.metadata.image_size
            raise UserError(
                f"{self.metadata.architecture} does not take {height} x {width} pixels: "
                f"{first_line(error):.100}. Pass another model.image_size."
            ) from None


def head_parameters(network: Any) -> list[nn.Parameter]:
    """Return the parameters of the layer that gives the logits. A distilled network has two."""
    heads = network.get_classifier()
    return list(nn.ModuleList(heads if isinstance(heads, tuple) else [heads]).parameters())


def classifier_metadata(
    network: str, classes: tuple[str, ...], image_size: tuple[int, int], segmentation: tuple[int, ...]
) -> ModelMetadata:
    """Return a classifier's metadata, with the normalisation that its pretrained weights expect."""
    mean, std = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    if network not in (*_PLAIN_CNNS, "alexnet"):
        _require_in_timm(network)
        if config := timm.get_pretrained_cfg(network):
            mean, std = config.mean, config.std  # type: ignore[assignment]
    return ModelMetadata(
        task="classification",
        architecture=network,
        classes=classes,
        image_size=image_size,
        mean=mean,
        std=std,
        anchors=None,
        segmentation=segmentation,
    )


class _SequentialNetwork(nn.Module):
    def __init__(self, features: nn.Sequential, pool: nn.Module, classifier: nn.Sequential) -> None:
        super().__init__()
        self.features, self.pool, self.classifier = features, pool, classifier

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(images)

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        hidden = self.pool(features).flatten(1)
        for layer in list(self.classifier)[: -1 if pre_logits else None]:
            hidden = layer(hidden)
        return hidden

    def get_classifier(self) -> nn.Module:
        return self.classifier[-1]


def _build_network(metadata: ModelMetadata, drop_path: float) -> nn.Module:
    name, count, (height, width) = metadata.architecture, len(metadata.classes), metadata.image_size
    if name == "alexnet":
        stock = alexnet(num_classes=count)
        return _SequentialNetwork(stock.features, stock.avgpool, stock.classifier)
    if name in _PLAIN_CNNS:
        filters, units = _PLAIN_CNNS[name]
        layers: list[nn.Module] = []
        for inputs, outputs in zip((3, *filters), filters, strict=False):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        cells = (height >> len(filters)) * (width >> len(filters))
        dense = [nn.Linear(cells * filters[-1], units), nn.ReLU(), nn.Dropout(0.3), nn.Linear(units, count)]
        return _SequentialNetwork(nn.Sequential(*layers), nn.Identity(), nn.Sequential(*dense))
    _require_in_timm(name)
    options: dict[str, Any] = _size_options(metadata) | ({"drop_path_rate": drop_path} if drop_path else {})
    try:
        network: Any = timm.create_model(name, num_classes=count, **options)
    except TypeError:  # it has no stochastic depth, which only a preset or a sweep can have asked for
        network = timm.create_model(name, num_classes=count, **_size_options(metadata))
    for parameter in head_parameters(network):
        # timm scales this layer for a thousand classes; with two, it would start out certain.
        nn.init.normal_(parameter, std=0.01)
    return network


def _size_options(metadata: ModelMetadata) -> dict[str, Any]:
    """Return timm's option for the input size, which only transformers need."""
    config = timm.get_pretrained_cfg(metadata.architecture)
    return {"img_size": metadata.image_size} if config and config.fixed_input_size else {}


def _require_in_timm(name: str) -> None:
    # Names with a source, such as hf-hub:, would let a weights file send us to the network.
    if ":" in name or not timm.is_model(name):
        raise UserError(f"timm has no network called {name}.{did_you_mean(name, timm.list_models())}")
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError:
        tags = timm.list_pretrained(name.partition(".")[0] + ".*")
        raise UserError(f"timm has no weights called {name}.{did_you_mean(name, tags)}") from None
