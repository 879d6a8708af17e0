"""The `anchors` command."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import AnchorsSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.framing import Framing
from roaddet.core.metadata import AnchorShapes
from roaddet.data.loading import load_dataset
from roaddet.formats import box_table
from roaddet.models.detection.anchors import STOCK, AnchorFit, fit_anchors, measure_fit, sides_at_input

_RESULTS = ("anchors.json", "anchors.png")


@dataclass(frozen=True)
class AnchorsResult:
    out: Path
    anchors: AnchorShapes
    before: AnchorFit  # of the stock anchors
    after: AnchorFit


def anchors(*arguments: str, **keywords: Any) -> AnchorsResult:
    """Fit anchors to a data set's boxes, as `train` does. Takes the keys of `roaddet anchors`."""
    settings = load_settings("anchors", AnchorsSettings, to_overrides(arguments, keywords))
    out = output_folder("anchors", settings, _RESULTS)
    box_sides = _read_sides(settings)
    fitted = fit_anchors(box_sides, settings.count, settings.seed)
    before, after = measure_fit(box_sides, STOCK), measure_fit(box_sides, fitted)

    from roaddet.report.anchor_plot import save_anchor_plot  # matplotlib is slow to load

    with out.writing() as staging:
        about = {"image_size": settings.image_size, "boxes": len(box_sides)}
        fits = {"before": asdict(before), "after": asdict(after)}
        write_json(staging / _RESULTS[0], fitted.model_dump() | about | fits)
        save_anchor_plot(staging / _RESULTS[1], box_sides, fitted, STOCK)

    ratios = str([list(ratio) for ratio in fitted.ratios]).replace(" ", "")
    log(f"{counted(len(box_sides), 'box', 'boxes')} give scale {fitted.scale:g} and ratios {ratios}")
    for name, fit in (("stock ", before), ("fitted", after)):
        log(f"{name} anchors: mean best IoU {fit.mean_best_iou:.3f}, coverage at IoU 0.5 {fit.coverage:.1%}")
    data = "DATA" if settings.source.suffix.lower() == ".csv" else settings.source
    keys = {
        "model.image_size": "[{},{}]".format(*settings.image_size),
        "data.train": data,
        "model.anchors.ratios": ratios,
        "model.anchors.scale": fitted.scale,
    }
    print_next_step(out.path, _RESULTS, "train", model="d0", **keys)
    return AnchorsResult(out.path, fitted, before, after)


def _read_sides(settings: AnchorsSettings) -> np.ndarray:
    if settings.source.suffix.lower() == ".csv":
        box_sides = box_table.read_sides(settings.source, settings.classes) * min(settings.image_size)
        if without_area := (box_sides <= 0).any(axis=1).sum():
            log(f"source: boxes dropped, without area: {without_area:,}")
        box_sides = box_sides[(box_sides > 0).all(axis=1)]
    else:
        dataset = load_dataset(
            settings.source, settings.classes, "source", need_images=False, splits=("train",)
        )
        box_sides = sides_at_input(dataset.records, Framing(settings.image_size))
    if not len(box_sides):
        raise UserError(f"source={settings.source} has no usable box.")
    return box_sides
