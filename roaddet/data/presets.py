"""The public RDD data sets: where they are published, and how they unpack."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roaddet.core.challenge import CLASSES
from roaddet.core.errors import UserError, did_you_mean

PROJECT_PAGE = "https://github.com/sekilab/RoadDamageDetector"
LICENCE = "CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/)"
_MY_CITY_REPORT = "https://mycityreport.s3-ap-northeast-1.amazonaws.com/02_RoadDamageDataset/public_data"
_BIG_DATA_CUP = "https://bigdatacup.s3.ap-northeast-1.amazonaws.com/2022/CRDDC2022/RDD2022"


@dataclass(frozen=True)
class Preset:
    name: str
    classes: tuple[str, ...]
    label_folders: str  # a glob that this layout matches and the other years' do not
    archive_folder: str  # what the archive unpacks to
    countries: tuple[str, ...]
    address: str
    archives: dict[str, str]  # the file at that address, and a glob of the folders that it holds
    pictures: str  # where each of those folders keeps its own
    citation: str

    def locate(self, root: Path) -> Path:
        """The data set's own folder: below `root`, or `root` itself."""
        if folder := self.find(root):
            return folder
        raise UserError(
            f"{self.name} is not in {root}: there is no {root / self.name / self.label_folders}. "
            f"Run `roaddet download data={self.name.lower()}`, or set data.root.\n"
            "To train on your own images, pass data.train=PATH; to try roaddet without any, pass data=demo."
        )

    def find(self, root: Path) -> Path | None:
        homes = (root / self.name, root / self.name.lower(), root)
        places = (place for home in homes for place in (home / self.archive_folder, home))
        return next((folder for folder in places if any(folder.glob(self.label_folders))), None)

    def countries_named(self, names: Sequence[str] | None) -> tuple[str, ...]:
        """All by default. `China` stands for both of its cameras."""
        chosen = []
        for name in names or self.countries:
            plain = name.lower().replace(" ", "_")
            matches = [c for c in self.countries if plain == c.lower() or (plain == "china" and "China" in c)]
            if not matches:
                raise UserError(
                    f"{self.name} has no country {name}.{did_you_mean(name, self.countries)}\n"
                    f"It has {', '.join(self.countries)}."
                )
            chosen += matches
        return tuple(dict.fromkeys(chosen))


_OF_2022 = ("China_Drone", "China_MotorBike", "Czech", "India", "Japan", "Norway", "United_States")
PRESETS = {
    "rdd2018": Preset(
        "RDD2018",
        CLASSES[2018],
        "*/JPEGImages",
        "RoadDamageDataset",
        ("Japan",),
        f"{_MY_CITY_REPORT}/Japan/CACAIE2018",
        {"RoadDamageDataset.tar.gz": "*"},
        "JPEGImages",
        "Maeda, Sekimoto, Seto, Kashiyama and Omata (2018), Road Damage Detection and Classification "
        "Using Deep Neural Networks with Smartphone Images. https://doi.org/10.1111/mice.12387",
    ),
    "rdd2020": Preset(
        "RDD2020",
        CLASSES[2020],
        "train/*/annotations/xmls",
        "RDD2020",
        ("Czech", "India", "Japan"),
        f"{_MY_CITY_REPORT}/IEEE_bigdata_RDD2020",
        {f"{part}.tar.gz": f"{part}/{{country}}" for part in ("train", "test1", "test2")},
        "images",
        "Arya, Maeda, Ghosh, Toshniwal and Sekimoto (2021), RDD2020: An annotated image dataset for "
        "automatic road damage detection using deep learning. https://doi.org/10.1016/j.dib.2021.107133",
    ),
    "rdd2022": Preset(
        "RDD2022",
        CLASSES[2020],
        "*/train/annotations/xmls",
        "RDD2022",
        _OF_2022,
        f"{_BIG_DATA_CUP}/Country_Specific_Data_CRDDC2022",
        {"RDD2022_{country}.zip": "{country}"},
        "train/images",
        "Arya, Maeda, Ghosh, Toshniwal and Sekimoto (2024), RDD2022: A multi-national image dataset for "
        "automatic road damage detection. https://doi.org/10.1002/gdj3.260",
    ),
}
