"""CVAT: one XML file for the images or video frames of a task."""

from dataclasses import replace
from pathlib import Path

from roaddet.core.files import MAX_LABEL_BYTES
from roaddet.data.loaders.base import Candidate, WholeFileLoader
from roaddet.formats import cvat
from roaddet.formats.xml_files import read_root


class CvatLoader(WholeFileLoader):
    title, suffix, file_suffixes = "CVAT", ".xml", (".xml",)

    def files(self) -> list[Path]:
        # Without images, these may be thousands of VOC files.
        return super().files() if self.source.listing.images else super().files()[:1]

    def detect(self) -> bool:
        return bool(self.read())  # an empty export does not hide the labels beside it

    def parse(self, path: Path) -> list[Candidate] | None:
        root = read_root(path, MAX_LABEL_BYTES)
        if root.tag != cvat.ROOT_TAG:
            return None
        labels = cvat.parse(root, path)
        for kind, count in labels.other_shapes.items():
            self.source.load_report.add(f"shapes left out, as a <{kind}> is no box", path.name, count)
        pairs = zip(self.candidates(labels.images, path), labels.subsets, strict=True)
        return [replace(each, listed_in=(*each.listed_in, subset)) for each, subset in pairs]
