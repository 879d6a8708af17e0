"""Line charts that a page draws itself, so that they fit any screen and names in any script show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roaddet.report.drawing import colour_of

_STEPS = 1, 2, 2.5, 5, 10
_MOST_TICKS = 5


class Curve(NamedTuple):
    name: str
    colour: str
    points: np.ndarray  # (N, 2)
    mark: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    """A line chart whose axes start at zero. templates/macros.html draws it."""

    title: str
    x_title: str
    curves: Sequence[Curve]

    def ticks(self, axis: int) -> list[float]:
        top = max((curve.points[:, axis].max(initial=0) for curve in self.curves), default=0) or 1
        unit = 10 ** np.floor(np.log10(top / _MOST_TICKS))
        step = next(each * unit for each in _STEPS if each * unit * _MOST_TICKS >= top * (1 - 1e-9))
        return [round(float(step * index), 10) for index in range(int(np.ceil(top / step - 1e-9)) + 1)]


def training_charts(history: Sequence[dict[str, float]], scores: Sequence[str]) -> list[Chart]:
    def curves(names: Sequence[str]) -> list[Curve]:
        columns = {name: [(row["epoch"], row[name]) for row in history if name in row] for name in names}
        return [
            Curve(name.replace("_", ": "), colour_of(index, on_white=True), np.array(points), points[-1])
            for index, (name, points) in enumerate(columns.items())
            if points
        ]

    recorded = dict.fromkeys(name for row in history for name in row)
    losses = [name for name in recorded if name.startswith("loss")]
    losses = losses[:1] if len(losses) == 2 else losses  # a total of one term
    validated = [row for row in history if "objective" in row]
    if any(row["objective"] not in map(row.get, scores) for row in validated):
        scores = [*scores, "objective"]  # which chose the epoch, and is none of the others
    charts = Chart("Training loss", "Epoch", curves(losses)), Chart("Validation", "Epoch", curves(scores))
    return [chart for chart in charts if chart.curves]
