"""The search for the layers that can run in int8 without changing the results."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.exporting.quantisation import Quantiser
from roaddet.inference.parity import Parity
from roaddet.inference.runtimes.base import Runtime

INT8_IMAGES = 128

_HOLD_OUT_EVERY = 4
# The most noise allowed, and how many of the first convolutions stay in float. Those have few weights and
# cause the most drift, since their rounding looks like the grain of the road, but they are also the slowest.
_ATTEMPTS = (5e-3, 0), (5e-3, 3), (2.5e-3, 3), (1e-3, 3), (2e-4, 3)


Save = Callable[[onnx.ModelProto], Runtime]  # writes the export's file, and opens it


def write_int8(
    graph: onnx.ModelProto, save: Save, source: Runtime, inputs: list[np.ndarray], parity: Parity
) -> dict[str, Any]:
    """Save the graph in int8, with more and more layers in float until held-out results hold."""
    if len(inputs) < _HOLD_OUT_EVERY:
        raise UserError(
            f"int8 needs {_HOLD_OUT_EVERY} images or more, and is best with {INT8_IMAGES}. "
            f"source= gives {len(inputs)}."
        )
    calibration = [image for index, image in enumerate(inputs) if index % _HOLD_OUT_EVERY]
    held_out = inputs[::_HOLD_OUT_EVERY]
    quantiser, attempts = Quantiser(graph, calibration), []
    for most_noise, skip_first in _ATTEMPTS:
        chosen = quantiser.quiet_convolutions(most_noise, skip_first)
        converted = save(quantiser.quantised(chosen))
        if (drift := parity.int8_drift(source, converted, held_out)) <= parity.good_drift:
            break
        attempts.append((drift, chosen))
    else:  # fewer layers in int8 do not always drift less
        drift, chosen = min(attempts, key=lambda attempt: attempt[0])
        converted = save(quantiser.quantised(chosen))
    if not drift <= parity.worst_drift:
        advice = (
            "They hold on the images that calibrated it, so give source= more images like the others."
            if parity.int8_drift(source, converted, calibration[: len(held_out)]) <= parity.worst_drift
            else "They drift even on the images that calibrated it, so more will not help. Use int8=false."
        )
        raise UserError(
            f"In int8, the scores drift by {drift:.1%} from the source's, beyond {parity.worst_drift:.0%}. "
            + advice
        )
    log(
        f"{len(chosen)} of {len(quantiser.noise)} convolutions are in int8, calibrated on "
        f"{counted(len(calibration), 'image')}. On the rest, scores drift by {drift:.1%}."
    )
    if not parity.can_show_drift(source, held_out):
        log(
            "Warning: the model finds no damage in those images, so the drift proves nothing. "
            "Give source= images in which it finds some."
        )
    return {"drift": drift, "int8_convolutions": len(chosen), "convolutions": len(quantiser.noise)}
