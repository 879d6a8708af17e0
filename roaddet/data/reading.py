"""Reading a data set in whichever format its path holds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import read_json
from roaddet.core.labelled import Annotation, Record
from roaddet.data.checking import checked_record
from roaddet.data.dataset import Dataset, Tally
from roaddet.data.layout import Listing, PathIndex, list_dataset, pair_by_stem
from roaddet.formats import coco, voc, yolo
from roaddet.formats.images import read_header

_NAMES_FILE_LEVELS_UP = 2
_NAMES_SHOWN = 12


def read_dataset(path: Path, classes: Sequence[str] | None = None) -> Dataset:
    """Read a Pascal VOC, COCO or YOLO folder, or a COCO file.

    `classes` defaults to every label found. For YOLO labels without a names file, it names the ids.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    tally = Tally()
    labels = None
    if path.is_dir():
        records, labels = _read_folder(path, classes, tally)
    elif path.suffix.lower() == ".json":
        labels = coco.parse_labels(read_json(path), path)
        folder = path.absolute().parent
        listing = list_dataset(folder.parent if folder.name.lower() == "annotations" else folder)
        records = _coco_records(listing, labels, tally)
    elif path.name in yolo.NAMES_FILES:
        raise UserError(
            f"Give the folder of one split, such as {path.parent / 'train'}. It finds {path.name} itself."
        )
    else:
        raise UserError(
            f"{path} is not a data set. Give a folder of images and labels, or a COCO .json file."
        )
    if not records:
        raise UserError(f"{path} lists no images.")
    _refuse_repeats(records, path)

    found = tuple(sorted({name for record in records for name in record.names}, key=_numbers_in_order))
    if classes is None:
        classes = [name for name in found if not _is_negative_id(name)]
    return Dataset(path, records, found, tally, coco=labels).with_classes(classes)


def _read_folder(
    folder: Path, classes: Sequence[str] | None, tally: Tally
) -> tuple[list[Record], coco.CocoLabels | None]:
    listing = list_dataset(folder)
    xml_pairs = pair_by_stem(listing, listing.with_suffix(".xml"))
    if any(xml_pairs.values()) or (xml_pairs and not listing.images):
        return _voc_records(listing, xml_pairs, tally), None

    text_files = [path for path in listing.with_suffix(".txt") if path.name not in yolo.NAMES_FILES]
    stems = {image.stem for image in listing.images}
    has_yolo_labels = any(path.stem in stems for path in text_files)
    if files := _coco_files(listing, skip_broken=has_yolo_labels):
        records = [record for labels in files for record in _coco_records(listing, labels, tally)]
        _unlabelled(listing, records, tally)
        return records, files[0] if len(files) == 1 else None
    if has_yolo_labels:
        return _yolo_records(listing, pair_by_stem(listing, text_files), classes, tally), None
    if not listing.images:
        raise UserError(f"{folder} holds no images.")
    raise UserError(
        f"Found no labels for the images in {folder}. Expected a Pascal VOC .xml or YOLO .txt file "
        "named like each image. For COCO, give the .json file as the path."
    )


def _coco_files(listing: Listing, skip_broken: bool) -> list[coco.CocoLabels]:
    files = []
    for path in listing.with_suffix(".json"):
        try:
            document = read_json(path)
        except UserError:
            if skip_broken:
                continue
            raise
        if coco.is_labels(document):
            files.append(coco.parse_labels(document, path))
    return files


def _record(listing: Listing, annotation: Annotation, image: Path | None, tally: Tally) -> Record:
    if image is None:
        return checked_record(annotation, annotation.file_name or annotation.source.stem, None, None, tally)
    return checked_record(annotation, listing.name_of(image), image, read_header(image), tally)


def _voc_records(listing: Listing, pairs: dict[Path, Path | None], tally: Tally) -> list[Record]:
    records = []
    for label_file, image in pairs.items():
        if image is None and listing.images:
            tally.add("label files left out, picture not found", label_file.name)
            continue
        annotation = voc.read(label_file)
        # <filename> goes stale when files are renamed; only its extension is of use.
        file_name = label_file.stem + (Path(annotation.file_name or "").suffix or ".jpg")
        records.append(_record(listing, replace(annotation, file_name=file_name), image, tally))
    _unlabelled(listing, records, tally)
    return records


