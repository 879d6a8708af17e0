"""What `predict` found, as labels to train on."""

from functools import partial
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Annotation, Detections
from roaddet.data.checking import Labelled
from roaddet.data.layout.listing import Listing
from roaddet.data.loaders.base import Candidate, Loader
from roaddet.formats import detections_jsonl
from roaddet.formats.images import read_header


class PseudoLabelLoader(Loader):
    title, file_suffixes = "detections", (".jsonl",)

    def read_file(self) -> list[Candidate]:
        """Read an image in which nothing was found as undamaged, and leave out one that was unreadable."""
        source, path, load_report = self.source, self.source.path, self.source.load_report
        lines = list(detections_jsonl.read(path, Detections))
        root, images = _folder_of_images(path, [line.image for line in lines]), []
        for line in lines:
            image, found = root / line.image, line.found
            if line.width is None and not len(found):
                load_report.add("images left out, as predict could not read them", line.image)
            elif not image.is_file():
                load_report.add("labelled images left out, picture not found", line.image)
            else:
                size = (line.width, line.height) if line.width and line.height else None
                annotation = Annotation(found.boxes, found.labels, found.classes, path, line.image, size)
                images.append(Candidate(image, True, partial(_labelled, annotation, line.image, image)))
        lowest = min((line.found.scores.min(initial=1) for line in lines), default=1)
        load_report.remarks.append(
            f"model-labelled: every box in {path.name} is taken as true, down to {lowest:.3f}"
        )
        source.listing, source.is_model_labelled = Listing(root, [each.file for each in images], []), True
        source.claimed.update(source.listing.images)
        return images


def _labelled(annotation: Annotation, name: str, image: Path) -> Labelled:
    return Labelled(annotation, name, image, read_header(image))


def _folder_of_images(path: Path, names: list[str]) -> Path:
    folders = list(filter(None, [detections_jsonl.images_root(path), absolute_path(path.parent)]))
    for folder in folders:
        if not names or any((folder / name).is_file() for name in names):
            return folder
    raise UserError(
        f"{path} names images such as {names[0]}, which are not in {folders[0]}. Put the file in the folder "
        f"that was its source, or correct `root` in {path.with_name(detections_jsonl.ORIGIN_FILE)}."
    )
