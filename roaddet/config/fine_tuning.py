"""What a run takes over from the roaddet file that it starts from."""

import math
from collections.abc import Collection
from typing import Any

from roaddet.config.keys import Is, keys_with
from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.core.metadata import ModelMetadata

INHERITED_KEYS = keys_with(TrainSettings, Is.INHERITED)


def inherited_values(model: ModelSettings, given_keys: Collection[str]) -> dict[str, Any]:
    """Return the file's values for those of `INHERITED_KEYS` that the user did not give."""
    earlier = earlier_model(model)
    if earlier is None or earlier.architecture != (model.network or model.name):
        return {}  # loading another model's file says so
    has_own_ratios = model.anchors.ratios != "auto"
    count = model.anchors.count if has_own_ratios or not earlier.anchors else len(earlier.anchors.ratios)
    values = {f"model.{name}": value for name, value in earlier} | {"model.anchors.count": count}
    if model.image_size == "auto":  # the pixels stay, and their shape may follow the new data
        values["model.square_side"] = square_side_of(earlier, model.family.side_step)
        del values["model.image_size"]
    else:
        del values["model.square_side"]
    return {key: values[key] for key in INHERITED_KEYS if key in values and key not in given_keys}


def square_side_of(metadata: ModelMetadata, step: int) -> int:
    """Return the side that the input was fitted within, or else the least one that holds its pixels."""
    return metadata.square_side or math.ceil(math.sqrt(metadata.pixels) / step) * step


def earlier_model(model: ModelSettings) -> ModelMetadata | None:
    """Return the description in `model.pretrained`, if that is a file which roaddet wrote."""
    path = model.pretrained_file
    if path is None or not path.is_file():
        return None
    # Only now, so that mistakes do not wait for torch to load.
    from roaddet.models.weights import read_metadata

    return read_metadata(path)
