"""A model with everything that changes it: optimiser, loss scaler and moving average."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from timm.utils import ModelEmaV3
from torch import Tensor, nn

from roaddet.models.detector import Loss
from roaddet.training.team import Team


class Learner:
    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        ema_decay: float,
        clip_norm: float | None,
        team: Team,
        scale_loss: bool = False,
    ) -> None:
        """`scale_loss` is for fp16, in which small gradients would vanish."""
        self.model = model.train()
        self._optimizer = optimizer
        self._team = team
        self._clip_norm = clip_norm or math.inf
        self._ema = ModelEmaV3(model, decay=ema_decay, use_warmup=True)
        self._scaler = torch.amp.GradScaler("cuda", init_scale=2.0**10, enabled=scale_loss)
        self._updates = 0

    @property
    def average(self) -> Any:
        """The moving average of the model, in eval mode. This is what gets scored and shipped."""
        return self._ema.module

    def update(
        self, pieces: Sequence[Any], loss_of: Callable[[Any, Any], Loss], lr: float
    ) -> dict[str, float] | None:
        """Learn from this rank's pieces of a batch. Returns its loss terms; None if they are not finite."""
        sums, normaliser = self._accumulate_gradients(pieces, loss_of)
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        self._team.add_up([*gradients, *sums.values(), normaliser])
        normaliser = normaliser.clamp(min=1)
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.get_total_norm(gradients, foreach=True) / normaliser
        torch._foreach_mul_(gradients, (self._clip_norm / (norm + 1e-6)).clamp(max=1) / normaliser)
        norm_value, *terms = torch.stack([norm, *(term / normaliser for term in sums.values())]).tolist()

        loss_is_finite = all(map(math.isfinite, terms))
        if loss_is_finite and math.isfinite(norm_value):
            for group in self._optimizer.param_groups:
                group["lr"] = lr * group.get("lr_factor", 1.0)
            self._optimizer.step()
            self._updates += 1
            self._ema.update(self.model, step=self._updates)
        elif not loss_is_finite:
            self._restore_statistics()
        self._scaler.update()
        self._optimizer.zero_grad()
        # An overflow in scaled gradients is routine: the scaler backs off.
        is_sound = loss_is_finite and (math.isfinite(norm_value) or self._scaler.get_scale() > 1)
        return dict(zip(sums, terms, strict=True)) if is_sound else None

    def agree_on_average(self) -> None:
        """Unless norms are synchronised, each rank has statistics of its own. The leader's get saved."""
        self._team.adopt_leaders(list(self.average.buffers()))

    def is_finite(self) -> bool:
        """On every rank."""
        tensors = [*self.model.state_dict().values(), *self.average.state_dict().values()]
        return all(
            self._team.gather(bool(torch.stack([tensor.isfinite().all() for tensor in tensors]).all()))
        )

    def state_dict(self) -> dict[str, Any]:
        """All but the average's tensors, which are a checkpoint's main weights."""
        return {
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "updates": self._updates,
        }

    def load_state_dict(self, state: dict[str, Any], average: dict[str, Tensor]) -> None:
        self.model.load_state_dict(state["model"])
        self.average.load_state_dict(average)
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty if the run began on hardware that needs none
            self._scaler.load_state_dict(state["scaler"])
        self._updates = state["updates"]

    def _accumulate_gradients(
        self, pieces: Sequence[Any], loss_of: Callable[[Any, Any], Loss]
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Leaves the gradients of the summed loss. Returns its terms, and what to divide all by."""
        terms, normalisers = defaultdict(list), []
        for piece in pieces:
            loss = loss_of(self.model, piece)
            self._scaler.scale(torch.stack(list(loss.terms.values())).sum()).backward()
            normalisers.append(loss.normaliser)
            for name, term in loss.terms.items():
                terms[name].append(term.detach())
        sums = {name: torch.stack(values).sum() for name, values in terms.items()}
        return sums, torch.stack(normalisers).sum()

    @torch.no_grad()
    def _restore_statistics(self) -> None:
        """A forward pass that overflowed has spoilt the batch-norm statistics. The average's are sound."""
        for own, averaged in zip(self.model.buffers(), self.average.buffers(), strict=True):
            own.copy_(torch.where(own.isfinite(), own, averaged))
