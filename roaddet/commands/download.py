"""The `download` command."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import print_next_step
from roaddet.config.commands import DownloadSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import write_text
from roaddet.core.output_folder import locked_folder
from roaddet.data.download.installing import install, published_archives
from roaddet.data.presets import LICENCE, PRESETS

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
    for archive in settings.archives:
        if isinstance(archive, Path) and not (archive.is_file() and os.access(archive, os.R_OK)):
            raise UserError(f"archive={archive} is neither a file that can be read nor an http(s) address.")
    credit = f"{preset.name} is licensed under {LICENCE}. If you use it, cite:\n{preset.citation}"
    log(credit)

    with locked_folder(preset.find(root) or root / preset.name) as home:
        if settings.overwrite and (there := [c for c in preset.countries_in(home) if c in countries]):
            raise UserError(
                f"overwrite=true does not replace {there[0]} in {home}, whose labels you may have edited. "
                "To fetch it anew, move or delete its folder; to add what is missing, leave the key out."
            )
        archives = settings.archives or published_archives(preset, countries, home, root, settings.mirror)
        added = install(preset, countries, home, archives)
        present = preset.countries_in(home)
        if settings.countries and (absent := [country for country in countries if country not in present]):
            log(f"The archive has no training images from {', '.join(absent)}.")
        write_text(home / _CREDIT, credit + "\n")
    log(preset.summary(home))
    if preset.elsewhere and not preset.has_all(preset.folders_of(present), home):
        log(preset.how_to_get_the_rest(root))
    print_next_step(home, [*added, _CREDIT], "train", data=settings.data.name, **{"data.root": root})
    return DownloadResult(home, added)
