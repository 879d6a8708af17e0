"""Finding the labels among a data set's files, in whichever format they are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import MAX_LABEL_BYTES, absolute_path, read_json
from roaddet.core.labelled import Annotation
from roaddet.data.layout.listing import Listing
from roaddet.data.layout.pairing import pair_by_stem, pictures_in_doubt, pictures_named
from roaddet.data.layout.yolo import RowMeaning, label_files, row_meaning
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders.checking import Labelled
from roaddet.formats import coco, cvat, labelme, masks, voc, yolo
from roaddet.formats.images import read_header
from roaddet.formats.xml_files import read_root

COLOUR_NAMES = "labelmap.txt"

_NO_PICTURE = "label files left out, picture not found"
_OTHER_TASK = re.compile("^(captions|image_info|labels|panoptic|person_keypoints|stuff)_")
_INSTANCE_MASKS = "SegmentationObject"  # VOC's second kind, whose colours are no classes
_NAMES_SHOWN = 12
# A data set has a few files that cover many images each. Beyond these, it has a file for each image.
_FILES_TO_PROBE = 3


class NoLabels(UserError):
    """The folder has no boxes at all, though it may be a classifier's data set."""


@dataclass(frozen=True)
class Candidate:
    """An image with labels, which are read only if its split is wanted."""

    file: Path  # the picture or, without one, where its labels place it
    has_picture: bool
    load: Callable[[], Labelled]
    listed_in: tuple[str, ...] = ()  # the folders and stem of a file for many images, and then its subset
    coco_entry: tuple[int, str] | None = None  # which of `coco_files`, and the id there


