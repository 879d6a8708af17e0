"""What the loop needs to know about the thing that it teaches."""

from collections.abc import Callable, Generator
from typing import Any, Protocol

from roaddet.metrics.scoring import Metrics
from roaddet.models.contract import Loss


class Task(Protocol):
    @property
    def steps_per_epoch(self) -> int: ...

    def batches(self, first_step: int) -> Generator[list[Any], None, None]:
        """Endlessly, the micro-batches of each step's batch. A step's data depends on its number alone."""

    def loss(self, model: Any, micro_batch: Any) -> Loss: ...

    def validate(self, model: Any, on_image: Callable[[], None]) -> Metrics:
        """Score the model, and store in it whatever was fitted on the validation set.

        Every rank calls `on_image` equally often, so that they can decide together in it.
        """

    def keep_as_best(self) -> None:
        """The latest validation is the best so far."""

    def estimate_validation_seconds(self, model: Any) -> float: ...
