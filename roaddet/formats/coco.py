"""COCO JSON: label files and result files. A `bbox` is (xmin, ymin, width, height)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.core.boxes import areas, sides
from roaddet.core.errors import UserError
from roaddet.core.labelled import Annotation, Detections, Record
from roaddet.formats.shapes import hull, rotated
from roaddet.formats.values import box_array, class_name, finite, finite_array, stated_size


@dataclass(frozen=True)
class CocoLabels:
    """A label file by its own ids, which are held as text since tools write both 7 and "7"."""

    images: dict[str, Annotation]
    categories: dict[str, str]
    crowd_regions: int


def is_labels(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("images"), list)


def parse_labels(document: Any, path: Path) -> CocoLabels:
    if not is_labels(document):
        raise UserError(f"{path} is not a COCO label file: it needs images, annotations and categories.")
    with _reading(path):
        categories = {key: class_name(entry["name"]) for key, entry in _by_id(document, "categories").items()}
        images = _by_id(document, "images")
        entries = list(map(_upright, document["annotations"]))
        objects = [entry for entry in entries if entry.get("bbox") or not _is_crowd(entry)]
        boxes, labels, names = _boxes_and_classes(objects, categories)
        is_crowd = np.array(list(map(_is_crowd, objects)), bool)
        stated_areas = np.array(list(map(_area, objects, areas(boxes))), np.float64)
        is_polygon = np.array([bool(entry.get("segmentation")) for entry in objects], bool)
        order, rows = _grouped_by_image(objects, images)
        boxes, labels, is_crowd, stated_areas, is_polygon = (
            column[order] for column in (boxes, labels, is_crowd, stated_areas, is_polygon)
        )
        annotations = {
            key: Annotation(
                boxes[rows[key]],
                labels[rows[key]],
                names,
                source=path,
                file_name=str(image["file_name"]).replace("\\", "/"),
                stated_size=stated_size(image.get("width"), image.get("height")),
                is_crowd=is_crowd[rows[key]],
                areas=stated_areas[rows[key]],
                is_stretched=is_polygon[rows[key]] if _is_label_studios(document) else None,
            )
            # In the order of their ids, in which COCO's AP ranks boxes of equal score.
            for key, image in sorted(images.items(), key=lambda item: (len(item[0]), item[0]))
        }
        return CocoLabels(annotations, categories, sum(map(_is_crowd, entries)))


def parse_results(document: Any, path: Path, labels: CocoLabels) -> dict[str, Detections]:
    """Return the detections of each image of `labels`, by its id and in its order."""
    with _reading(path):
        boxes, ids, names = _boxes_and_classes(document, labels.categories)
        scores = finite_array([entry["score"] for entry in document])
        order, rows = _grouped_by_image(document, labels.images)
        boxes, ids, scores = boxes.take(order, axis=0), ids[order], scores[order]
        return {key: Detections(boxes[own], ids[own], names, scores[own]) for key, own in rows.items()}


def labels_document(records: Sequence[Record], classes: Sequence[str]) -> dict[str, Any]:
    """Return records, whose labels index `classes`, as a COCO label file. All ids count from 1."""
    objects = (
        {"image_id": image_id, "category_id": label + 1, "bbox": bbox, "area": area, "iscrowd": int(is_crowd)}
        for image_id, record in enumerate(records, start=1)
        for label, bbox, area, is_crowd in _objects(record, classes)
    )
    return {
        "info": {"description": "Written by roaddet"},
        "images": [
            {"id": image_id, "file_name": record.name, "width": record.width, "height": record.height}
            for image_id, record in enumerate(records, start=1)
        ],
        "annotations": [{"id": number, **entry} for number, entry in enumerate(objects, start=1)],
        "categories": [{"id": class_id, "name": name} for class_id, name in enumerate(classes, start=1)],
    }


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], sides(boxes)], axis=1)


def _objects(record: Record, classes: Sequence[str]) -> Iterator[tuple[int, list[float], float, bool]]:
    """Yield the label, `bbox`, area and crowd flag of each box and of each crowd region of `classes`."""
    sizes = areas(record.boxes) if record.areas is None else record.areas
    rows = zip(record.labels.tolist(), to_xywh(record.boxes).tolist(), sizes.tolist(), strict=True)
    yield from ((*row, False) for row in rows)
    for name, box in record.crowds:
        if name in classes:
            bbox = to_xywh(np.array([box]))[0].tolist()
            yield classes.index(name), bbox, bbox[2] * bbox[3], True


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"The COCO file {path} is broken: the field {error} is missing.") from None
    except ValueError as error:
        raise UserError(f"The COCO file {path} is broken: {error}.") from None
    except (TypeError, AttributeError):
        raise UserError(f"The COCO file {path} is broken: expected lists of objects.") from None


def _is_label_studios(document: dict[str, Any]) -> bool:
    return isinstance(info := document.get("info"), dict) and info.get("contributor") == "Label Studio"


def _is_crowd(entry: dict[str, Any]) -> bool:
    """Read `iscrowd`, and not `ignore`, which pycocotools overwrites with it."""
    # CVAT, known by its `attributes`, also sets the flag on every object that was painted as a mask.
    is_cvat_mask = "attributes" in entry and isinstance(entry.get("segmentation"), dict)
    return entry.get("iscrowd") in (1, "1") and not is_cvat_mask


def _area(entry: dict[str, Any], box_area: float) -> float:
    """Return the area by which COCO calls an object small, medium or large. Tools often leave it out."""
    with suppress(KeyError, ValueError):
        if (area := finite(entry["area"])) >= 0:
            return area
    return box_area


def _upright(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the entry with a plain `bbox`, where it has only polygons, or a box that CVAT has rotated."""
    polygons, attributes = entry.get("segmentation"), entry.get("attributes")
    if not entry.get("bbox") and polygons and isinstance(polygons, list):
        box = hull(list(chain.from_iterable(polygons)) if isinstance(polygons[0], list) else polygons)
    elif isinstance(attributes, dict) and attributes.get("rotation") and not polygons:
        x, y, width, height = box_array([entry["bbox"]])[0].tolist()
        box = rotated([x, y, x + width, y + height], finite(attributes["rotation"]))
    else:
        return entry
    return entry | {"bbox": to_xywh(np.array([box]))[0].tolist()}


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _by_id(document: dict[str, Any], section: str) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for entry in document[section]:
        if entries.setdefault(_id(entry["id"]), entry) != entry:
            raise ValueError(f"two {section} have the id {entry['id']}")
    return entries


