"""The training loop."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from roaddet.config.trainer import TrainerSettings
from roaddet.core.console import log, shell_quoted
from roaddet.core.errors import Interrupted, UserError
from roaddet.core.progress import ProgressBar
from roaddet.core.signals import StopRequest, handling
from roaddet.engine.budget import Budget
from roaddet.engine.checkpoint import RunState, save_checkpoint
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.history import History, Row
from roaddet.engine.lifecycle.run_folder import BEST, LAST
from roaddet.engine.loader import MicroBatch
from roaddet.engine.optim.schedule import Schedule
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.train_step import StepReport, TrainStep
from roaddet.metrics.support import objective, replaces_best
from roaddet.models.devices import seed_device
from roaddet.models.weights import save_weights

_MOST_FAILED_STEPS = 10


class _ValidationStopped(Exception):
    """A stop signal came during validation, which resuming makes up."""


@dataclass
class Trainer:
    """Takes `state` to the end of the run, writing weights and history into `folder`.

    Every rank runs one and holds the same `state`. Only the main rank writes.
    """

    runner: TaskRunner
    train_step: TrainStep
    schedule: Schedule
    budget: Budget
    state: RunState
    settings: TrainerSettings
    folder: Path
    dist_ctx: DistributedContext

    def __post_init__(self) -> None:
        is_main = self.dist_ctx.is_main
        self._history = History(self.folder, self.state.step, self.settings.monitor) if is_main else None
        self._failed_steps = 0  # in a row
        self._report: StepReport | None = None  # of the latest step, until it is read
        self._saved_at = time.monotonic()
        self._stop = StopRequest()

    def fit(self, before_step: Callable[[], None] = lambda: None) -> None:
        state, budget = self.state, self.budget
        before_step()
        if budget.seconds is not None:
            budget.validation_seconds = self.runner.estimate_validation_seconds(self.train_step.ema)
        with (
            closing(self.runner.batches(state.step)) as batches,
            handling(self._stop),
            ProgressBar("Training") as bar,
        ):
            budget.begin(state.progress)
            while not state.finished:
                if self._epoch_has_ended():
                    with suppress(_ValidationStopped):
                        self._end_epoch()
                else:
                    before_step()
                    self._step(next(batches))
                    state.progress = budget.progress_after(state.step)
                # Each rank has its own clock and its own signals, and all must take the same turns.
                state.progress, stop_signal, save_is_due = self.dist_ctx.all_reduce_max(
                    state.progress,
                    self._stop.received,
                    time.monotonic() - self._saved_at > 60 * self.settings.checkpoint_minutes,
                )
                bar.show(state.progress, budget.seconds_left(), self._status())
                if stop_signal or save_is_due:
                    self._save()
                if stop_signal:
                    raise self._interrupted(int(stop_signal))
        if state.step < self.runner.steps_per_epoch:
            log("The time ran out before the model had seen every image. Raise trainer.minutes.")

    @property
    def _epoch(self) -> float:
        return round(self.state.step / self.runner.steps_per_epoch, 2)

    def _step(self, micro_batches: list[MicroBatch]) -> None:
        state = self.state
        # Random layers then need no saved generator to resume exactly.
        seed_device(self.dist_ctx.device, hash((self.schedule.seed, state.step, self.dist_ctx.rank)))
        state.lr = self.schedule.lr(state.step, state.progress)
        report = self.train_step.update(micro_batches, self.runner.loss, state.lr)
        state.step += 1
        # Reading the step before keeps this one in the device's queue meanwhile.
        self._read_report()
        self._report = report

    def _read_report(self) -> None:
        if self._report is None:
            return
        state, terms, self._report = self.state, self._report.read(), None
        self._failed_steps = 0 if terms is not None else self._failed_steps + 1
        if self._failed_steps >= min(_MOST_FAILED_STEPS, self.runner.steps_per_epoch):
            raise self._diverged()
        if terms is not None:
            state.loss_count += 1
            columns = {"loss": sum(terms.values()), **{f"loss_{name}": term for name, term in terms.items()}}
            for name, value in columns.items():
                state.loss_sums[name] = state.loss_sums.get(name, 0.0) + value

    def _epoch_has_ended(self) -> bool:
        """Tell whether an epoch is over that has no row in the history yet."""
        state = self.state
        last_row_step = state.history[-1]["step"] if state.history else 0
        at_an_end = state.progress >= 1 or state.step % self.runner.steps_per_epoch == 0
        return at_an_end and state.step > last_row_step

    def _end_epoch(self) -> None:
        self._read_report()
        state, started = self.state, time.monotonic()
        is_last = state.progress >= 1
        has_time = all(self.dist_ctx.all_gather(self.budget.can_afford_validation()))
        is_due = self._epoch % self.settings.val_every == 0 and has_time
        scores = self._validate() if is_last or is_due else {}
        state.finished = is_last
        position = {"epoch": self._epoch, "step": state.step, "seconds": round(self.budget.elapsed, 1)}
        losses = {name: total / state.loss_count for name, total in state.loss_sums.items()}
        state.history.append({**position, "lr": state.lr, **losses, **scores})
        state.loss_sums, state.loss_count = {}, 0
        if self._history:
            self._history.log(state.history[-1])
        if scores:
            self._stop_if_stalled()
            self._save()
            self.budget.note_validation(time.monotonic() - started)

    def _validate(self) -> Row:
        state, monitor = self.state, self.settings.monitor
        if not self.train_step.is_finite():
            raise self._diverged()
        self.train_step.broadcast_ema_buffers()
        metrics = self.runner.validate(self.train_step.ema, self._raise_if_stopped)
        score = objective(metrics, monitor)
        # The rows of an earlier release's run have no objective, but its best metrics give one.
        peak = objective(state.best_metrics, monitor) if state.best_metrics else -math.inf
        peak = max([peak, *(row["objective"] for row in state.history if "objective" in row)])
        if score > peak:
            state.improved_at_step = state.step
        if score > peak or (replaces_best(metrics, monitor, peak) and not self._failed_steps):
            state.best_metrics, state.best_epoch = metrics, self._epoch
            self.runner.keep_as_best()
            if self.dist_ctx.is_main:
                save_weights(self.folder / BEST, self.train_step.ema)
        row = {name: value for name, value in metrics.items() if isinstance(value, float)}
        return row | {"objective": score}

    def _raise_if_stopped(self) -> None:
        if any(self.dist_ctx.all_reduce_max(self._stop.received)):
            raise _ValidationStopped

    def _stop_if_stalled(self) -> None:
        state, patience = self.state, self.settings.patience
        stalled_epochs = (state.step - state.improved_at_step) / self.runner.steps_per_epoch
        if patience is not None and stalled_epochs >= patience and not state.finished:
            state.finished = True
            watched = f"the objective, from {self.settings.monitor},"
            log(f"Stopping early: {watched} has not risen for {stalled_epochs:g} epochs.")

    def _save(self) -> None:
        self._read_report()
        if self._failed_steps and not self.state.finished:
            return  # the run may be diverging, and the checkpoint on disk is good
        if not self.train_step.is_finite():
            raise self._diverged()
        self.state.seconds = self.budget.elapsed
        if self._history:
            self._history.write(self.state.history)
            save_checkpoint(self.folder / LAST, self.train_step, self.state)
        self._saved_at = time.monotonic()

    def _status(self) -> str:
        state = self.state
        loss = f", loss {state.loss_sums['loss'] / state.loss_count:.3f}" if state.loss_count else ""
        return f"epoch {self._epoch:.1f}{loss}"

    def _interrupted(self, signal_number: int) -> Interrupted:
        saved = "without saving, as the loss is not finite" if self._failed_steps else "and saved"
        resume = f"roaddet train resume={shell_quoted(str(self.folder))}"
        return Interrupted(f"Stopped in epoch {self._epoch:g} {saved}. To go on: {resume}", signal_number)

    def _diverged(self) -> UserError:
        last = self.folder / LAST
        kept = f"The last good checkpoint is {last}." if last.exists() else "No checkpoint was written yet."
        return UserError(
            f"Training diverged: the loss or the weights are not finite at step {self.state.step}. {kept}\n"
            f"Start a new run with optim.lr below {self.schedule.peak_lr:.3g}."
        )
