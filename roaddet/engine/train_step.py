"""A model with everything that changes it: optimiser, loss scaler and EMA."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.optim.ema import ModelEma
from roaddet.models.contract import Loss
from roaddet.models.layers.norms import statistics_held

# DDP compares the strides of dimensions of length 1, which channels-last kernels have.
warnings.filterwarnings("ignore", message="Grad strides do not match bucket view strides")

LossOf = Callable[[Any, Any], Loss]  # takes the model and a micro-batch


class StepReport:
    """An update's loss terms, on their way to the host. Only reading them waits for the device."""

    def __init__(self, terms: dict[str, Tensor], is_finite: Tensor) -> None:
        self._names = list(terms)
        # Only CUDA has the event below. Elsewhere the copy must wait, or it would be read before it arrives.
        is_cuda = is_finite.is_cuda
        self._values = torch.stack([is_finite.float(), *terms.values()]).to("cpu", non_blocking=is_cuda)
        self._arrival = torch.cuda.current_stream(is_finite.device).record_event() if is_cuda else None

    def read(self) -> dict[str, float] | None:
        """Return the terms, or None if the update was skipped because its loss was not finite."""
        if self._arrival:
            self._arrival.synchronize()
        is_finite, *terms = self._values.tolist()
        return dict(zip(self._names, terms, strict=True)) if is_finite else None


class _WithLoss(nn.Module):
    """Puts the loss inside the forward pass, which is all that DDP passes through."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, micro_batch: Any, loss_of: LossOf) -> Loss:
        return loss_of(self.model, micro_batch)


class TrainStep:
    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        ema_decay: float,
        clip_norm: float | None,
        dist_ctx: DistributedContext,
        scale_loss: bool = False,
    ) -> None:
        """Wrap a model for training.

        `optimizer` must be fused: only those skip a step without asking the host.
        `scale_loss` is for fp16, in which small gradients would vanish.
        """
        self.model = model.train()
        self._parameters = list(model.parameters())
        self._optimizer = optimizer
        self._dist_ctx = dist_ctx
        self._clip_norm = clip_norm or math.inf
        self._ema = ModelEma(model, ema_decay)
        self._scaler = torch.amp.GradScaler("cuda", init_scale=2.0**10, enabled=scale_loss)
        self._updates = 0
        self._forward: nn.Module = _WithLoss(model)
        if dist_ctx.is_distributed:
            self._forward = DistributedDataParallel(
                self._forward, process_group=dist_ctx.device_group, gradient_as_bucket_view=True
            )
            # Not by keyword, which newer versions of torch spell differently. See `broadcast_ema_buffers`.
            self._forward.broadcast_buffers = False

    @property
    def ema(self) -> Any:
        """The EMA of the model, in eval mode. This is what gets scored and shipped."""
        return self._ema.model

    def update(self, micro_batches: Sequence[Any], loss_of: LossOf, lr: float) -> StepReport:
        """Learn from this rank's micro-batches of a batch. Nothing here waits for the device."""
        sums, normaliser = self._accumulate_gradients(micro_batches, loss_of)
        gradients = [gradient for parameter in self._parameters if (gradient := parameter.grad) is not None]
        self._dist_ctx.all_reduce_sum([*sums.values(), normaliser])
        normaliser = normaliser.clamp(min=1)
        divisor = normaliser / self._dist_ctx.world_size  # DDP leaves the mean of the ranks' gradients
        self._scaler.unscale_(self._optimizer)
        norm = torch.stack(torch._foreach_norm(gradients)).norm() / divisor
        torch._foreach_mul_(gradients, (self._clip_norm / (norm + 1e-6)).clamp(max=1) / divisor)
        loss_is_finite = torch.stack(list(sums.values())).isfinite().all()

        for group in self._optimizer.param_groups:
            group["lr"] = lr * group.get("lr_factor", 1.0)
        self._optimizer.found_inf = (~(loss_is_finite & norm.isfinite())).float()  # type: ignore[attr-defined]
        self._optimizer.step()
        self._scaler.update()
        for parameter in self._parameters:
            parameter.grad = None
        self._updates += 1
        self._ema.update(self._updates)

        # An overflow in scaled gradients is routine: the scaler backs off.
        can_back_off = self._scaler.scale(torch.ones_like(norm)) > 1
        terms = {name: total / normaliser for name, total in sums.items()}
        return StepReport(terms, is_finite=loss_is_finite & (norm.isfinite() | can_back_off))

    def warm_up(self, micro_batches: Sequence[Any], loss_of: LossOf) -> None:
        """Run both passes and learn nothing, so that kernels get compiled, chosen and captured.

        DDP also regroups the gradients after its first pass. That changes the order in which ranks are added,
        so a run resumes exactly only if no real step is the first.
        """
        with statistics_held(self.model):
            self._accumulate_gradients(micro_batches, loss_of)
        self.model.zero_grad()

    def broadcast_ema_buffers(self) -> None:
        """Give all ranks the main rank's batch-norm statistics, which differ unless synchronised."""
        self._dist_ctx.broadcast_tensors(list(self.ema.buffers()))

    def is_finite(self) -> bool:
        """Tell whether the model and its EMA are finite on every rank."""
        tensors = [*self.model.state_dict().values(), *self.ema.state_dict().values()]
        sizes = torch._foreach_norm([tensor for tensor in tensors if tensor.is_floating_point()], 1)
        return all(self._dist_ctx.all_gather(bool(torch.stack(sizes).isfinite().all())))

    def state_dict(self) -> dict[str, Any]:
        """Return all but the EMA's tensors, which are a checkpoint's main weights."""
        return {
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "updates": self._updates,
        }

    def load_state_dict(self, state: dict[str, Any], ema: dict[str, Tensor]) -> None:
        self.model.load_state_dict(state["model"])
        self.ema.load_state_dict(ema)
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if the run began on hardware that needs none
            self._scaler.load_state_dict(state["scaler"])
        self._updates = state["updates"]

    def _accumulate_gradients(
        self, micro_batches: Sequence[Any], loss_of: LossOf
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Backpropagate the summed loss, and return this rank's terms and their normaliser."""
        terms, normalisers = defaultdict(list), []
        for number, micro_batch in enumerate(micro_batches, start=1):
            is_local = isinstance(self._forward, DistributedDataParallel) and number < len(micro_batches)
            with self._forward.no_sync() if is_local else nullcontext():  # type: ignore[operator]
                loss = self._forward(micro_batch, loss_of)
                self._scaler.scale(torch.stack(list(loss.terms.values())).sum()).backward()
            normalisers.append(loss.normaliser)
            for name, term in loss.terms.items():
                terms[name].append(term.detach())
        sums = {name: torch.stack(values).sum() for name, values in terms.items()}
        return sums, torch.stack(normalisers).sum()
