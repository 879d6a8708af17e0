"""The public RDD data sets: where they are published, and how they unpack."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from roaddet.core.challenge import CLASSES
from roaddet.core.console import shell_quoted
from roaddet.core.errors import UserError, did_you_mean

PROJECT_PAGE = "https://github.com/sekilab/RoadDamageDetector"
LICENCE = "CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/)"
COUNTRIES = ("China_Drone", "China_MotorBike", "Czech", "India", "Japan", "Norway", "United_States")


@dataclass(frozen=True)
class Preset:
    name: str
    classes: tuple[str, ...]
    label_folders: str  # a glob that this layout matches and the other years' do not
    archive_folder: str  # what the archive unpacks to
    countries: tuple[str, ...]
    archives: dict[str, str]  # the authors' files, the training set's first, with a glob of their folders
    images: str  # where each of those folders keeps its own
    citation: str
    in_figshare: str | None = None  # what Figshare's RDD2022 calls a country's training folder
    elsewhere: str | None = None  # where to get what Figshare lacks

    def locate(self, root: Path) -> Path:
        """Return the data set's own folder: below `root`, or `root` itself."""
        if folder := self.find(root):
            return folder
        advice = (
            f"Run `{self._download_command(root)} countries=Czech` for one country (0.3 GB), "
            "or without countries= for all. If you have it elsewhere, set data.root."
            if self.in_figshare
            else self.how_to_get_the_rest(root)
        )
        raise UserError(
            f"{self.name} is not in {root}: there is no {Path(self.name, self.label_folders)}. {advice}\n"
            "To train on your own images, pass data.train=PATH; to try roaddet without any, pass data=demo."
        )

    def find(self, root: Path) -> Path | None:
        homes = (root / self.name, root / self.name.lower(), root)
        places = (place for home in homes for place in (home / self.archive_folder, home))
        return next((folder for folder in places if any(folder.glob(self.label_folders))), None)

    def countries_named(self, names: Sequence[str] | None) -> tuple[str, ...]:
        """Return the countries that `names` mean, or all. `China` stands for both of its cameras."""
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

    def countries_in(self, home: Path) -> list[str]:
        """Return the countries whose training images are in the data set's own folder."""
        return [country for country in self.countries if self.has_all(self.folders_of([country])[:1], home)]

    def summary(self, home: Path) -> str:
        present = self.countries_in(home)
        absent = [country for country in self.countries if country not in present]
        lacks = f" Not downloaded: {', '.join(absent)}." if absent else ""
        return f"{self.name} in {home} has {', '.join(present) or 'none of its countries'}.{lacks}"

    def how_to_get_the_rest(self, root: Path) -> str:
        return f"{self.elsewhere}, and run `{self._download_command(root)} archive=FILE`."

    def archives_of(self, countries: Sequence[str]) -> dict[str, list[str]]:
        """Return each of the authors' archives that has some of these countries, with their folders."""
        archives = defaultdict(list)
        for name, folder in self.archives.items():
            for country in countries:
                archives[name.format(country=country)].append(folder.format(country=country))
        return archives

    def folders_of(self, countries: Sequence[str]) -> list[str]:
        return [folder for folders in self.archives_of(countries).values() for folder in folders]

    def has_all(self, folders: Iterable[str], home: Path) -> bool:
        return all(any(home.glob(f"{folder}/{self.images}")) for folder in folders)

    def folders_among(self, unpacked: Path, countries: Sequence[str]) -> dict[str, Path]:
        """Return the folders by their place in the data set, however many the archive wrapped them in."""

        def find(place: str) -> list[Path]:
            found = unpacked.glob(f"**/{place}/{self.images}")
            return [images.parents[self.images.count("/")] for images in found]

        folders = {}
        for country in countries:
            places = self.folders_of([country])
            if self.in_figshare:
                for folder in find(self.in_figshare.format(country=country)):
                    folders[places[0]] = folder
            for place in places:
                for folder in find(place):
                    folders["/".join(folder.parts[-len(place.split("/")) :])] = folder
        return dict(sorted(folders.items()))

    def _download_command(self, root: Path) -> str:
        return f"roaddet download data={self.name.lower()} data.root={shell_quoted(str(root))}"


PRESETS = {
    "rdd2018": Preset(
        "RDD2018",
        CLASSES[2018],
        "*/JPEGImages",
        "RoadDamageDataset",
        ("Japan",),
        {"RoadDamageDataset.tar.gz": "*"},
        "JPEGImages",
        "Maeda, Sekimoto, Seto, Kashiyama and Omata (2018), Road Damage Detection and Classification "
        "Using Deep Neural Networks with Smartphone Images. https://doi.org/10.1111/mice.12387",
        elsewhere="RDD2018 has no known download address. Get RoadDamageDataset.tar.gz through "
        f"{PROJECT_PAGE} or from its authors",
    ),
    "rdd2020": Preset(
        "RDD2020",
        CLASSES[2020],
        "train/*/annotations/xmls",
        "RDD2020",
        ("Czech", "India", "Japan"),
        {f"{split}.tar.gz": f"{split}/{{country}}" for split in ("train", "test1", "test2")},
        "images",
        "Arya, Maeda, Ghosh, Toshniwal and Sekimoto (2021), RDD2020: An annotated image dataset for "
        "automatic road damage detection using deep learning. https://doi.org/10.1016/j.dib.2021.107133",
        in_figshare="{country}/train",
        elsewhere="RDD2020's test1 and test2 have no known download address, and training needs neither. "
        "For a submission, get them from https://data.mendeley.com/datasets/5ty2wb6gvg/1",
    ),
    "rdd2022": Preset(
        "RDD2022",
        CLASSES[2020],
        "*/train/annotations/xmls",
        "RDD2022",
        COUNTRIES,
        {"RDD2022_{country}.zip": "{country}"},
        "train/images",
        "Arya, Maeda, Ghosh, Toshniwal and Sekimoto (2024), RDD2022: A multi-national image dataset for "
        "automatic road damage detection. https://doi.org/10.1002/gdj3.260",
        in_figshare="{country}",
    ),
}
