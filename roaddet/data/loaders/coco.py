"""COCO: one JSON file for many images."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import read_json
from roaddet.core.labelled import Record
from roaddet.data.loaders.base import Candidate, WholeFileLoader
from roaddet.formats import coco, labelme

_OTHER_TASK = re.compile("^(captions|image_info|labels|panoptic|person_keypoints|stuff)_")


class CocoLoader(WholeFileLoader):
    title, suffix, file_suffixes = "COCO", ".json", (".json",)
    name, entries = "coco", ("annotations.json",)

    def files(self) -> list[Path]:
        """Leave out captions_val.json and its like beside instances_val.json, which has the same images."""
        files = dict.fromkeys(super().files())
        return [
            path
            for path in files
            if not _OTHER_TASK.match(path.name)
            or path.with_name(_OTHER_TASK.sub("instances_", path.name)) not in files
        ]

    def parse(self, path: Path) -> list[Candidate] | None:
        document = read_json(path)
        if isinstance(document, list) and any(map(_is_label_studio_task, document[:1])):
            raise UserError(f"{path} is in Label Studio's own format. Export as COCO, YOLO or Pascal VOC.")
        if path == self.source.path:  # the user gave this file, and is told what it lacks
            if labelme.is_labels(document) and not coco.is_labels(document):
                return None
        elif not coco.is_labels(document) or "annotations" not in document:  # as for COCO's own test set
            return None
        labels = coco.parse_labels(document, path)
        self.source.declared = tuple(dict.fromkeys(labels.categories.values()))
        reason = "crowd regions, kept only for scoring and COCO"
        self.source.load_report.add(reason, path.name, labels.crowd_regions)
        pairs = zip(self.candidates(labels.images.values(), path), labels.images, strict=True)
        return [replace(candidate, coco_entry=(labels, key)) for candidate, key in pairs]

    @staticmethod
    def write(records: Sequence[Record], classes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        yield "annotations.json", json.dumps(coco.labels_document(records, classes))


def _is_label_studio_task(task: object) -> bool:
    return isinstance(task, dict) and "annotations" in task and "data" in task
