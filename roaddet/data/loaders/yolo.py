"""YOLO: a text file for each image, and perhaps a manifest that names the classes and splits."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Annotation, Record
from roaddet.data.checking import Labelled
from roaddet.data.layout.pairing import images_in_doubt
from roaddet.data.layout.yolo import (
    label_files,
    list_places,
    names_files_above,
    places_of,
    row_meaning,
    yaml_files_above,
)
from roaddet.data.loaders.base import NO_IMAGE, Candidate, Loader, PerImageLoader
from roaddet.data.splits.lists import SplitLists, listed_by_manifest
from roaddet.formats import yolo, yolo_manifest
from roaddet.formats.images import read_header
from roaddet.formats.split_names import SPLITS, TRAIN, TRAINVAL, split_named

_NAMES_SHOWN = 12


class YoloLoader(PerImageLoader):
    title, suffix, file_suffixes = "YOLO", ".txt", yolo_manifest.SUFFIXES
    name, entries, manifest = "yolo", ("labels", "data.yaml"), "data.yaml"
    needs_images = True  # its rows mean nothing without the image's size

    def files(self) -> list[Path]:
        return label_files(self.source.listing)

    def files_outside(self) -> list[Path]:
        root = self.source.listing.root
        return [*names_files_above(root), *yaml_files_above(root / "_")]

    def detect_without_images(self) -> bool:
        return False

    def read(self, manifest: yolo_manifest.Manifest | None = None) -> list[Candidate]:
        listing, load_report, pairs = self.source.listing, self.source.load_report, self.pairing.images
        load_report.add_errors(self.pairing.conflicts)
        meaning = row_meaning(listing, self.source.id_names, manifest)
        label_of = {image: path for path, image in pairs.items() if image}
        unmatched = [path for path in self.files() if not pairs.get(path) and yolo.has_rows(path)]
        for path in unmatched:
            load_report.add(NO_IMAGE, path.name)

        # An image with labels in another format must not pass for undamaged.
        self.source.claimed.update(label_of)
        rivals = [loader(self.source) for loader in self.source.loaders if loader is not type(self)]
        others = [each for loader in rivals for each in loader.read_beside(self)]
        in_other_formats = {each.file for each in others}

        # YOLO tools write no file for an undamaged image, but a folder without any is simply unlabelled.
        labelled_folders = {image.parent for image in label_of}
        images = [p for p in listing.images if p.parent in labelled_folders and p not in in_other_formats]
        self.source.claimed.update(images)
        in_doubt = images_in_doubt(listing, [image for image in images if image not in label_of], unmatched)
        for image in in_doubt:
            load_report.add(
                "images without a label file left out, as an unmatched one may be theirs", image.name
            )
        own = [(image, label_of.get(image)) for image in images if image not in in_doubt]
        return self._images(own, meaning) + others

    def read_beside(self, first: Loader) -> list[Candidate]:
        pairs = self.pairs_left_by(first)
        if not any(map(yolo.has_rows, pairs)):
            return []
        meaning = row_meaning(self.source.listing, self.source.id_names)
        self.source.claimed.update(pairs.values())
        if meaning.names:
            return self._images([(image, path) for path, image in pairs.items()], meaning)
        for path in pairs:
            self.source.load_report.add(
                "YOLO files beside another format left out, as no classes.txt names their ids", path.name
            )
        return []

    def read_file(self) -> list[Candidate]:
        source, path = self.source, absolute_path(self.source.path)
        manifest = yolo_manifest.read(path)
        places = places_of(manifest, [*(source.splits or SPLITS), TRAINVAL], source.load_report)
        if not any(places.values()):
            raise UserError(f"{source.path} names no `train` images. Give the folder that holds them.")
        source.listing = listing = list_places(places, path, source.label_suffixes)
        if not self.detect():
            raise UserError(f"Found no YOLO labels for the images that {source.path} names.")
        source.split_lists = SplitLists(listed_by_manifest(places, listing.images), {listing.root})
        return self.read(manifest)

    @staticmethod
    def write(records: Sequence[Record], classes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for record in records:
            yield f"labels/{PurePosixPath(record.name).with_suffix('.txt')}", yolo.to_text(record)
        folders: dict[str, list[str]] = {}
        for top in sorted({record.name.rpartition("/")[0].partition("/")[0] for record in records}):
            folders.setdefault(split_named(top) or "", []).append(f"images/{top}")
        has_splits = len(folders) > 1 and "" not in folders
        yield "data.yaml", yolo_manifest.to_text(classes, folders if has_splits else {TRAIN: ["images"]})

    def _images(self, pairs: Sequence[tuple[Path, Path | None]], meaning: yolo.RowMeaning) -> list[Candidate]:
        """Return a candidate for each image and its label file, and note what names the ids."""
        self.source.declared = tuple(dict.fromkeys(meaning.names))
        if meaning.names:
            listed = ", ".join(f"{number}={name}" for number, name in enumerate(meaning.names[:_NAMES_SHOWN]))
            self.source.load_report.remarks.append(
                f"YOLO ids are named by {meaning.names_file or 'classes='}: {listed}"
            )
        return [Candidate(image, True, partial(self._image, image, path, meaning)) for image, path in pairs]

    @cached_property
    def _styles(self) -> Callable[[Path], yolo.RowStyle]:
        return cache(yolo.style_of)

    def _image(self, image: Path, path: Path | None, meaning: yolo.RowMeaning) -> Labelled:
        header = read_header(image)
        if path:
            annotation = yolo.read(path, header.upright_size, meaning, self._styles)
        else:
            annotation = Annotation.from_names([], [], source=image)
            self.source.load_report.add("images without a label file, taken as undamaged", image.name)
        return Labelled(annotation, self.source.listing.name_of(image), image, header)
