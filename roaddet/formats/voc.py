"""Pascal VOC XML. Coordinates are taken as written, so that RDD labels and submissions share one frame."""

from pathlib import Path
from xml.etree import ElementTree

from roaddet.core.errors import UserError, first_line
from roaddet.core.files import write_text
from roaddet.core.labelled import Annotation, Record
from roaddet.formats.numbers import finite, stated_size

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path) -> Annotation:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise UserError(f"The label file {path} is broken: {first_line(error)}. Mend or remove it.") from None
    if root.tag.rpartition("}")[2] != "annotation":
        raise UserError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")

    boxes, names = [], []
    for position, element in enumerate(root.iterfind(".//{*}object"), start=1):
        try:
            names.append(_text(element, "name"))
            boxes.append([finite(_text(element, "bndbox/{*}" + edge)) for edge in _EDGES])
        except ValueError as error:
            raise UserError(f"The label file {path} is broken: object {position}: {error}.") from None
    return Annotation.from_names(
        boxes,
        names,
        source=path,
        file_name=root.findtext("{*}filename", "").strip() or None,
        stated_size=stated_size(root.findtext("{*}size/{*}width"), root.findtext("{*}size/{*}height")),
    )


def write(path: Path, record: Record) -> None:
    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = str(value)

    root = ElementTree.Element("annotation")
    add(root, filename=Path(record.name).name)
    add(ElementTree.SubElement(root, "size"), width=record.width, height=record.height, depth=3)
    for box, name in zip(record.boxes.tolist(), record.names, strict=True):
        element = ElementTree.SubElement(root, "object")
        add(element, name=name)
        edges = {edge: f"{value:.12g}" for edge, value in zip(_EDGES, box, strict=True)}
        add(ElementTree.SubElement(element, "bndbox"), **edges)
    ElementTree.indent(root)
    write_text(path, ElementTree.tostring(root, encoding="unicode") + "\n")


def _text(element: ElementTree.Element, child: str) -> str:
    text = element.findtext("{*}" + child, "").strip()
    if not text:
        raise ValueError(f"<{child.rpartition('}')[2]}> is missing or empty")
    return text
