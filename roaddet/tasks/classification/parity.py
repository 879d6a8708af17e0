"""Whether a converted classifier still gives its source's probabilities."""

import numpy as np

from roaddet.core.metadata import ModelMetadata
from roaddet.inference.class_predictor import classifier_input
from roaddet.inference.images import ImageSource
from roaddet.inference.parity import Parity, paired_outputs
from roaddet.inference.runtimes.base import Outputs, Runtime


class ClassificationParity(Parity):
    good_drift = 0.01

    def model_input(self, image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
        return classifier_input(image, metadata)

    def gaps(self, expected: Outputs, actual: Outputs) -> tuple[float, float]:
        return float(abs(expected[0] - actual[0]).max()), 0.0

    def int8_drift(self, source: Runtime, converted: Runtime, inputs: list[np.ndarray]) -> float:
        """Return the share of the probability that moves to another class."""
        pairs = paired_outputs(source, converted, inputs)
        return float(np.mean([abs(expected - actual).sum() / 2 for (expected,), (actual,) in pairs]))