def _positions(entries: list[Any], field: str, known: Iterable[str]) -> np.ndarray:
    """Return where the id in each entry's `field` stands among the `known` ones."""
    written = [entry[field] for entry in entries]
    position_of = {key: position for position, key in enumerate(known)}
    try:
        position_of_written = {value: position_of[_id(value)] for value in dict.fromkeys(written)}
    except KeyError as unknown:
        raise ValueError(f"a box has {field} {unknown.args[0]}, which the labels do not list") from None
    return np.fromiter(map(position_of_written.__getitem__, written), np.int64, len(written))


def _grouped_by_image(entries: list[Any], images: dict[str, Any]) -> tuple[np.ndarray, dict[str, slice]]:
    """Return the order that sorts the entries by image, and each image's rows in that order."""
    owners = _positions(entries, "image_id", images)
    ends = np.bincount(owners, minlength=len(images)).cumsum().tolist()
    return owners.argsort(kind="stable"), dict(zip(images, map(slice, [0, *ends], ends), strict=True))


def _boxes_and_classes(
    entries: list[Any], categories: dict[str, str]
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Return boxes, labels and the names that those index. Categories that share a name become one class."""
    boxes = box_array([entry["bbox"] for entry in entries])
    boxes[:, 2:] += boxes[:, :2]
    names = tuple(dict.fromkeys(categories.values()))
    label_of_category = np.array([names.index(name) for name in categories.values()], np.int64)
    return boxes, label_of_category[_positions(entries, "category_id", categories)], names
