"""LabelMe: a JSON file for each image."""

from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import read_json
from roaddet.core.labelled import Annotation
from roaddet.data.loaders.base import FILES_TO_PROBE, PerImageLoader
from roaddet.formats import labelme


class LabelMeLoader(PerImageLoader):
    title, suffix = "LabelMe", ".json"

    def detect(self) -> bool:
        named_alike = [path for path, image in self.pairing.images.items() if image]
        return any(map(self.is_labels, named_alike[:FILES_TO_PROBE]))

    def is_labels(self, path: Path) -> bool:
        try:
            return labelme.is_labels(read_json(path))
        except UserError:
            return True  # it is named like an image, so reading it must report the damage

    def parse(self, path: Path) -> Annotation:
        return labelme.read(path)
