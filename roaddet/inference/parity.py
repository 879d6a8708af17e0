"""Whether a converted model still gives its source's results."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.inference.images import ImageSource
from roaddet.inference.runtimes.base import Outputs, Runtime

SCORE_TOLERANCE = 0.001
BOX_TOLERANCE_PIXELS = 0.25  # of the model's input

_BATCH_SIZE = 3  # the graph was traced with one image, so it is tried with several


@dataclass(frozen=True)
class Gaps:
    score: float
    box_pixels: float


class Parity(ABC):
    """Compares the outputs of two runtimes. Each task has its own."""

    good_drift: float  # at which the int8 search may stop
    worst_drift = 0.05  # beyond which an int8 export is refused

    @abstractmethod
    def model_input(self, image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
        """Return the pixels that the predictor would give the model."""

    @abstractmethod
    def gaps(self, expected: Outputs, actual: Outputs) -> tuple[float, float]:
        """Return the largest gap in a score and in a box, between the outputs for one image."""

    @abstractmethod
    def int8_drift(self, source: Runtime, converted: Runtime, inputs: list[np.ndarray]) -> float:
        """Return the share of the results that differs, from 0 to 1."""

    def can_show_drift(self, source: Runtime, inputs: Iterable[np.ndarray]) -> bool:
        """Tell whether `int8_drift` has anything to compare."""
        return True

    def describe(self, gaps: Gaps) -> str:
        return f"scores differ from torch's by {gaps.score:.1g}"

    def check_float(
        self, source: Runtime, converted: Runtime, inputs: Iterable[np.ndarray] = (), synthetic_count: int = 2
    ) -> Gaps:
        """Return the largest gaps on a blank image, synthetic roads and `inputs`. Large ones are an error."""
        pairs = paired_outputs(source, converted, [*self._probes(source.metadata, synthetic_count), *inputs])
        gaps = Gaps(*np.max([self.gaps(*pair) for pair in pairs], axis=0).tolist())
        if not (gaps.score <= SCORE_TOLERANCE and gaps.box_pixels <= BOX_TOLERANCE_PIXELS):
            raise UserError(
                f"The converted model differs from its source by {gaps.score:.2g} in a score and "
                f"{gaps.box_pixels:.2g} pixels in a box, beyond {SCORE_TOLERANCE} and {BOX_TOLERANCE_PIXELS}."
            )
        return gaps

    def _probes(self, metadata: ModelMetadata, synthetic_count: int) -> Iterator[np.ndarray]:
        from roaddet.data.synthetic.scene import draw_scene

        yield np.zeros((*metadata.image_size, 3), np.uint8)
        for seed in range(synthetic_count):
            yield self.model_input(draw_scene(np.random.default_rng(seed))[0], metadata)


def paired_outputs(
    source: Runtime, converted: Runtime, inputs: list[np.ndarray]
) -> Iterator[tuple[Outputs, Outputs]]:
    """Yield the outputs of both runtimes for each input."""
    for start in range(0, len(inputs), _BATCH_SIZE):
        batch = np.stack(inputs[start : start + _BATCH_SIZE])
        for image, actual in zip(batch, zip(*converted(batch), strict=True), strict=True):
            yield tuple(output[0] for output in source(image[None])), actual
