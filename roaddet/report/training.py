"""What the terminal shows at the end of a training run."""

from collections.abc import Callable
from typing import Any

from roaddet.core.console import log

_CHANCE = {"AP50": 0.02, "kappa": 0.05}  # kappa is 0 for guesses, whatever the shares of the classes


def print_validation_scores(metrics: dict[str, Any], print_scores: Callable[[dict[str, Any]], None]) -> None:
    epoch = f"best.pt is from epoch {metrics['epoch']:g}. " if "epoch" in metrics else ""
    log(f"\n{epoch}On the validation images:")
    print_scores(metrics)
    if "thresholds" in metrics:
        log("F1 is optimistic here: the thresholds were fitted on these same images.")


def warn_if_at_chance(metrics: dict[str, Any]) -> None:
    if any(metrics.get(name) is not None and metrics[name] < least for name, least in _CHANCE.items()):
        log(
            "\nThis model has learnt nothing yet: it does no better than chance on the validation images. "
            "Train for longer, or check the labels with `roaddet audit`."
        )
