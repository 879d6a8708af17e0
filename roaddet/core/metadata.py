"""What a weights file says about itself."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from roaddet.core.errors import UserError
from roaddet.core.schema import Count, ImageSize, Positive, Rising, Schema, Share, explain
from roaddet.core.task_table import task_spec

# Of weights and exported graphs. Each version only adds fields, so all earlier ones open as they are.
FORMAT_VERSION = 3
MAX_GRAPH_BYTES = 2**31 - 1  # protobuf's own limit
MAX_ANCHOR_RATIOS = 32
MAX_VIEWPOINTS = 64
PROFILE_ROWS = 32
UNFITTED_THRESHOLD = 0.5

AnchorRatios = Annotated[
    tuple[tuple[Positive, Positive], ...], Field(min_length=1, max_length=MAX_ANCHOR_RATIOS)
]


TaskName = Annotated[str, AfterValidator(lambda name: task_spec(name).name)]
TreeLearner = Literal["forest", "bagging", "boosting"]
Combine = Literal["majority", "min", "max", "average", "stacker"]
GreyLevels = Annotated[tuple[Annotated[int, Field(ge=0, le=254)], ...], Field(max_length=32)]


class AnchorShapes(Schema):
    """An anchor's sides are `scale` x stride x (1, 2^1/3 or 2^2/3) x a (width, height) pair of `ratios`."""

    ratios: AnchorRatios
    scale: Positive


class Viewpoint(Schema):
    """A camera as it was mounted for some of the training images. `core/framing.py` recognises it."""

    profile: Annotated[
        tuple[float, ...], Field(min_length=3 * (PROFILE_ROWS - 1), max_length=3 * (PROFILE_ROWS - 1))
    ]
    road_rows: Annotated[tuple[Share, Share], Rising]  # top and bottom of its damage, as shares of the height


class ModelMetadata(Schema):
    """Everything but the tensors that is needed to rebuild and use a model."""

    task: TaskName = "detection"
    architecture: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_size: ImageSize  # height, width
    mean: tuple[float, float, float]  # of RGB values from 0 to 1
    std: tuple[Positive, Positive, Positive]
    anchors: AnchorShapes | None  # None for an anchor-free model
    thresholds: dict[str, float] = Field(default_factory=dict)
    training_scale: Positive | None = None  # the median factor from a training image to the input
    viewpoints: Annotated[tuple[Viewpoint, ...], Field(max_length=MAX_VIEWPOINTS)] = ()
    square_side: Count | None = None  # of the square within whose pixels `image_size` was fitted
    box_voting: bool = False
    segmentation: GreyLevels = ()  # thresholds that reduce a classifier's input to flat greys
    members: tuple["ModelMetadata", ...] = ()  # of a stack or a vote
    rule: TreeLearner | Combine | None = None  # by which they decide
    stacker: tuple[tuple[float, ...], ...] = ()  # for each class of a vote, weights and a bias
    stages: tuple[Annotated[int, Field(ge=0, le=100)], ...] = ()  # for each class of a cascade

    @property
    def pixels(self) -> int:
        return self.image_size[0] * self.image_size[1]

    @property
    def all_thresholds(self) -> dict[str, float]:
        detected = self.classes if task_spec(self.task).finds_boxes else ()
        return {name: self.thresholds.get(name, UNFITTED_THRESHOLD) for name in detected}

    @property
    def padding_colour(self) -> tuple[int, ...]:
        """The mean as 8-bit RGB, which normalises to zero."""
        return tuple(round(255 * channel) for channel in self.mean)


def stored_metadata(fields: Any, version: object, path: Path) -> ModelMetadata:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format version {version}, and this roaddet reads up to version {FORMAT_VERSION}. "
            "Upgrade roaddet."
        )
    try:
        return ModelMetadata.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {explain(error, fields)}.") from None
