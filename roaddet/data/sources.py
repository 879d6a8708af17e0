"""Finding the labels among a data set's files, in whichever format they are."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import MAX_LABEL_BYTES, read_json
from roaddet.core.labelled import Annotation
from roaddet.data.checking import Labelled
from roaddet.data.layout import Listing, PathIndex, is_in_label_folder, pair_by_stem
from roaddet.data.tally import Tally
from roaddet.data.yolo_layout import label_files, names_of_ids
from roaddet.formats import coco, cvat, labelme, voc, yolo
from roaddet.formats.images import read_header
from roaddet.formats.xml_files import read_root

_NO_PICTURE = "label files left out, picture not found"
_NAMES_SHOWN = 12
# A data set has a few files that cover many images each. Beyond these, it has a file for each image.
_FILES_TO_PROBE = 3


class NoLabels(UserError):
    """The folder has no boxes at all, though it may be a classifier's data set."""


class LabelFinder:
    """Reads the labels of `listing`. `classes` names YOLO's ids where no file does."""

    def __init__(self, listing: Listing, classes: Sequence[str] | None, tally: Tally) -> None:
        self._listing = listing
        self._classes = classes
        self._tally = tally
        self._seen: set[Path | None] = set()
        self.coco_files: list[coco.CocoLabels] = []
        self.declared: tuple[str, ...] = ()  # the classes in the order of their ids

    def find(self) -> list[Labelled]:
        listing = self._listing
        xml_files, json_files = listing.with_suffix(".xml"), listing.with_suffix(".json")
        xml_pairs = pair_by_stem(listing, xml_files, self._tally)
        if any(xml_pairs.values()):
            return self._all_of(self._one_file_each(xml_pairs, voc.read))
        stems = {image.stem for image in listing.images}
        if any(_is_labelme(path) for path in [p for p in json_files if p.stem in stems][:_FILES_TO_PROBE]):
            return self._all_of(
                self._one_file_each(pair_by_stem(listing, json_files, self._tally), labelme.read)
            )

        text_files = label_files(listing)
        has_yolo_labels = any(path.stem in stems for path in text_files)
        found = []
        for path in json_files + (xml_files if listing.images else xml_files[:1]):
            # Beside YOLO labels, an unreadable file of another kind is none of ours.
            with suppress(UserError) if has_yolo_labels else self._tally.reading():
                found += self.whole_file(path, must_be_labels=False)
        if found or self.coco_files:
            return self._all_of(found)
        if has_yolo_labels:
            return self.yolo(pair_by_stem(listing, text_files, self._tally))
        if self._tally.broken:
            return []
        if not listing.images and (xml_files or any(map(_is_labelme, json_files[:_FILES_TO_PROBE]))):
            read = voc.read if xml_files else labelme.read
            return self._one_file_each(dict.fromkeys(xml_files or json_files), read)
        if not listing.images:
            raise NoLabels(f"{listing.root} holds no images.")
        raise NoLabels(
            f"Found no labels for the images in {listing.root}. Expected a .xml (Pascal VOC), .txt (YOLO) or "
            ".json (LabelMe) file named like each image. For COCO or CVAT, give the label file as the path."
        )

    def whole_file(self, path: Path, must_be_labels: bool = True) -> list[Labelled]:
        """The images of a COCO or CVAT file, in its own order."""
        if path.suffix.lower() == ".xml":
            root = read_root(path, MAX_LABEL_BYTES)
            if root.tag == cvat.ROOT_TAG:
                labels = cvat.parse(root, path)
                for kind, count in labels.other_shapes.items():
                    self._tally.add(f"shapes left out, as a <{kind}> is no box", path.name, count)
                return self._with_pictures(labels.images, path)
        else:
            document = read_json(path)
            if isinstance(document, list) and any(_is_label_studio_task(task) for task in document[:1]):
                raise UserError(
                    f"{path} is in Label Studio's own format. Export as COCO, YOLO or Pascal VOC."
                )
            if coco.is_labels(document) or (must_be_labels and not labelme.is_labels(document)):
                self.coco_files.append(coco.parse_labels(document, path))
                self.declared = tuple(dict.fromkeys(self.coco_files[-1].categories.values()))
                self._tally.add(
                    "crowd regions, kept only for scoring and COCO",
                    path.name,
                    self.coco_files[-1].crowd_regions,
                )
                return self._with_pictures(self.coco_files[-1].images.values(), path)
        if must_be_labels:
            raise UserError(f"{path} is not a COCO or CVAT file. For a file for each image, give the folder.")
        return []

    def yolo(
        self, pairs: dict[Path, Path | None], names: tuple[Sequence[str], Path] | None = None
    ) -> list[Labelled]:
        """`names` are those of the ids, with the file that gave them."""
        id_names, names_file = names or names_of_ids(self._listing, self._classes)
        self.declared = tuple(dict.fromkeys(id_names))
        if id_names:
            listed = ", ".join(f"{class_id}={name}" for class_id, name in enumerate(id_names[:_NAMES_SHOWN]))
            self._tally.remarks.append(f"YOLO ids are named by {names_file or 'classes='}: {listed}")
        label_of = {image: label_file for label_file, image in pairs.items() if image}
        label_folders = {label_file.parent for label_file in label_of.values()}
        for label_file in (label_file for label_file, image in pairs.items() if image is None):
            if label_file.parent in label_folders or is_in_label_folder(self._listing.name_of(label_file)):
                self._tally.add(_NO_PICTURE, label_file.name)

        # YOLO tools write no file for an undamaged image, but a folder without any is simply unlabelled.
        labelled_folders, found = {image.parent for image in label_of}, []
        for image in self._listing.images:
            if image.parent not in labelled_folders:
                continue
            self._seen.add(image)
            with self._tally.reading():
                header = read_header(image)
                if image in label_of:
                    annotation = yolo.read(label_of[image], id_names, *header.upright_size, names_file)
                else:
                    annotation = Annotation.from_names([], [], source=image)
                    self._tally.add("images without a label file, taken as undamaged", image.name)
                found.append(Labelled(annotation, self._listing.name_of(image), image, header))
        return self._all_of(found)

    def _all_of(self, found: list[Labelled]) -> list[Labelled]:
        for image in self._listing.images:
            if image not in self._seen:
                self._tally.add("images left out, no labels found", image.name)
        return found

    def _one_file_each(
        self, pairs: dict[Path, Path | None], read: Callable[[Path], Annotation]
    ) -> list[Labelled]:
        found = []
        for label_file, image in pairs.items():
            if image is None and self._listing.images:
                self._tally.add(_NO_PICTURE, label_file.name)
                continue
            self._seen.add(image)
            with self._tally.reading():
                annotation = read(label_file)
                if image is None:  # its stated name goes stale when files are renamed, all but the extension
                    suffix = Path(annotation.file_name or "").suffix or ".jpg"
                    annotation = replace(annotation, file_name=label_file.stem + suffix)
                found.append(self._labelled(annotation, image))
        return found

    def _with_pictures(self, annotations: Iterable[Annotation], source: Path) -> list[Labelled]:
        listing, source = self._listing, source.absolute()
        # annotations/instances_val.json means val/0001.jpg, never train/0001.jpg
        folders = {image.parent for image in listing.images}
        own = {
            f
            for f in folders
            if any(f"_{source.stem}".endswith(f"_{p}") for p in listing.name_of(f).split("/") if p)
        }
        pictures = [image for image in listing.images if image.parent in (own or folders)]
        index = PathIndex((listing.name_of(image), image) for image in pictures)
        by_stem: PathIndex[Path] | None = None
        label_folder, found = listing.name_of(source.parent), []
        for annotation in annotations:
            name = str(annotation.file_name)
            if PureWindowsPath(name).anchor or ".." in name.split("/"):  # a path on the labeller's computer
                name = name if index.find(name) else PureWindowsPath(name).name
            images = index.find(f"{label_folder}/{name}".lstrip("/")) or index.find(name)
            if not images and not Path(name).suffix:  # a video's frame
                by_stem = by_stem or PathIndex((listing.name_of(i.with_suffix("")), i) for i in pictures)
                images = by_stem.find(name)
            if len(images) > 1:
                raise UserError(f"{name} in {source} could be {images[0]} or {images[1]}. Rename one.")
            self._seen.update(images)
            with self._tally.reading():
                found.append(self._labelled(annotation, images[0] if images else None))
        return found

    def _labelled(self, annotation: Annotation, image: Path | None) -> Labelled:
        if image is None:
            return Labelled(annotation, str(annotation.file_name), None, None)
        return Labelled(annotation, self._listing.name_of(image), image, read_header(image))


def _is_labelme(path: Path) -> bool:
    try:
        return labelme.is_labels(read_json(path))
    except UserError:
        return True  # it is named like a picture, so reading it must report the damage


def _is_label_studio_task(task: object) -> bool:
    return isinstance(task, dict) and "annotations" in task and "data" in task
