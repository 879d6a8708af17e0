"""What a label format's loader offers, and the two usual kinds: a file for each image, or one for many."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Annotation, Record
from roaddet.data.checking import Labelled
from roaddet.data.layout.listing import Listing, list_dataset
from roaddet.data.layout.pairing import Pairing, images_named, pair_by_stem
from roaddet.data.load_report import LoadReport
from roaddet.data.splits.lists import SplitLists
from roaddet.formats.coco import CocoLabels
from roaddet.formats.images import read_header

NO_IMAGE = "label files left out, picture not found"
FILES_TO_PROBE = 3


@dataclass(frozen=True)
class Candidate:
    """An image with labels, which are read only if its split is wanted."""

    file: Path  # the image or, without one, where its labels place it
    has_image: bool
    load: Callable[[], Labelled]
    listed_in: tuple[str, ...] = ()  # the folders and stem of a file for many images, and then its subset
    coco_entry: tuple[CocoLabels, str] | None = None  # its COCO file, and its id there


@dataclass
class Source:
    """A folder or label file that is being read, and what the loaders have learnt of it."""

    path: Path
    loaders: Sequence[type["Loader"]]
    splits: Sequence[str] = ()  # those that are wanted; none stands for all
    id_names: Sequence[str] | None = None  # for class ids that no file names
    load_report: LoadReport = field(default_factory=LoadReport)

    claimed: set[Path | None] = field(default_factory=set)  # the images that a loader has dealt with
    unreadable: list[str] = field(default_factory=list)  # errors of files that may be no labels at all
    declared: tuple[str, ...] = ()  # the classes in the order of their ids
    split_lists: SplitLists | None = None  # a lone label file has none
    is_model_labelled: bool = False

    @property
    def label_suffixes(self) -> set[str]:
        return {loader.suffix for loader in self.loaders if loader.suffix}

    @cached_property
    def listing(self) -> Listing:
        """The files in the folder, or around the label file. A file that leads elsewhere sets its own."""
        folder = absolute_path(self.path)
        if not folder.is_dir():
            folder = folder.parents[1] if folder.parent.name.lower() == "annotations" else folder.parent
        return list_dataset(folder, self.label_suffixes)

    def unclaimed(self) -> list[Path]:
        return [image for image in self.listing.images if image not in self.claimed]

    def labelled(self, annotation: Annotation, image: Path | None) -> Labelled:
        if image is None:
            return Labelled(annotation, str(annotation.file_name), None, None)
        return Labelled(annotation, self.listing.name_of(image), image, read_header(image))


class Loader:
    """Reads a source in one label format, and perhaps writes that format. `table.py` lists them all."""

    title: ClassVar[str]  # in messages
    suffix: ClassVar[str] = ""  # of its label files in a folder
    file_suffixes: ClassVar[Collection[str]] = ()  # of the files that may be given in place of a folder

    # For a format that offers `write`:
    name: ClassVar[str] = ""  # as in `convert format=NAME`
    entries: ClassVar[tuple[str, ...]] = ()  # the files and folders that it puts beside images/
    manifest: ClassVar[str] = ""  # the one of them to give as the data set, if not the folder
    needs_images: ClassVar[bool] = False

    def __init__(self, source: Source) -> None:
        self.source = source

    def files(self) -> list[Path]:
        return self.source.listing.with_suffix(self.suffix)

    def detect(self) -> bool:
        """Tell whether the folder's images have labels in this format."""
        return False

    def detect_without_images(self) -> bool:
        """Tell whether a folder without images, which no loader detects, has labels in this format."""
        return False

    def read(self) -> list[Candidate]:
        """Return the labelled images of the folder, and add them to `source.claimed`."""
        raise NotImplementedError

    def read_beside(self, first: "Loader") -> list[Candidate]:
        """Return the images that this format adds to those that an earlier one has read."""
        return []

    def read_file(self) -> list[Candidate] | None:
        """Return the images of the file that was given, or None if it is not in this format."""
        return None

    def files_outside(self) -> list[Path]:
        """Return the files beyond the listing that reading may open, for the cache to watch."""
        return []

    @staticmethod
    def write(records: Sequence[Record], classes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Yield the path and text of each label file. The records are named by their paths in images/."""
        raise NotImplementedError


class PerImageLoader(Loader):
    """A format with a label file named like each image. A subclass gives `suffix` and `parse`."""

    def parse(self, path: Path) -> Annotation:
        raise NotImplementedError

    def is_labels(self, path: Path) -> bool:
        """Tell this format's files from others that have its suffix."""
        return True

    @cached_property
    def pairing(self) -> Pairing:
        return pair_by_stem(self.source.listing, self.files())

    def detect(self) -> bool:
        return any(self.pairing.images.values()) or bool(self.pairing.conflicts)

    def detect_without_images(self) -> bool:
        return any(map(self.is_labels, self.files()[:FILES_TO_PROBE]))

    def read(self) -> list[Candidate]:
        self.source.load_report.add_errors(self.pairing.conflicts)
        return self._candidates(self.pairing.images)

    def read_beside(self, first: Loader) -> list[Candidate]:
        pairs = self.pairs_left_by(first)
        return self._candidates({path: image for path, image in pairs.items() if self.is_labels(path)})

    def pairs_left_by(self, first: Loader) -> dict[Path, Path]:
        """Return the files of the images that have no labels yet, as where LabelImg's format was switched."""
        if not isinstance(first, PerImageLoader) or not (free := set(self.source.unclaimed())):
            return {}
        return {path: image for path, image in self.pairing.images.items() if image and image in free}

    def _candidates(self, pairs: Mapping[Path, Path | None]) -> list[Candidate]:
        found = []
        for path, image in pairs.items():
            if image is None and self.source.listing.images:
                self.source.load_report.add(NO_IMAGE, path.name)
            else:
                self.source.claimed.add(image)
                found.append(Candidate(image or path, bool(image), partial(self._load, path, image)))
        return found

    def _load(self, path: Path, image: Path | None) -> Labelled:
        annotation = self.parse(path)
        if image is None:  # its stated name goes stale when files are renamed, all but the extension
            suffix = Path(annotation.file_name or "").suffix or ".jpg"
            annotation = replace(annotation, file_name=path.stem + suffix)
        return self.source.labelled(annotation, image)


class WholeFileLoader(Loader):
    """A format with one label file for many images. A subclass gives its suffixes and `parse`."""

    def parse(self, path: Path) -> list[Candidate] | None:
        """Return the file's `candidates`, or None if it is not in this format."""
        raise NotImplementedError

    def detect(self) -> bool:
        return bool(self._parsed_files)

    def read(self) -> list[Candidate]:
        return [candidate for found in self._parsed_files for candidate in found]

    def read_beside(self, first: Loader) -> list[Candidate]:
        return self.read() if isinstance(first, WholeFileLoader) else []

    def read_file(self) -> list[Candidate] | None:
        self.source.claimed.update(self.source.listing.images)  # those that it does not name are not missed
        return self.parse(self.source.path)

    def candidates(self, annotations: Iterable[Annotation], path: Path) -> list[Candidate]:
        """Find the image of each annotation in the file at `path`, by its `file_name`."""
        listing, annotations, path = self.source.listing, list(annotations), absolute_path(path)
        names = [str(annotation.file_name) for annotation in annotations]
        images = images_named(listing, names, path)
        self.source.claimed.update(images)
        listed_in = (*listing.name_of(path).split("/")[:-1], path.stem)
        found = []
        for annotation, name, image in zip(annotations, names, images, strict=True):
            load = partial(self.source.labelled, annotation, image)
            found.append(Candidate(image or path.parent / name.lstrip("/"), bool(image), load, listed_in))
        return found

    @cached_property
    def _parsed_files(self) -> list[list[Candidate]]:
        parsed = []
        for path in self.files():
            try:
                parsed.append(self.parse(path))
            except UserError as error:
                self.source.unreadable.append(str(error))
        return [found for found in parsed if found is not None]
