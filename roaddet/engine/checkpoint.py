"""The checkpoint, last.pt: the EMA weights, and everything else that a run needs to go on exactly."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.engine.train_step import TrainStep
from roaddet.models.tensor_files import read_tensor_file
from roaddet.models.weights import metadata_of, save_weights


@dataclass
class RunState:
    image_count: int
    batch_size: int
    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    lr: float = 0.0
    finished: bool = False
    best_metrics: dict[str, Any] | None = None
    best_epoch: float = 0.0
    improved_at_step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    loss_sums: dict[str, float] = field(default_factory=dict)  # since the last row of `history`
    loss_count: int = 0


@dataclass(frozen=True)
class Checkpoint:
    metadata: ModelMetadata
    ema: dict[str, Tensor]
    train_step: dict[str, Any]
    state: RunState


def save_checkpoint(path: Path, train_step: TrainStep, state: RunState) -> None:
    save_weights(path, train_step.ema, {"learner": train_step.state_dict(), "state": asdict(state)})


def read_checkpoint(path: Path) -> Checkpoint:
    contents = read_tensor_file(path)
    metadata = metadata_of(contents, path)
    if "training" not in contents:
        raise UserError(f"{path} holds weights alone, so the run cannot go on from it.")
    training = contents["training"]
    return Checkpoint(metadata, contents["state_dict"], training["learner"], RunState(**training["state"]))
