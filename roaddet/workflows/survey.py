"""The `survey` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.core import extras
from roaddet.core.console import say
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.load import weights_files
from roaddet.workflows.output import as_argument, output_folder, refuse_to_overwrite, sign_off
from roaddet.workflows.reading import require_existing
from roaddet.workflows.settings import SurveySettings

_RESULTS = ("map.html", "defects.geojson", "segments.geojson", "defects.csv", "pictures")


@dataclass(frozen=True)
class SurveyResult:
    out: Path
    defects: list[dict[str, Any]]  # the properties in defects.geojson, with `longitude` and `latitude`
    segments: list[dict[str, Any]]
    added: bool  # False if the database had this drive already
    unreadable: list[str]  # what was wrong with each file that could not be read in full


def survey(*arguments: str, **keywords: Any) -> SurveyResult:
    """Turn a drive into a map of defects. Takes the keys of `roaddet survey`.

    >>> survey(weights="best.pt", source="drive.mp4", gps="drive.gpx", database="roads.gpkg").defects
    """
    settings = load_settings("survey", SurveySettings, to_overrides(arguments, keywords))
    refuse_to_overwrite(settings, _RESULTS)
    weights_files(settings)
    require_existing(settings.gps, "gps")
    require_existing(settings.network, "network")
    extras.require("survey", "survey", "pyproj", "shapely", *["pyogrio"] * bool(settings.network))
    # Only now, so that mistakes do not wait for these to load.
    from roaddet.workflows.survey_import import import_drive
    from roaddet.workflows.survey_outputs import check_folder, write_outputs

    with output_folder("survey", settings.out) as folder:
        check_folder(folder)
        state = import_drive(settings, folder)
        defects, segments = write_outputs(folder, state, settings)
    if settings.database and state.added:
        say(f"This drive is survey {state.number} in {settings.database}.")
    # Without a database, there is nothing yet for a later drive to be compared with.
    source, gps = (
        ("LATER_DRIVE", "ITS_TRACK") if settings.database else (as_argument(settings.source), settings.gps)
    )
    if settings.is_demo:
        source, gps = "demo-later" if settings.database else "demo", None
    keys = {"source": source, "gps": gps, "database": settings.database or "roads.gpkg"}
    given = {key: value for key, value in keys.items() if value}
    sign_off(folder, [*_RESULTS[:-1], "pictures/"], "survey", weights=as_argument(settings.weights), **given)
    return SurveyResult(folder, defects, segments, state.added, state.problems)