class LabelFinder:
    """Reads the labels of `listing`. `classes` names YOLO's ids where no file does."""

    def __init__(self, listing: Listing, classes: Sequence[str] | None, load_report: LoadReport) -> None:
        self._listing = listing
        self._classes = classes
        self._load_report = load_report
        self._seen: set[Path | None] = set()
        self.coco_files: list[coco.CocoLabels] = []
        self.declared: tuple[str, ...] = ()  # the classes in the order of their ids

    def find(self) -> list[Candidate]:
        listing = self._listing
        xml_files, json_files = listing.with_suffix(".xml"), listing.with_suffix(".json")
        xml_pairs = pair_by_stem(listing, xml_files, self._load_report)
        if any(xml_pairs.values()):
            found = self._one_file_each(xml_pairs, voc.read)
            return self._all_of(found + self._labelme_for_the_rest() + self._yolo_for_the_rest())
        named_alike = [
            path for path, image in pair_by_stem(listing, json_files, LoadReport(broken=[])).items() if image
        ]
        if any(map(_is_labelme, named_alike[:_FILES_TO_PROBE])):
            found = self._one_file_each(pair_by_stem(listing, json_files, self._load_report), labelme.read)
            return self._all_of(found + self._yolo_for_the_rest())

        doubts = LoadReport(broken=[])
        text_pairs = pair_by_stem(listing, label_files(listing), doubts)
        has_yolo_labels = any(text_pairs.values()) or bool(doubts.broken)
        found = []
        for path in _without_other_tasks(json_files) + (xml_files if listing.images else xml_files[:1]):
            # Beside YOLO labels, an unreadable file of another kind is none of ours.
            with suppress(UserError) if has_yolo_labels else self._load_report.reading():
                found += self.whole_file(path, must_be_labels=False)
        if found or self.coco_files:
            return self._all_of(found)
        if has_yolo_labels:
            if doubts.broken:
                text_pairs = pair_by_stem(listing, label_files(listing), self._load_report)
            return self.yolo(text_pairs, row_meaning(listing, self._classes))
        if listing.masks:
            return self._all_of(self._masks())
        if self._load_report.broken:
            return []
        if not listing.images and (xml_files or any(map(_is_labelme, json_files[:_FILES_TO_PROBE]))):
            read = voc.read if xml_files else labelme.read
            return self._one_file_each(dict.fromkeys(xml_files or json_files), read)
        if not listing.images:
            raise NoLabels(f"{listing.root} holds no images.")
        raise NoLabels(
            f"Found no labels for the images in {listing.root}. Expected a .xml (Pascal VOC), .txt (YOLO) or "
            ".json (LabelMe) file named like each image, or PNG masks. For COCO or CVAT, give the label "
            "file as the path."
        )

    def whole_file(self, path: Path, must_be_labels: bool = True) -> list[Candidate]:
        """The images of a COCO or CVAT file, in its own order."""
        if path.suffix.lower() == ".xml":
            root = read_root(path, MAX_LABEL_BYTES)
            if root.tag == cvat.ROOT_TAG:
                labels = cvat.parse(root, path)
                for kind, count in labels.other_shapes.items():
                    self._load_report.add(f"shapes left out, as a <{kind}> is no box", path.name, count)
                pairs = zip(self._with_pictures(labels.images, path), labels.subsets, strict=True)
                return [replace(each, listed_in=(*each.listed_in, subset)) for each, subset in pairs]
        else:
            document = read_json(path)
            if isinstance(document, list) and any(_is_label_studio_task(task) for task in document[:1]):
                raise UserError(
                    f"{path} is in Label Studio's own format. Export as COCO, YOLO or Pascal VOC."
                )
            if not must_be_labels and coco.is_labels(document) and "annotations" not in document:
                return []  # how COCO lists the images of a test set
            if coco.is_labels(document) or (must_be_labels and not labelme.is_labels(document)):
                self.coco_files.append(coco.parse_labels(document, path))
                self.declared = tuple(dict.fromkeys(self.coco_files[-1].categories.values()))
                self._load_report.add(
                    "crowd regions, kept only for scoring and COCO",
                    path.name,
                    self.coco_files[-1].crowd_regions,
                )
                images, number = self.coco_files[-1].images, len(self.coco_files) - 1
                entries = zip(self._with_pictures(images.values(), path), images, strict=True)
                return [replace(each, coco_entry=(number, key)) for each, key in entries]
        if must_be_labels:
            raise UserError(f"{path} is not a COCO or CVAT file. For a file for each image, give the folder.")
        return []

    def yolo(self, pairs: Mapping[Path, Path | None], meaning: RowMeaning) -> list[Candidate]:
        listing = self._listing
        self._declare(meaning)
        label_of = {image: label_file for label_file, image in pairs.items() if image}
        unmatched = [path for path in label_files(listing) if not pairs.get(path) and yolo.has_rows(path)]
        for label_file in unmatched:
            self._load_report.add(_NO_PICTURE, label_file.name)

        # YOLO tools write no file for an undamaged image, but a folder without any is simply unlabelled.
        labelled_folders = {image.parent for image in label_of}
        images = [image for image in listing.images if image.parent in labelled_folders]
        self._seen.update(images)
        in_doubt = pictures_in_doubt(listing, [i for i in images if i not in label_of], unmatched)
        for image in in_doubt:
            self._load_report.add(
                "images without a label file left out, as an unmatched one may be theirs", image.name
            )
        return self._all_of(
            [self._yolo_image(i, label_of.get(i), meaning) for i in images if i not in in_doubt]
        )

    def _declare(self, meaning: RowMeaning) -> None:
        self.declared = tuple(dict.fromkeys(meaning.names))
        if meaning.names:
            listed = ", ".join(f"{number}={name}" for number, name in enumerate(meaning.names[:_NAMES_SHOWN]))
            self._load_report.remarks.append(
                f"YOLO ids are named by {meaning.names_file or 'classes='}: {listed}"
            )

    def _yolo_image(self, image: Path, label_file: Path | None, meaning: RowMeaning) -> Candidate:
        def load() -> Labelled:
            header = read_header(image)
            if label_file:
                annotation = yolo.read(
                    label_file,
                    meaning.names,
                    *header.upright_size,
                    meaning.names_file,
                    meaning.keypoint_numbers,
                )
            else:
                annotation = Annotation.from_names([], [], source=image)
                self._load_report.add("images without a label file, taken as undamaged", image.name)
            return Labelled(annotation, self._listing.name_of(image), image, header)

        return Candidate(image, True, load)

    def _pairs_for_the_rest(self, files: Sequence[Path]) -> dict[Path, Path]:
        """Pair `files` with the pictures that have no labels yet, as where LabelImg's format was switched."""
        if self._seen.issuperset(self._listing.images):
            return {}
        pairs = pair_by_stem(self._listing, files, LoadReport(broken=[]))
        return {path: image for path, image in pairs.items() if image and image not in self._seen}

    def _labelme_for_the_rest(self) -> list[Candidate]:
        pairs = self._pairs_for_the_rest(self._listing.with_suffix(".json"))
        return self._one_file_each({path: pairs[path] for path in pairs if _is_labelme(path)}, labelme.read)

    def _yolo_for_the_rest(self) -> list[Candidate]:
        pairs = self._pairs_for_the_rest(label_files(self._listing))
        if not any(map(yolo.has_rows, pairs)):
            return []
        meaning = row_meaning(self._listing, self._classes)
        self._seen.update(pairs.values())
        if not meaning.names:
            for path in pairs:
                self._load_report.add(
                    "YOLO files beside another format left out, as no classes.txt names their ids", path.name
                )
            return []
        self._declare(meaning)
        return [self._yolo_image(image, path, meaning) for path, image in pairs.items()]

    def _masks(self) -> list[Candidate]:
        listing, by_photo = self._listing, defaultdict(list)
        legends = [path for path in listing.others if path.name.lower() == COLOUR_NAMES]
        legend = next(filter(Path.is_file, [listing.root / COLOUR_NAMES, *legends]), None)
        colour_names = masks.read_colour_names(legend) if legend else {}
        id_names = row_meaning(listing, None).names
        for mask in listing.masks:
            if mask.photo is None:
                self._load_report.add(_NO_PICTURE, mask.path.name)
            elif mask.name and not masks.is_damage(mask.name):
                self._load_report.add(f"masks left out, as {mask.name} is no damage", mask.path.name)
            elif _INSTANCE_MASKS not in mask.path.parts:
                by_photo[mask.photo].append(mask)
        self._seen.update(by_photo)
        # A photograph that lacks a class's mask may be the owner of one that matched no photograph.
        classes = {mask.name for own in by_photo.values() for mask in own}
        has_strays = any(mask.photo is None for mask in listing.masks)
        for photo, own in list(by_photo.items()):
            if has_strays and classes != {mask.name for mask in own}:
                self._load_report.add(
                    "images that lack a mask left out, as an unmatched one may be theirs", photo.name
                )
                del by_photo[photo]

        def load(photo: Path) -> Labelled:
            header = read_header(photo)
            layers = [masks.read(mask.path, mask.name, colour_names, id_names) for mask in by_photo[photo]]
            if len({layer.stated_size for layer in layers}) > 1:
                raise UserError(f"The masks of {photo} differ in size. Give them the picture's.")
            boxes = np.concatenate([layer.boxes for layer in layers])
            names = [name for layer in layers for name in layer.names]
            size = layers[0].stated_size
            # A mask of any size covers its whole picture.
            if size and size not in (header.stored_size, header.upright_size):
                boxes, size = boxes * np.tile(np.divide(header.upright_size, size), 2), None
            annotation = Annotation.from_names(boxes, names, source=layers[0].source, stated_size=size)
            return Labelled(annotation, listing.name_of(photo), photo, header)

        return [Candidate(photo, True, partial(load, photo)) for photo in listing.images if photo in by_photo]

    def _all_of(self, found: list[Candidate]) -> list[Candidate]:
        for image in self._listing.images:
            if image not in self._seen:
                self._load_report.add("images left out, no labels found", image.name)
        return found

    def _one_file_each(
        self, pairs: Mapping[Path, Path | None], read: Callable[[Path], Annotation]
    ) -> list[Candidate]:
        def load(label_file: Path, image: Path | None) -> Labelled:
            annotation = read(label_file)
            if image is None:  # its stated name goes stale when files are renamed, all but the extension
                suffix = Path(annotation.file_name or "").suffix or ".jpg"
                annotation = replace(annotation, file_name=label_file.stem + suffix)
            return self._labelled(annotation, image)

        found = []
        for label_file, image in pairs.items():
            if image is None and self._listing.images:
                self._load_report.add(_NO_PICTURE, label_file.name)
            else:
                self._seen.add(image)
                found.append(Candidate(image or label_file, bool(image), partial(load, label_file, image)))
        return found

    def _with_pictures(self, annotations: Iterable[Annotation], source: Path) -> list[Candidate]:
        annotations, source = list(annotations), absolute_path(source)
        names = [str(annotation.file_name) for annotation in annotations]
        images = pictures_named(self._listing, names, source)
        self._seen.update(images)
        listed_in = (*self._listing.name_of(source).split("/")[:-1], source.stem)
        return [
            Candidate(
                image or source.parent / name.lstrip("/"),
                bool(image),
                partial(self._labelled, annotation, image),
                listed_in,
            )
            for annotation, name, image in zip(annotations, names, images, strict=True)
        ]

    def _labelled(self, annotation: Annotation, image: Path | None) -> Labelled:
        if image is None:
            return Labelled(annotation, str(annotation.file_name), None, None)
        return Labelled(annotation, self._listing.name_of(image), image, read_header(image))


def _without_other_tasks(json_files: Sequence[Path]) -> list[Path]:
    """Leave out captions_val.json and its like beside instances_val.json, which has the same pictures."""
    known = set(json_files)
    return [
        path
        for path in json_files
        if not (
            _OTHER_TASK.match(path.name) and path.with_name(_OTHER_TASK.sub("instances_", path.name)) in known
        )
    ]


def _is_labelme(path: Path) -> bool:
    try:
        return labelme.is_labels(read_json(path))
    except UserError:
        return True  # it is named like a picture, so reading it must report the damage


def _is_label_studio_task(task: object) -> bool:
    return isinstance(task, dict) and "annotations" in task and "data" in task
