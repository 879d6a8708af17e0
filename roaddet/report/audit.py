"""The audit's page."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from roaddet.core.boxes import sides
from roaddet.core.errors import UserError
from roaddet.core.labelled import LabelledBoxes, Record
from roaddet.core.resizing import rescale
from roaddet.data.audit.findings import Findings
from roaddet.data.dataset import Dataset
from roaddet.data.images.quality import Restoration
from roaddet.formats.images import read_image
from roaddet.report.drawing import colour_of, draw_boxes
from roaddet.report.pages import as_image_source, as_jpeg_source, write_page

_SIDE = 288
_CARDS, _SUSPECT_CARDS, _CLASSES_SHOWN, _EXAMPLES = 8, 24, 12, 4


@dataclass(frozen=True)
class Card:
    images: list[str]  # each for an <img> tag's `src`
    caption: str


def write_audit_page(
    path: Path, dataset: Dataset, findings: Findings, restorations: Mapping[str, Restoration]
) -> None:
    """Write the page. `restorations` are those that were tried, by image name."""
    by_name = {record.name: record for record in dataset.records}
    by_path = {record.path: record for record in dataset.records}

    def pair(first: str, second: str, caption: str) -> Card:
        one, other = by_name[first], by_name[second]
        return Card(_thumbnail(one, one) + _thumbnail(other, other), caption)

    def before_and_after(poor: Findings) -> Card:
        record, outcome = by_name[poor["image"]], "restored" if poor["action"] == "restore" else "still poor"
        images = _thumbnail(record) + _thumbnail(record, restoration=restorations[record.name])
        return Card(images, f"{record.name}: {' and '.join(poor['faults'])}; {outcome}")

    bad = [change for change in dataset.load_report.changes if change.box and change.image]
    galleries = {
        "bad_boxes": [_marked(by_path[c.image], c.box or [], "?", c.reason) for c in bad[:_CARDS]],
        "duplicate_boxes": [
            _marked(by_name[each["image"]], each["box"], "twice", " and ".join(each["labels"]))
            for each in findings["duplicate_boxes"][:_CARDS]
        ],
        "near_duplicates": [
            pair(group[0], group[1], f"{group[0]} and {len(group) - 1} more")
            for group in findings["near_duplicates"][:_CARDS]
        ],
        "leaks": [
            pair(leak["image"], leak["train"], f"{leak['image']} and {leak['train']}")
            for leak in findings["leaks"][:_CARDS]
        ],
        "quality": [before_and_after(poor) for poor in findings["quality"]["poor"][:_CARDS]],
        "suspects": [
            _marked(by_name[each["image"]], each["box"], f"{each['suggestion'] or ''}?", _doubt(each))
            for each in (findings["suspect_labels"] or [])[:_SUSPECT_CARDS]
        ],
    }
    commonest = [name for name, _ in dataset.box_counts().most_common(_CLASSES_SHOWN)]
    write_page(
        path,
        "audit.html",
        name=dataset.source.absolute().name or "several data sets",
        audit=findings,
        remarks=dataset.load_report.remarks,
        galleries=galleries,
        examples={name: _examples(dataset, name) for name in commonest},
        shapes_plot=as_image_source(_shapes_plot(dataset, commonest)),
    )


def _marked(record: Record, box: Sequence[float], mark: str, caption: str) -> Card:
    """Show the record's boxes, and on top of them this one."""
    corners = np.sort(np.reshape(box, (2, 2)), axis=0).ravel()
    boxes, labels = np.vstack([corners, record.boxes]), np.r_[len(record.classes), record.labels]
    labelled = LabelledBoxes(boxes, labels, (*record.classes, mark))
    return Card(_thumbnail(record, labelled), f"{record.name}: {caption}")


def _doubt(suspect: Findings) -> str:
    return {
        "missing": f"{suspect['suggestion']} without a label",
        "wrong class": f"labelled {suspect['label']}, but looks like {suspect['suggestion']}",
        "unseen": f"the model sees no {suspect['label']} here",
    }[suspect["kind"]] + f" ({suspect['score']:.2f})"


def _examples(dataset: Dataset, name: str) -> list[Card]:
    records = [record for record in dataset.records if record.path and name in record.names]
    chosen = records[:: max(1, len(records) // _EXAMPLES)][:_EXAMPLES]
    return [Card(_thumbnail(record, record), record.name) for record in chosen]


def _thumbnail(
    record: Record, labelled: LabelledBoxes | None = None, restoration: Restoration | None = None
) -> list[str]:
    """Return the image for a card, or nothing if it cannot be read: the page lists those apart."""
    with suppress(UserError):
        if record.path:
            pixels = read_image(record.path, least_scale=2 * _SIDE / max(record.width, record.height))
            pixels = rescale(restoration(pixels) if restoration else pixels, _SIDE / max(pixels.shape))[0]
            if labelled is not None:
                boxes = (labelled.boxes * pixels.shape[1] / record.width).clip(0, _SIDE - 1)
                pixels = draw_boxes(pixels, LabelledBoxes(boxes, labelled.labels, labelled.classes))
            return [as_jpeg_source(pixels)]
    return []


def _shapes_plot(dataset: Dataset, names: Sequence[str]) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    size_axes, shape_axes = figure.subplots(1, 2)
    shares = np.concatenate([sides(r.boxes) / max(r.width, r.height) for r in dataset.records])
    labels = np.concatenate([record.labels for record in dataset.records])
    sizes, aspects = 100 * np.sqrt(shares.prod(axis=1)), shares[:, 0] / shares[:, 1]
    for axes, values, bins, title in (
        (size_axes, sizes, np.geomspace(0.5, 100, 40), "Size, in % of the image"),
        (shape_axes, aspects, np.geomspace(1 / 50, 50, 40), "Width / height"),
    ):
        for label in map(dataset.classes.index, names):
            clipped = values[labels == label].clip(bins[0], bins[-1])
            axes.hist(clipped, bins, histtype="step", linewidth=1.8, color=colour_of(label, on_white=True))
        axes.set(xscale="log", xlabel=title, ylabel="Boxes")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    if names:
        for text in size_axes.legend(size_axes.patches, names, frameon=False).get_texts():
            text.set_parse_math(False)
    return figure