def _coco_records(listing: Listing, labels: coco.CocoLabels, tally: Tally) -> list[Record]:
    """One record for each of `labels.images`, in that order."""
    if not labels.images:
        return []
    source = next(iter(labels.images.values())).source.absolute()
    # annotations/instances_val.json means val/0001.jpg, never train/0001.jpg
    of_split = [image for image in listing.images if source.stem.endswith(f"_{image.parent.name}")]
    index = PathIndex((listing.name_of(image), image) for image in of_split or listing.images)
    label_folder = listing.name_of(source.parent)
    records = []
    for annotation in labels.images.values():
        file_name = str(annotation.file_name)
        if PureWindowsPath(file_name).anchor:  # a path on the labeller's computer
            file_name = file_name if index.find(file_name) else PureWindowsPath(file_name).name
        images = index.find(f"{label_folder}/{file_name}".lstrip("/")) or index.find(file_name)
        if len(images) > 1:
            raise UserError(f"{file_name} in {source} could be {images[0]} or {images[1]}. Rename one.")
        records.append(_record(listing, annotation, images[0] if images else None, tally))
    tally.add("crowd regions left out", source.name, labels.crowd_regions)
    return records


def _yolo_records(
    listing: Listing, pairs: dict[Path, Path | None], classes: Sequence[str] | None, tally: Tally
) -> list[Record]:
    names, names_file = _yolo_names(listing, classes)
    if names:
        listed = ", ".join(f"{class_id}={name}" for class_id, name in enumerate(names[:_NAMES_SHOWN]))
        tally.remarks.append(f"YOLO ids are named by {names_file or 'classes='}: {listed}")
    label_of = {image: label_file for label_file, image in pairs.items() if image}
    label_folders = {label_file.parent for label_file in label_of.values()}
    for label_file, image in pairs.items():
        if image is None and label_file.parent in label_folders:
            tally.add("label files left out, picture not found", label_file.name)

    # YOLO tools write no file for an undamaged image, but a folder without any is simply unlabelled.
    labelled_folders = {image.parent for image in label_of}
    records = []
    for image in listing.images:
        if image.parent not in labelled_folders:
            continue
        header = read_header(image)
        if image in label_of:
            annotation = yolo.read(label_of[image], names, *header.upright_size)
            if names_file and (beyond := [n for n in annotation.classes if n.isdecimal() and n not in names]):
                raise UserError(
                    f"{label_of[image]} has the id {beyond[0]}, but {names_file} names only "
                    f"0 to {len(names) - 1}."
                )
        else:
            annotation = Annotation.from_names([], [], source=image)
            tally.add("images without a label file, taken as undamaged", image.name)
        records.append(checked_record(annotation, listing.name_of(image), image, header, tally))
    _unlabelled(listing, records, tally)
    return records


def _yolo_names(listing: Listing, classes: Sequence[str] | None) -> tuple[Sequence[str], Path | None]:
    """The names of the ids, and the file that gave them."""
    inside = [path for path in listing.others if path.name in yolo.NAMES_FILES]
    folders = (listing.root, *listing.root.parents[:_NAMES_FILE_LEVELS_UP])
    above = [path for folder in folders for name in yolo.NAMES_FILES if (path := folder / name).is_file()]
    names_by_file = {path: yolo.read_names(path) for path in inside or above[:1]}
    if not names_by_file:
        # Numbers as classes pick ids; they do not rename them.
        return classes if classes and not all(name.isdecimal() for name in classes) else [], None
    (first, names), *others = names_by_file.items()
    for path, other_names in others:
        if other_names != names:
            raise UserError(f"{first} and {path} name the classes differently. Remove the one that is wrong.")
    return names, first


def _unlabelled(listing: Listing, records: Iterable[Record], tally: Tally) -> None:
    labelled = {record.path for record in records}
    for image in listing.images:
        if image not in labelled:
            tally.add("images left out, no labels found", image.name)


def _refuse_repeats(records: Iterable[Record], path: Path) -> None:
    seen = set()
    for picture in filter(None, (record.path for record in records)):
        if picture in seen:
            raise UserError(
                f"The labels in {path} list {picture} twice. Give one COCO file, with each image once."
            )
        seen.add(picture)


def _numbers_in_order(name: str) -> tuple[int, str]:
    return (len(name) if name.isdecimal() else 0), name


def _is_negative_id(name: str) -> bool:
    return name.startswith("-") and name[1:].isdecimal()
