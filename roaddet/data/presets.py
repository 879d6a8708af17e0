"""The public RDD data sets, as they unpack."""

from dataclasses import dataclass
from pathlib import Path

from roaddet.core.challenge import CLASSES
from roaddet.core.errors import UserError

_PROJECT_PAGE = "https://github.com/sekilab/RoadDamageDetector"


@dataclass(frozen=True)
class Preset:
    name: str
    classes: tuple[str, ...]
    label_folders: str  # a glob that this layout matches and the other years' do not
    archive_folder: str  # what the archive unpacks to

    def locate(self, root: Path) -> Path:
        """The data set's own folder: below `root`, or `root` itself."""
        homes = (root / self.name, root / self.name.lower(), root)
        for folder in (place for home in homes for place in (home / self.archive_folder, home)):
            if any(folder.glob(self.label_folders)):
                return folder
        raise UserError(
            f"{self.name} is not in {root}. Download it from {_PROJECT_PAGE} and unpack it so that "
            f"{root / self.name / self.label_folders} exists, or set data.root.\n"
            "To train on your own images, pass data.train=PATH; to try roaddet without any, pass data=demo."
        )


PRESETS = {
    "rdd2018": Preset("RDD2018", CLASSES[2018], "*/JPEGImages", "RoadDamageDataset"),
    "rdd2020": Preset("RDD2020", CLASSES[2020], "train/*/annotations/xmls", "RDD2020"),
    "rdd2022": Preset("RDD2022", CLASSES[2020], "*/train/annotations/xmls", "RDD2022"),
}
