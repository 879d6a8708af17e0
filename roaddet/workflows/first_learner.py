"""The model of a run, on its device and set up to train as fast as its memory allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.metadata import ModelMetadata
from roaddet.data.balance import inverse_frequencies
from roaddet.models.classifier import Classifier
from roaddet.models.contract import Trainable
from roaddet.models.factory import build_detector
from roaddet.models.norms import freeze_norms, trains_on_one_image
from roaddet.models.pretrained import load_pretrained, load_pretrained_classifier
from roaddet.models.recomputation import recompute_in_backward
from roaddet.models.sync_norm import synchronise_norms
from roaddet.training import memory
from roaddet.training.compilation import compile_segments, compiler_problem
from roaddet.training.cuda_graphs import replay_as_graphs
from roaddet.training.learner import Learner
from roaddet.training.optimizers import build_optimizer
from roaddet.training.team import Team
from roaddet.workflows.train_settings import TrainSettings

# With fewer images, a GPU's own batch-norm statistics are too noisy.
_FEWEST_IMAGES_UNSYNCHRONISED = 8
# An H100 trains D0 and D7 alike through about so many bytes of activations a second.
_BYTES_A_SECOND = 1.5e11
_MINUTES_TO_REPAY = 30


@dataclass(frozen=True)
class Execution:
    """How a step runs. Beyond rounding and what batch norm sees at once, it changes no result."""

    pieces: int
    checkpointing: bool
    compiled: bool
    graphs: bool
    autotuned: bool = False
    sync_bn: bool = False

    @property
    def starts_slowly(self) -> bool:
        return self.compiled or self.autotuned

    def __str__(self) -> str:
        means = {
            "synchronised batch norm": self.sync_bn,
            "gradient checkpointing": self.checkpointing,
            "torch.compile": self.compiled,
            "CUDA graphs": self.graphs,
            "cuDNN autotuning": self.autotuned,
        }
        used = " and ".join(name for name, is_used in means.items() if is_used)
        return (f" in {self.pieces} pieces" if self.pieces > 1 else "") + (f" with {used}" if used else "")


def first_model(
    settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], team: Team, pretrained: bool
) -> Trainable:
    torch.manual_seed(settings.seed)
    source = settings.model.pretrained if pretrained and team.leads else "none"
    model: Trainable
    if metadata.task == "classification":
        model = classifier = Classifier(metadata, settings.drop_path, settings.model.label_smoothing)
        classifier.check_input_size()
        load_pretrained_classifier(classifier, source)
        if settings.data.balance == "weights":
            classifier.class_weights = torch.from_numpy(inverse_frequencies(records)).float()
    else:
        model = detector = build_detector(metadata, settings.model.loss, settings.drop_path)
        load_pretrained(detector, source)
    model.place_on(team.device)
    team.adopt_leaders([*model.parameters(), *model.buffers()])
    if settings.freezes_stem:
        for layer in model.stem():
            layer.requires_grad_(False)
    return model


def plan_execution(
    settings: TrainSettings,
    model: Trainable,
    dtype: torch.dtype,
    batch_size: int,
    image_count: int,
    team: Team,
) -> Execution:
    trainer = settings.trainer
    if batch_size < team.size:
        raise UserError(f"A batch of {batch_size} cannot be shared by {team.size} processes. Use fewer.")
    image = torch.zeros(1, *model.metadata.image_size, 3, device=model.device)
    share = batch_size / team.size
    needs = memory.measure_activations(model, model.segments(), image, dtype)
    room = min(team.gather(memory.room_for_activations(model, team.device, team.on_this_device)))
    pieces, checkpointing = memory.fit_batch(
        math.ceil(share), needs, room, trainer.accumulate, trainer.gradient_checkpointing
    )
    # Synchronised norms need every rank to take as many pieces, so none can be empty.
    if pieces > batch_size // team.size and batch_size % team.size:
        say(
            f"Some ranks must take two images at once. For less memory, use a batch that {team.size} divides."
        )
    pieces = min(pieces, batch_size // team.size)
    smallest_piece = batch_size // (pieces * team.size)
    wants_sync = (
        smallest_piece < _FEWEST_IMAGES_UNSYNCHRONISED if trainer.sync_bn == "auto" else trainer.sync_bn
    )
    is_cuda = team.device.type == "cuda"
    sync_bn = wants_sync and is_cuda and team.is_distributed and not settings.model.freeze_norms
    has_own_statistics = not (settings.model.freeze_norms or sync_bn)
    # Where a detector's maps get that small, it has `SmallBatchNorm`.
    can_fail = model.metadata.task == "classification" and smallest_piece == 1 and has_own_statistics
    if can_fail and not trains_on_one_image(model, image):
        raise UserError(
            f"A batch norm of {model.metadata.architecture} would get a single value from a single image. "
            "Raise trainer.batch_size, lower trainer.accumulate, or pass model.freeze_norms=true."
        )

    has_equal_pieces = batch_size % (pieces * team.size) == 0
    repays = (
        is_cuda and _minutes_on_a_gpu(settings, needs.plain * image_count / team.size) > _MINUTES_TO_REPAY
    )
    wants_compile = repays if trainer.compile == "auto" else trainer.compile
    # Ranks that compile other shapes might exchange their statistics in another order.
    compiled = wants_compile and _can_compile(trainer.compile is True, has_equal_pieces or not sync_bn, team)
    # A graph keeps its activations for good, and validation needs room beside them.
    fits = not checkpointing and memory.leaves_room_to_validate(math.ceil(share / pieces), needs, room)
    # Synchronised norms talk to the other ranks in mid-pass, and a graph has one shape.
    graphs = trainer.cuda_graphs and is_cuda and not sync_bn and fits and (has_equal_pieces or pieces == 1)
    # Trying each convolution's kernels can take a minute, and has not been run together with graphs.
    autotunes = settings.is_long_run and not graphs if trainer.autotune == "auto" else trainer.autotune
    return Execution(pieces, checkpointing, compiled, graphs, autotunes and is_cuda, sync_bn)


def _minutes_on_a_gpu(settings: TrainSettings, bytes_an_epoch: float) -> float:
    """Roughly how long the run takes on a fast card."""
    epochs, minutes = settings.length
    return min(minutes or math.inf, (epochs or math.inf) * bytes_an_epoch / _BYTES_A_SECOND / 60)


def _can_compile(is_demanded: bool, has_one_shape: bool, team: Team) -> bool:
    problem = None if has_one_shape else "synchronised batch norm needs a batch that splits into equal pieces"
    problem = problem or next(filter(None, team.gather(compiler_problem(team.device))), None)
    if problem and is_demanded:
        raise UserError(f"trainer.compile=true, but torch.compile does not work here: {problem}.")
    if problem:
        say(f"Training without torch.compile, which would be faster: {problem}.")
    return not problem


def first_learner(
    settings: TrainSettings, model: Trainable, dtype: torch.dtype, execution: Execution, team: Team
) -> Learner:
    trainer = settings.trainer
    backbone_factor = 1.0 if settings.model.pretrained == "none" else settings.optim.backbone_lr_factor
    optimizer = build_optimizer(model, settings.optim, model.backbone, backbone_factor)
    learner = Learner(model, optimizer, trainer.ema_decay, trainer.clip_norm, team, dtype == torch.float16)
    # After the learner has made its copy for the average, which is only ever scored and saved.
    if execution.sync_bn:
        synchronise_norms(model, team.device_group, execution.compiled)
    for part in [model] if settings.model.freeze_norms else model.stem() * settings.freezes_stem:
        freeze_norms(part)
    if execution.compiled:
        compile_segments(model.segments())
    if execution.checkpointing:
        for segment in model.segments():
            recompute_in_backward(segment)
    if execution.graphs:
        replay_as_graphs(model, dtype)
    return learner
