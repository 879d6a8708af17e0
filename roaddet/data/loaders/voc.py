"""Pascal VOC: an XML file for each image."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from roaddet.core.labelled import Annotation, Record
from roaddet.data.loaders.base import PerImageLoader
from roaddet.formats import voc


class VocLoader(PerImageLoader):
    title, suffix = "Pascal VOC", ".xml"
    name, entries = "voc", ("annotations",)

    def parse(self, path: Path) -> Annotation:
        return voc.read(path)

    @staticmethod
    def write(records: Sequence[Record], classes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for record in records:
            yield f"annotations/{PurePosixPath(record.name).with_suffix('.xml')}", voc.to_text(record)
