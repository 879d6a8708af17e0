"""Pascal VOC XML. Coordinates are taken as written, so that RDD labels and submissions share one frame."""

from pathlib import Path

from lxml import etree

from roaddet.core.errors import UserError
from roaddet.core.files import MAX_IMAGE_LABEL_BYTES, write_text
from roaddet.core.labelled import Annotation, Record
from roaddet.formats.shapes import hull, rotated
from roaddet.formats.values import class_name, finite, stated_size
from roaddet.formats.xml_files import Element, read_root

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path) -> Annotation:
    root = read_root(path, MAX_IMAGE_LABEL_BYTES)
    if root.tag != "annotation":
        raise UserError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")
    boxes, names = [], []
    for position, element in enumerate(root.iter("object"), start=1):
        try:
            fields = _children(element)
            names.append(class_name(_text(fields, "name")))
            boxes.append(_box(fields))
        except ValueError as error:
            raise UserError(f"The label file {path} is broken: object {position}: {error}.") from None
    if not boxes and next(root.iter("bndbox"), None) is not None:
        raise UserError(f"The label file {path} is broken: it has a <bndbox> outside any <object>.")
    fields = _children(root)
    size = {tag: child.text for tag, child in _children(fields.get("size")).items()}
    return Annotation.from_names(
        boxes,
        names,
        source=path,
        file_name=(fields["filename"].text or "").strip() if "filename" in fields else None,
        stated_size=stated_size(size.get("width"), size.get("height")),
    )


def to_text(record: Record) -> str:
    def add(parent: Element, **children: object) -> None:
        for tag, value in children.items():
            try:
                etree.SubElement(parent, tag).text = str(value)
            except ValueError:
                raise UserError(f"XML cannot hold the name {value!r}. Rename it.") from None

    root = etree.Element("annotation")
    add(root, filename=Path(record.name).name)
    add(etree.SubElement(root, "size"), width=record.width, height=record.height, depth=3)
    for box, name in zip(record.boxes.tolist(), record.names, strict=True):
        element = etree.SubElement(root, "object")
        add(element, name=name, pose="Unspecified", truncated=0, difficult=0)
        edges = {edge: f"{value:.12g}" for edge, value in zip(_EDGES, box, strict=True)}
        add(etree.SubElement(element, "bndbox"), **edges)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def write(path: Path, record: Record) -> None:
    write_text(path, to_text(record))


def _box(fields: dict[str, Element]) -> list[float]:
    if "bndbox" not in fields and "polygon" in fields:  # as <x1>, <y1>..., or as <pt><x>, <y>
        corners = fields["polygon"].iter()
        return hull([corner.text for corner in corners if str(corner.tag).rstrip("0123456789") in ("x", "y")])
    edges = _children(fields.get("bndbox"))
    box = [finite(_text(edges, edge)) for edge in _EDGES]
    for attribute in fields.get("attributes", ()):  # where CVAT keeps a box's rotation
        if attribute.findtext("name") == "rotation":
            return rotated(box, finite(attribute.findtext("value")))
    return box


def _children(element: Element | None) -> dict[str, Element]:
    """Return the first of each tag. Several times faster than `find`."""
    return {} if element is None else {str(child.tag): child for child in element.iterchildren(reversed=True)}


def _text(fields: dict[str, Element], tag: str) -> str:
    text = (fields[tag].text or "").strip() if tag in fields else ""
    if not text:
        raise ValueError(f"<{tag}> is missing or empty")
    return text
