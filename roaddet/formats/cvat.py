"""CVAT's own XML, for images and for video: one file for a whole task or project."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.labelled import Annotation
from roaddet.formats.shapes import hull, rotated
from roaddet.formats.values import class_name, finite, stated_size, whole
from roaddet.formats.xml_files import Element

ROOT_TAG = "annotations"
_BOXED_SHAPES = frozenset({"box", "polygon", "polyline", "ellipse", "mask"})
_MOST_FRAMES = 5_000_000

_Shapes = list[tuple[str | None, Element]]  # each with its label


@dataclass(frozen=True)
class CvatLabels:
    images: list[Annotation]  # a frame's `file_name` has no extension
    other_shapes: Counter[str]  # left out: points, tags, cuboids and skeletons
    subsets: list[str]  # of each image; empty where it has none


def parse(root: Element, path: Path) -> CvatLabels:
    other_shapes: Counter[str] = Counter()

    def annotation(name: str, size: tuple[int, int] | None, shapes: _Shapes) -> Annotation:
        boxes, names = [], []
        for label, shape in shapes:
            if shape.tag not in _BOXED_SHAPES:
                other_shapes[str(shape.tag)] += 1
            else:
                boxes.append(_box(shape))
                names.append(class_name(label))
        return Annotation.from_names(boxes, names, source=path, file_name=name, stated_size=size)

    try:
        images = [
            annotation(
                # A project's export puts each subset's images into a folder of that name.
                "/".join(filter(None, [image.get("subset"), str(image.attrib["name"]).replace("\\", "/")])),
                stated_size(image.get("width"), image.get("height")),
                [(shape.get("label"), shape) for shape in image.iterchildren("*")],
            )
            for image in root.iterchildren("image")
        ]
        if not images:
            size = stated_size(*(root.findtext(f"meta//original_size/{s}") for s in ("width", "height")))
            images = [annotation(f"frame_{n:06d}", size, shapes) for n, shapes in _frames(root).items()]
    except KeyError as error:
        raise UserError(f"The CVAT file {path} is broken: the attribute {error} is missing.") from None
    except ValueError as error:
        raise UserError(f"The CVAT file {path} is broken: {error}.") from None
    of_all = root.findtext("meta/*/subset") or ""
    subsets = [image.get("subset") or of_all for image in root.iterchildren("image")]
    return CvatLabels(images, other_shapes, subsets or [of_all] * len(images))


def _frames(root: Element) -> dict[int, _Shapes]:
    """Return the visible shapes of every frame of a video, also of those without any."""
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise ValueError("it holds several videos; export the project as `CVAT for images`")
    frames: dict[int, _Shapes] = defaultdict(list)
    first, last = (root.findtext(f"meta//{end}_frame") for end in ("start", "stop"))
    if first and last:
        step = re.search(r"step=([1-9]\d*)", root.findtext("meta//frame_filter") or "")
        numbers = range(whole(first), whole(last) + 1, int(step[1]) if step else 1)
        if numbers[_MOST_FRAMES:]:
            raise ValueError(f"it has over {_MOST_FRAMES:,} frames")
        frames.update((number, []) for number in numbers)
    for track in root.iterchildren("track"):
        # A skeleton's track may hold a track for each of its points, in place of shapes.
        for shape in track.xpath("*[not(self::track or self::attribute)] | track[1]/*[@frame]"):
            if shape.get("outside") != "1":
                frames[whole(shape.attrib["frame"])].append((track.get("label"), shape))
    return dict(sorted(frames.items()))


def _box(shape: Element) -> list[float]:
    def numbers(*names: str) -> list[float]:
        return [finite(shape.attrib[name]) for name in names]

    degrees = finite(shape.get("rotation", 0))
    if shape.tag == "box":
        return rotated(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return rotated([x - across, y - down, x + across, y + down], degrees, is_ellipse=True)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    return hull(re.split("[,;]", str(shape.attrib["points"])))
