"""Fitting a new detector's input to its training images: where their road is, and which shape holds it."""

import math
from collections.abc import Sequence

import numpy as np

from roaddet.config.fine_tuning import earlier_model, square_side_of
from roaddet.config.train import ModelSettings
from roaddet.core.console import counted, log
from roaddet.core.framing import ALL_ROWS, Framing, Rows
from roaddet.core.labelled import Record
from roaddet.core.resizing import fit_scale
from roaddet.core.task_table import DETECTION
from roaddet.data.images.viewpoints import fit_viewpoints, read_profiles

_MOST_IMAGES = 4000
_LEAST_GAIN_OF_A_BAND = 1.1
_LEAST_GAIN_OVER_A_FILE = 1.2  # for which fine-tuning gives up the input that its weights know
_NEGLIGIBLE_LOSS = 0.99  # of scale, for which a smaller input is taken

Size = tuple[int, int]


def fit_framing(model: ModelSettings, records: Sequence[Record]) -> Framing:
    """Return the input's size, and those viewpoints whose road it shows larger than their whole frames."""
    damaged = [record for record in records if len(record.boxes)]
    damaged = damaged[:: math.ceil(len(damaged) / _MOST_IMAGES)]
    if model.image_size != "auto" and not any(_is_taller(each, model.image_size) for each in damaged):
        return Framing(model.image_size)

    earlier, profiles = earlier_model(model), read_profiles(damaged)
    viewpoints = fit_viewpoints(damaged, profiles, earlier.viewpoints if earlier else ())
    rows = list(map(Framing((1, 1), viewpoints).rows_of_profile, profiles))
    size, side = model.image_size, None
    if size == "auto":
        side, step = model.square_side, model.family.side_step
        assert side is not None
        known = earlier.image_size if earlier and square_side_of(earlier, step) == side else None
        size = best_input_size(damaged, rows, side, step, known)

    framing = Framing(size, viewpoints, side)
    gaining = sum(
        framing.scale(record.width, record.height, band)
        > _LEAST_GAIN_OF_A_BAND * fit_scale(record.width, record.height, size)
        for record, band in zip(damaged, rows, strict=True)
    )
    if not gaining:
        return Framing(size, square_side=side)
    bands = ", ".join(f"{each.road_rows[0]:.0%} to {each.road_rows[1]:.0%}" for each in viewpoints)
    recognised = np.mean([band != ALL_ROWS for band in rows])
    found = counted(len(viewpoints), "viewpoint")
    log(f"Road: {found} in {recognised:.0%} of the images with damage, in rows {bands}")
    return framing


def best_input_size(
    records: Sequence[Record], rows: Sequence[Rows], square_side: int, step: int, known: Size | None = None
) -> Size:
    """Return the input that shows the images' `rows` largest, in at most the pixels of the square.

    Enlarging an image by more than the square would counts for nothing. `known` is kept if nearly as good.
    """
    widths, heights = np.array([(record.width, record.height) for record in records]).T
    bands = heights * np.diff(rows).ravel()
    useful = np.maximum(1, square_side / np.maximum(widths, heights))

    def mean_scale(size: Size) -> float:
        return math.exp(np.log(np.minimum(useful, np.minimum(size[0] / bands, size[1] / widths))).mean())

    sides = [side for side in DETECTION.input_sides if side % step == 0 and side <= 4 * square_side]
    scales = {(h, w): mean_scale((h, w)) for h in sides for w in sides if h * w <= square_side**2}
    best = max(scales.values())
    if known and _LEAST_GAIN_OVER_A_FILE * mean_scale(known) > best:
        return known
    return min((size for size, scale in scales.items() if scale >= _NEGLIGIBLE_LOSS * best), key=math.prod)


def _is_taller(record: Record, image_size: Size) -> bool:
    """Whether it is the image's height that keeps it from being shown larger."""
    return image_size[1] / record.width > _LEAST_GAIN_OF_A_BAND * image_size[0] / record.height
