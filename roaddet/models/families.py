"""The table of model families: what builds each, which `model.` keys it takes, and what it can do.

Settings are checked against it before torch loads, so a row names its class instead of importing it.
"""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from roaddet.core.errors import UserError

if TYPE_CHECKING:  # `--help` reads this table, and must not wait for pydantic
    from roaddet.core.metadata import ModelMetadata, TaskName

COMMON_KEYS = ("name", "task", "image_size", "square_side")
NETWORK_KEYS = ("pretrained", "lr_factor", "freeze_stem", "freeze_norms", "drop_path")
_ANCHOR_KEYS = ("anchors", "loss")


@dataclass(frozen=True)
class Family:
    names: tuple[str, ...]  # each has a conf/model/NAME.yaml
    class_path: str  # of a trained detector's `DenseNetwork`, or else of a `Model`
    keys: tuple[str, ...] = NETWORK_KEYS  # those under `model.` that it takes, beside `COMMON_KEYS`
    task: TaskName = "detection"
    has_coco_weights: bool = False
    side_step: int = 128  # a detector's input sides are multiples of its coarsest stride
    long_run_drop_path: float = 0.0
    baseline_path: str = ""  # of the `Baseline` that fits it, if the training loop does not
    combines_members: bool = False  # which are whole models, each trained and run by itself

    @property
    def is_fitted(self) -> bool:
        """Whether it is fitted in one go, and so has no training loop, gradient or ONNX graph."""
        return bool(self.baseline_path)

    @property
    def has_anchors(self) -> bool:
        """Whether it has anchors to fit to the training boxes."""
        return "anchors" in self.keys

    def model_class(self) -> Any:
        return resolve_name(self.class_path)


# Its architectures are timm's names and a few plain CNNs, so it takes every classifier that no row names.
CLASSIFIER = Family(
    ("classifier",),
    "roaddet.models.classification.classifier:Classifier",
    (*NETWORK_KEYS, "network", "label_smoothing", "segmentation"),
    "classification",
    long_run_drop_path=0.2,
)
FAMILIES = [
    Family(
        ("roadnet_n", "roadnet_s", "roadnet_m", "roadnet_l"),
        "roaddet.models.detection.roadnet:RoadNet",
        side_step=32,
        long_run_drop_path=0.2,
    ),
    Family(
        tuple(f"d{size}" for size in range(8)),
        "roaddet.models.detection.efficientdet:EfficientDetNetwork",
        NETWORK_KEYS + _ANCHOR_KEYS,
        has_coco_weights=True,
        long_run_drop_path=0.2,
    ),
    Family(
        ("retinanet_resnet50",),
        "roaddet.models.detection.retinanet:RetinaNetResNet50",
        NETWORK_KEYS + _ANCHOR_KEYS,
        has_coco_weights=True,
    ),
    Family(
        ("retinanet_vgg19",),
        "roaddet.models.detection.retinanet:RetinaNetVgg19",
        ("pretrained", "lr_factor", "freeze_stem", *_ANCHOR_KEYS),  # VGG has no residual branch or batch norm
    ),
    Family(("ssd_mobilenet",), "roaddet.models.detection.ssd:Ssd"),
    Family(
        ("lbp_cascade",),
        "roaddet.models.detection.cascade:Cascade",
        ("stages",),
        baseline_path="roaddet.baselines.lbp_cascade:CascadeBaseline",
    ),
    CLASSIFIER,
    Family(
        ("stack",),
        "roaddet.models.classification.ensembles:Stack",
        ("pretrained", "segmentation", "members", "learner", "trees", "folds"),
        "classification",
        baseline_path="roaddet.baselines.stack:StackBaseline",
    ),
    Family(
        ("vote",),
        "roaddet.models.classification.ensembles:Vote",
        ("pretrained", "segmentation", "members", "combine"),
        "classification",
        baseline_path="roaddet.baselines.vote:VoteBaseline",
        combines_members=True,
    ),
]


def find_family(name: str, task: TaskName) -> Family:
    """Return the family of a `model.name`, or of the architecture in a weights file."""
    for family in FAMILIES:
        if family.task == task and name in family.names:
            return family
    if task == CLASSIFIER.task:
        return CLASSIFIER
    raise UserError(f"This version of roaddet has no model called {name!r}. Upgrade roaddet.")


def family_of(metadata: ModelMetadata) -> Family:
    return find_family(metadata.architecture, metadata.task)
