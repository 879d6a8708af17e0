"""The usual names of folders, and file names without what tools change in them."""

import re
import unicodedata
from pathlib import PurePosixPath
from urllib.parse import unquote

from roaddet.formats.images import is_image

IMAGE_FOLDERS = frozenset({"images", "image", "jpegimages", "imgs", "img"})
LABEL_FOLDERS = frozenset({"annotations", "annotation", "xmls", "xml", "labels", "label", "txts", "jsons"})
IMAGE_SETS = "imagesets"  # VOC's lists of splits
# In the names of files and folders, these tell masks from photographs.
MASK_WORDS = frozenset(
    {"mask", "masks", "gt", "groundtruth", "truth", "lab", "label", "labels"}
    | {"ann", "annotation", "annotations", "segmentation", "segmentations"}
)
PHOTO_WORDS = IMAGE_FOLDERS | {"raw", "rgb", "photo", "photos", "orig", "original"}
MASK_FOLDERS = MASK_WORDS | {"ground_truth", "segmentationclass"}

_ACCENTS = frozenset(map(chr, range(0x300, 0x370)))


def simplified(name: str) -> str:
    """Return a name without what tools and file systems change: case, accents, spaces and punctuation."""
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFKD", name) if c not in _ACCENTS)
    return re.sub(r"[\W_]+", "_", re.sub(r"['\u2019]", "", name.casefold())).strip("_") or name


def loose_path(name: str) -> str:
    """Return an image's name and folders, simplified and without percent-encoding or the extension."""
    name = unquote(unquote(name)).replace("\\", "/").rpartition("?d=")[2]  # as Label Studio names local files
    *folders, last = name.split("/")
    while is_image(PurePosixPath(last)):
        last = last.rpartition(".")[0]
    folders = [folder if folder in ("", ".", "..") else simplified(folder) for folder in folders]
    return "/".join([*folders, simplified(last) or "_"])


def loose_stem(stem: str) -> str:
    return loose_path(stem).rpartition("/")[2]
