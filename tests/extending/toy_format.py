"""A label format of one CSV file, with a row for each box. docs/architecture.md quotes it."""

import csv
import io
from collections import defaultdict

from roaddet.core.files import read_text
from roaddet.core.labelled import Annotation
from roaddet.data.loaders.base import WholeFileLoader

HEADER = ["image", "label", "xmin", "ymin", "xmax", "ymax"]


class CsvLoader(WholeFileLoader):
    title, suffix, file_suffixes = "CSV", ".csv", (".csv",)
    name, entries = "csv", ("boxes.csv",)

    def parse(self, path):
        rows = csv.reader(io.StringIO(read_text(path)))
        if next(rows, None) != HEADER:
            return None
        objects = defaultdict(list)
        for image, *row in rows:
            objects[image] += [row] if row else []  # an image alone in its row is undamaged
        annotations = (
            Annotation.from_names([r[1:] for r in own], [r[0] for r in own], source=path, file_name=image)
            for image, own in objects.items()
        )
        return self.candidates(annotations, path)

    @staticmethod
    def write(records, classes):
        writer = csv.writer(text := io.StringIO())
        writer.writerow(HEADER)
        for record in records:
            rows = [[record.name, name, *box] for name, box in zip(record.names, record.boxes, strict=True)]
            writer.writerows(rows or [[record.name]])
        yield "boxes.csv", text.getvalue()
