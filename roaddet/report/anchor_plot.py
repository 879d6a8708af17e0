"""The plot of the `anchors` command."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from roaddet.core.files import atomic_write
from roaddet.core.metadata import AnchorShapes

_MOST_POINTS = 6000


def save_anchor_plot(path: Path, box_sides: np.ndarray, fitted: AnchorShapes, stock: AnchorShapes) -> None:
    """Plot every box as a point. On logarithmic axes, the anchors of one ratio lie on a diagonal."""
    figure = Figure(figsize=(6.4, 6), layout="constrained")
    axes = figure.subplots()
    shown = box_sides[:: len(box_sides) // _MOST_POINTS + 1]
    axes.scatter(shown[:, 0], shown[:, 1], s=6, color="#555555", alpha=0.3, linewidths=0, label="boxes")
    limits = np.array([box_sides.min() / 1.3, box_sides.max() * 1.3])
    lines = {"stock": (stock, "#0072B2", ":"), "fitted": (fitted, "#D55E00", "-")}
    for name, (anchors, colour, style) in lines.items():
        for index, (width, height) in enumerate(anchors.ratios):
            label = None if index else f"{name} ratios"
            axes.plot(limits, limits * height / width, style, color=colour, linewidth=1.2, label=label)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect="equal")
    axes.set(title="Box shapes and anchors", xlabel="width in input pixels", ylabel="height in input pixels")
    axes.legend(loc="lower left")
    with atomic_write(path, binary=True) as file:
        figure.savefig(file, format="png", dpi=120)
