"""The training loop."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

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
from roaddet.engine.optim.schedule import Schedule
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.train_step import StepReport, TrainStep
from roaddet.metrics.support import objective, replaces_best
from roaddet.models.devices import seed_device
from roaddet.models.weights import save_weights

_MOST_FAILED_STEPS = 10


class _ValidationStopped(Exception):
    """A stop signal came during validation, which resuming makes up."""


class Trainer:
    """Takes `state` to the end of the run, writing weights and history into `folder`.

    Every rank runs one and holds the same `state`. Only the main rank writes.
    """

    def __init__(
        self,
        runner: TaskRunner,
        train_step: TrainStep,
        schedule: Schedule,
        budget: Budget,
        state: RunState,
        settings: TrainerSettings,
        folder: Path,
        dist_ctx: DistributedContext,
    ) -> None:
        self._runner = runner
        self._train_step = train_step
        self._schedule = schedule
        self._budget = budget
        self._state = state
        self._settings = settings
        self._folder = folder
        self._history = History(folder, state.step, settings.monitor) if dist_ctx.is_main else None
        self._dist_ctx = dist_ctx
        self._failed_steps = 0  # in a row
        self._report: StepReport | None = None  # of the latest step, until it is read
        self._saved_at = time.monotonic()
        self._stop = StopRequest()

    def fit(self, before_step: Callable[[], None] = lambda: None) -> None:
        state, budget = self._state, self._budget
        before_step()
        if budget.seconds is not None:
            budget.validation_seconds = self._runner.estimate_validation_seconds(self._train_step.ema)
        with (
            closing(self._runner.batches(state.step)) as batches,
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
                state.progress, stop_signal, save_is_due = self._dist_ctx.all_reduce_max(
                    state.progress,
                    self._stop.received,
                    time.monotonic() - self._saved_at > 60 * self._settings.checkpoint_minutes,
                )
                bar.show(state.progress, budget.seconds_left(), self._status())
                if stop_signal or save_is_due:
                    self._save()
                if stop_signal:
                    raise self._interrupted(int(stop_signal))
        if state.step < self._runner.steps_per_epoch:
            log("The time ran out before the model had seen every image. Raise trainer.minutes.")

    @property
    def _epoch(self) -> float:
        return round(self._state.step / self._runner.steps_per_epoch, 2)

    def _step(self, micro_batches: list[Any]) -> None:
        state = self._state
        # Random layers then need no saved generator to resume exactly.
        seed_device(self._dist_ctx.device, hash((self._schedule.seed, state.step, self._dist_ctx.rank)))
        state.lr = self._schedule.lr(state.step, state.progress)
        report = self._train_step.update(micro_batches, self._runner.loss, state.lr)
        state.step += 1
        # Reading the step before keeps this one in the device's queue meanwhile.
        self._read_report()
        self._report = report

    def _read_report(self) -> None:
        if self._report is None:
            return
        state, terms, self._report = self._state, self._report.read(), None
        self._failed_steps = 0 if terms is not None else self._failed_steps + 1
        if self._failed_steps >= min(_MOST_FAILED_STEPS, self._runner.steps_per_epoch):
            raise self._diverged()
        if terms is not None:
            state.loss_count += 1
            columns = {"loss": sum(terms.values()), **{f"loss_{name}": term for name, term in terms.items()}}
            for name, value in columns.items():
                state.loss_sums[name] = state.loss_sums.get(name, 0.0) + value

    def _epoch_has_ended(self) -> bool:
        """Tell whether an epoch is over that has no row in the history yet."""
        state = self._state
        last_row_step = state.history[-1]["step"] if state.history else 0
        at_an_end = state.progress >= 1 or state.step % self._runner.steps_per_epoch == 0
        return at_an_end and state.step > last_row_step

    def _end_epoch(self) -> None:
        self._read_report()
        state, started = self._state, time.monotonic()
        is_last = state.progress >= 1
        has_time = all(self._dist_ctx.all_gather(self._budget.can_afford_validation()))
        is_due = self._epoch % self._settings.val_every == 0 and has_time
        scores = self._validate() if is_last or is_due else {}
        state.finished = is_last
        position = {"epoch": self._epoch, "step": state.step, "seconds": round(self._budget.elapsed, 1)}
        losses = {name: total / state.loss_count for name, total in state.loss_sums.items()}
        state.history.append({**position, "lr": state.lr, **losses, **scores})
        state.loss_sums, state.loss_count = {}, 0
        if self._history:
            self._history.log(state.history[-1])
        if scores:
            self._stop_if_stalled()
            self._save()
            self._budget.note_validation(time.monotonic() - started)

    def _validate(self) -> Row:
        state, monitor = self._state, self._settings.monitor
        if not self._train_step.is_finite():
            raise self._diverged()
        self._train_step.broadcast_ema_buffers()
        metrics = self._runner.validate(self._train_step.ema, self._raise_if_stopped)
        score = objective(metrics, monitor)
        # The rows of an earlier release's run have no objective, but its best metrics give one.
        peak = objective(state.best_metrics, monitor) if state.best_metrics else -math.inf
        peak = max([peak, *(row["objective"] for row in state.history if "objective" in row)])
        if score > peak:
            state.improved_at_step = state.step
        if score > peak or (replaces_best(metrics, monitor, peak) and not self._failed_steps):
            state.best_metrics, state.best_epoch = metrics, self._epoch
            self._runner.keep_as_best()
            if self._dist_ctx.is_main:
                save_weights(self._folder / BEST, self._train_step.ema)
        row = {name: value for name, value in metrics.items() if isinstance(value, float)}
        return row | {"objective": score}

    def _raise_if_stopped(self) -> None:
        if any(self._dist_ctx.all_reduce_max(self._stop.received)):
            raise _ValidationStopped

    def _stop_if_stalled(self) -> None:
        state, patience = self._state, self._settings.patience
        stalled_epochs = (state.step - state.improved_at_step) / self._runner.steps_per_epoch
        if patience is not None and stalled_epochs >= patience and not state.finished:
            state.finished = True
            watched = f"the objective, from {self._settings.monitor},"
            log(f"Stopping early: {watched} has not risen for {stalled_epochs:g} epochs.")

    def _save(self) -> None:
        self._read_report()
        if self._failed_steps and not self._state.finished:
            return  # the run may be diverging, and the checkpoint on disk is good
        if not self._train_step.is_finite():
            raise self._diverged()
        self._state.seconds = self._budget.elapsed
        if self._history:
            self._history.write(self._state.history)
            save_checkpoint(self._folder / LAST, self._train_step, self._state)
        self._saved_at = time.monotonic()

    def _status(self) -> str:
        state = self._state
        loss = f", loss {state.loss_sums['loss'] / state.loss_count:.3f}" if state.loss_count else ""
        return f"epoch {self._epoch:.1f}{loss}"

    def _interrupted(self, signal_number: int) -> Interrupted:
        saved = "without saving, as the loss is not finite" if self._failed_steps else "and saved"
        resume = f"roaddet train resume={shell_quoted(str(self._folder))}"
        return Interrupted(f"Stopped in epoch {self._epoch:g} {saved}. To go on: {resume}", signal_number)

    def _diverged(self) -> UserError:
        last = self._folder / LAST
        kept = f"The last good checkpoint is {last}." if last.exists() else "No checkpoint was written yet."
        return UserError(
            f"Training diverged: the loss or the weights are not finite at step {self._state.step}. {kept}\n"
            f"Start a new run with optim.lr below {self._schedule.peak_lr:.3g}."
        )
