"""The `download` command."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.core.files import write_text
from roaddet.core.progress import ProgressBar
from roaddet.data.archives import SUFFIXES, BrokenArchive, Unpacker
from roaddet.data.fetching import fetch
from roaddet.data.presets import LICENCE, PRESETS, PROJECT_PAGE, Preset
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.keys import as_tuple
from roaddet.workflows.output import locked, output_folder, sign_off
from roaddet.workflows.settings import DownloadSettings

_CREDIT = "LICENCE_AND_CITATION.txt"


@dataclass(frozen=True)
class DownloadResult:
    out: Path  # the data set's own folder
    added: list[str]  # the folders in it that are new


def download(*arguments: str, **keywords: Any) -> DownloadResult:
    """Fetch and unpack an RDD data set, or your own archives of it. Takes the keys of `roaddet download`."""
    overrides = to_overrides(arguments, keywords)
    if "data=demo" in overrides:
        raise UserError(f"data=demo needs no download. The choices are {', '.join(PRESETS)}.")
    settings = load_settings("download", DownloadSettings, overrides)
    preset, root = PRESETS[settings.data.name], settings.out or settings.data.root
    countries = preset.countries_named(settings.countries)
    own_archives = as_tuple(settings.archive)
    if missing := [archive for archive in own_archives if not archive.is_file()]:
        raise UserError(f"archive={missing[0]} is not a file.")
    credit = f"{preset.name} is licensed under {LICENCE}. If you use it, cite:\n{preset.citation}"
    say(credit)

    added = []
    with output_folder("download", preset.find(root) or root / preset.name) as home, locked(home):
        for archive in own_archives:
            added += _install(archive, preset, countries, home)
        for name, folders in ({} if own_archives else _archives_for(preset, countries)).items():
            if all(_is_there(folder, preset, home) for folder in folders):
                say(f"{name} is unpacked already.")
            else:
                url = f"{(settings.mirror or preset.address).rstrip('/')}/{name}"
                added += _download_and_install(url, preset, countries, home)
        if settings.countries and own_archives:
            for country in countries:
                first_folder = next(iter(_archives_for(preset, [country]).values()))[0]
                if not _is_there(first_folder, preset, home):
                    say(f"The archive has no training images from {country}.")
        write_text(home / _CREDIT, credit + "\n")
    sign_off(home, [*added, _CREDIT], "train", data=settings.data.name, **{"data.root": root})
    return DownloadResult(home, added)


def _archives_for(preset: Preset, countries: Sequence[str]) -> dict[str, list[str]]:
    """Each archive that has some of these countries, with their folders."""
    archives = defaultdict(list)
    for name, folder in preset.archives.items():
        for country in countries:
            archives[name.format(country=country)].append(folder.format(country=country))
    return archives


def _is_there(folder: str, preset: Preset, home: Path) -> bool:
    return any(home.glob(f"{folder}/{preset.pictures}"))


def _download_and_install(url: str, preset: Preset, countries: Sequence[str], home: Path) -> list[str]:
    archive, started = home / ".downloads" / url.rpartition("/")[2], time.monotonic()
    archive.parent.mkdir(exist_ok=True)
    say(f"Downloading {url}")
    try:
        with ProgressBar(archive.name) as bar:
            first: list[int] = []

            def show(done: int, total: int | None) -> None:
                first[:] = first or [done - 1]
                left = (time.monotonic() - started) * ((total or done) - done) / (done - first[0] or 1)
                bar.show(done / total if total else 0, left, f"{done / 1e6:,.0f} MB")

            fetch(url, archive, show)
    except UserError as error:
        raise UserError(f"{error}\n{PROJECT_PAGE} lists other copies, which archive=FILE unpacks.") from None
    finally:
        with suppress(OSError):
            archive.parent.rmdir()
    try:
        added = _install(archive, preset, countries, home)
    except BrokenArchive as error:
        raise UserError(
            f"{error}\nDelete it to download it anew, or mend it with `zip -FF` and pass archive=FILE."
        ) from None
    archive.unlink()
    with suppress(OSError):
        archive.parent.rmdir()
    return added


def _install(archive: Path, preset: Preset, countries: Sequence[str], home: Path) -> list[str]:
    """Each country's folder appears whole or not at all. One that is there already stays as it is."""
    others = set(preset.countries).difference(countries)

    def is_wanted(path: PurePosixPath) -> bool:
        is_others_archive = path.name.endswith(SUFFIXES) and any(country in path.name for country in others)
        return others.isdisjoint(path.parts) and not is_others_archive and "__MACOSX" not in path.parts

    say(f"Unpacking {archive.name}")
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=home) as scratch:
        with ProgressBar("Unpacking", None) as bar:
            Unpacker(archive, is_wanted, bar.advance).unpack_into(Path(scratch))
        folders = _folders_in(Path(scratch), preset, countries)
        if not folders:
            raise UserError(f"{archive} holds nothing of {preset.name} from {', '.join(countries)}.")
        added = [name for name in folders if not any((home / name).glob("*"))]
        for name in folders:
            if name in added:
                (home / name).parent.mkdir(exist_ok=True)
                folders[name].rename(home / name)
            else:
                say(f"{home / name} is there already, and stays as it is.")
    return added


def _folders_in(unpacked: Path, preset: Preset, countries: Sequence[str]) -> dict[str, Path]:
    """By their place in the data set, however many folders the archive wrapped them in."""
    folders = {}
    for place in {folder for group in _archives_for(preset, countries).values() for folder in group}:
        for pictures in unpacked.glob(f"**/{place}/{preset.pictures}"):
            folder = pictures.parents[preset.pictures.count("/")]
            folders["/".join(folder.parts[-len(place.split("/")) :])] = folder
    return dict(sorted(folders.items()))
