"""From pixels to a class, for one classifier or several, in any runtime."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.labelled import Classification, Record
from roaddet.core.metadata import Combine, ModelMetadata
from roaddet.core.resizing import stretch
from roaddet.inference.images import ImageSource, load_image
from roaddet.inference.runtimes.base import Runtime
from roaddet.inference.streaming import Prediction, PreparedImage, Streaming, job_length, stream
from roaddet.inference.voting import combine

_Input = PreparedImage[np.ndarray]


def _stretched(image: ImageSource, sizes: Sequence[tuple[int, int]]) -> _Input:
    decoded = load_image(image, lambda w, h: max(max(size[0] / h, size[1] / w) for size in sizes))
    return PreparedImage([stretch(decoded.pixels, size) for size in sizes], decoded.width, decoded.height)


def classifier_input(image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
    """Return the image stretched to the model's input size."""
    return _stretched(image, [metadata.image_size]).inputs[0]


class ClassPredictor(Streaming[Classification]):
    """Trained classifiers, ready for images: files, PIL images, or (H, W, 3) uint8 RGB arrays."""

    def __init__(
        self,
        *runtimes: Runtime,
        classes: tuple[str, ...] = (),
        rule: Combine = "average",
        stacker: Any = (),
        mirrors: bool = False,
    ) -> None:
        """With `mirrors`, each model's prediction is its mean over the image and its mirror image."""
        self.runtimes, self.mirrors = runtimes, mirrors
        self.classes = classes or runtimes[0].metadata.classes
        self._rule, self._stacker = rule, stacker
        for other in (runtime.metadata.classes for runtime in runtimes):
            if set(other) != set(self.classes):
                raise UserError(
                    f"Classifiers that vote need the same classes, but one has {', '.join(self.classes)} "
                    f"and another {', '.join(other)}."
                )

    def predict(self, image: ImageSource) -> Classification:
        runtimes = [runtime.suited_to(1) for runtime in self.runtimes]
        return self._run(runtimes, [self._prepare(image)])[0].found

    def predict_records(
        self, patches: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[np.ndarray]:
        """Return each patch's probabilities."""
        rows = []
        for found in self.predict_many(patches):
            rows.append(found.probabilities)
            on_image()
        return rows

    def stream(
        self, images: Iterable[ImageSource], threshold: float | None = None, count: int | None = None
    ) -> Iterator[Prediction[Classification] | UserError]:
        if threshold is not None:
            raise UserError("threshold= applies to a detector's boxes, and these weights are a classifier's.")
        count = job_length(images) if count is None else count
        runtimes = [runtime.suited_to(count * (1 + self.mirrors)) for runtime in self.runtimes]
        batch_size = min(runtime.batch_size for runtime in runtimes)
        streams = min(runtime.streams for runtime in runtimes)
        return stream(images, self._prepare, partial(self._run, runtimes), batch_size, streams)

    def _prepare(self, image: ImageSource) -> _Input:
        return _stretched(image, [runtime.metadata.image_size for runtime in self.runtimes])

    def _run(self, runtimes: Sequence[Runtime], images: list[_Input]) -> list[Prediction[Classification]]:
        member_probabilities = []
        for member, runtime in enumerate(runtimes):
            batch = np.stack([image.inputs[member] for image in images])
            views = [batch, batch[:, :, ::-1].copy()] if self.mirrors else [batch]
            order = [runtime.metadata.classes.index(name) for name in self.classes]
            per_view = np.stack([runtime(view)[0][:, order] for view in views])
            member_probabilities.append(per_view.mean(0, np.float64))
        # Rounded as files store them, so that scoring a file equals scoring the weights.
        rows = combine(np.stack(member_probabilities), self._rule, self._stacker).round(6)
        return [
            Prediction(Classification(self.classes, row), image.width, image.height)
            for image, row in zip(images, rows, strict=True)
        ]
