"""Segmentation masks, named like their photographs."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.labelled import Annotation
from roaddet.data.checking import Labelled
from roaddet.data.layout.masks import Mask
from roaddet.data.layout.yolo import row_meaning
from roaddet.data.loaders.base import NO_IMAGE, Candidate, Loader
from roaddet.formats import masks
from roaddet.formats.images import read_header

_COLOUR_NAMES = "labelmap.txt"
_INSTANCE_MASKS = "SegmentationObject"  # VOC's second kind, whose colours are no classes


class MaskLoader(Loader):
    title = "masks"

    def files_outside(self) -> list[Path]:
        return [self.source.listing.root / _COLOUR_NAMES]

    def detect(self) -> bool:
        return bool(self.source.listing.masks)

    def read(self) -> list[Candidate]:
        listing = self.source.listing
        legends = [path for path in listing.others if path.name.lower() == _COLOUR_NAMES]
        legend = next(filter(Path.is_file, [*self.files_outside(), *legends]), None)
        colour_names = masks.read_colour_names(legend) if legend else {}
        id_names = row_meaning(listing, None).names
        by_photo = self._masks_by_photo()

        def load(photo: Path) -> Labelled:
            header = read_header(photo)
            layers = [masks.read(mask.path, mask.name, colour_names, id_names) for mask in by_photo[photo]]
            if len({layer.stated_size for layer in layers}) > 1:
                raise UserError(f"The masks of {photo} differ in size. Give them the image's.")
            boxes = np.concatenate([layer.boxes for layer in layers])
            names = [name for layer in layers for name in layer.names]
            size = layers[0].stated_size
            # A mask of any size covers its whole image.
            if size and size not in (header.stored_size, header.upright_size):
                boxes, size = boxes * np.tile(np.divide(header.upright_size, size), 2), None
            annotation = Annotation.from_names(boxes, names, source=layers[0].source, stated_size=size)
            return Labelled(annotation, listing.name_of(photo), photo, header)

        return [Candidate(photo, True, partial(load, photo)) for photo in listing.images if photo in by_photo]

    def _masks_by_photo(self) -> dict[Path, list[Mask]]:
        listing, load_report, by_photo = self.source.listing, self.source.load_report, defaultdict(list)
        for mask in listing.masks:
            if mask.photo is None:
                load_report.add(NO_IMAGE, mask.path.name)
            elif mask.name and not masks.is_damage(mask.name):
                load_report.add(f"masks left out, as {mask.name} is no damage", mask.path.name)
            elif _INSTANCE_MASKS not in mask.path.parts:
                by_photo[mask.photo].append(mask)
        self.source.claimed.update(by_photo)
        # A photograph that lacks a class's mask may be the owner of one that matched no photograph.
        classes = {mask.name for own in by_photo.values() for mask in own}
        has_strays = any(mask.photo is None for mask in listing.masks)
        for photo, own in list(by_photo.items()):
            if has_strays and classes != {mask.name for mask in own}:
                load_report.add(
                    "images that lack a mask left out, as an unmatched one may be theirs", photo.name
                )
                del by_photo[photo]
        return by_photo
