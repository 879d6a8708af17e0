"""What a weights file says about itself."""

from typing import Annotated, Literal

from pydantic import Field

from roaddet.core.schema import ImageSize, Positive, Schema

MAX_ANCHOR_RATIOS = 32
UNFITTED_THRESHOLD = 0.5

AnchorRatios = Annotated[
    tuple[tuple[Positive, Positive], ...], Field(min_length=1, max_length=MAX_ANCHOR_RATIOS)
]


class AnchorShapes(Schema):
    """An anchor's sides are `scale` x stride x (1, 2^1/3 or 2^2/3) x a (width, height) pair of `ratios`."""

    ratios: AnchorRatios
    scale: Positive


class ModelMetadata(Schema):
    """Everything but the tensors that is needed to rebuild and use a model."""

    task: Literal["detection"] = "detection"
    architecture: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_size: ImageSize  # height, width
    mean: tuple[float, float, float]  # of RGB values from 0 to 1
    std: tuple[Positive, Positive, Positive]
    anchors: AnchorShapes | None  # None for an anchor-free model
    thresholds: dict[str, float] = Field(default_factory=dict)

    @property
    def padding_colour(self) -> tuple[int, ...]:
        """The mean as 8-bit RGB, which normalises to zero."""
        return tuple(round(255 * channel) for channel in self.mean)
