"""The table of label formats, and choosing among them."""

from roaddet.core.errors import UserError
from roaddet.data.loaders.base import Candidate, Loader, PerImageLoader, Source, WholeFileLoader
from roaddet.data.loaders.coco import CocoLoader
from roaddet.data.loaders.cvat import CvatLoader
from roaddet.data.loaders.labelme import LabelMeLoader
from roaddet.data.loaders.masks import MaskLoader
from roaddet.data.loaders.pseudo_labels import PseudoLabelLoader
from roaddet.data.loaders.voc import VocLoader
from roaddet.data.loaders.yolo import YoloLoader

# The first that detects its labels reads the folder.
LOADERS: list[type[Loader]] = [
    VocLoader,
    LabelMeLoader,
    CocoLoader,
    CvatLoader,
    YoloLoader,
    MaskLoader,
    PseudoLabelLoader,
]


class NoLabels(UserError):
    """The folder has no boxes at all, though it may be a classifier's data set."""


def writers() -> dict[str, type[Loader]]:
    return {loader.name: loader for loader in LOADERS if loader.name}


def read_folder(source: Source) -> list[Candidate]:
    """Return the labelled images of a folder. Later formats may add to those of the first."""
    loaders, listing = [loader(source) for loader in LOADERS], source.listing
    first = next((loader for loader in loaders if loader.detect()), None)
    found = []
    if first:
        found = first.read()
        for later in loaders[loaders.index(first) + 1 :]:
            found += later.read_beside(first)
    # Beside a label file for each image, an unreadable file of another kind is none of ours.
    if source.unreadable and not any(isinstance(each, PerImageLoader) and each.detect() for each in loaders):
        source.load_report.add_errors(source.unreadable)
    if first or source.load_report.broken:
        return found
    if listing.images:
        expected = _either([f"{x.suffix} ({x.title})" for x in LOADERS if issubclass(x, PerImageLoader)])
        raise NoLabels(
            f"Found no labels for the images in {listing.root}. Expected a {expected} file named like each "
            f"image, or PNG masks. For {_whole_file_formats()}, give the label file as the path."
        )
    if first := next((loader for loader in loaders if loader.detect_without_images()), None):
        return first.read()
    raise NoLabels(f"{listing.root} holds no images.")


def read_file(source: Source) -> list[Candidate]:
    """Return the images of a file that was given in place of a folder."""
    path = source.path
    loaders = [loader for loader in LOADERS if path.suffix.lower() in loader.file_suffixes]
    for loader in loaders:
        if (found := loader(source).read_file()) is not None:
            return found
    if loaders:
        raise UserError(
            f"{path} is not a {_whole_file_formats()} file. For a file for each image, give the folder."
        )
    kinds = _either([f"{x.title} ({', '.join(x.file_suffixes)})" for x in LOADERS if x.file_suffixes])
    raise UserError(
        f"{path} is not a data set. Give a folder of images and labels, a list of images (.txt), or a file "
        f"of {kinds}. Unpack an archive first."
    )


def _whole_file_formats() -> str:
    return _either([loader.title for loader in LOADERS if issubclass(loader, WholeFileLoader)])


def _either(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"
