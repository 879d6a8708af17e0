"""The `survey` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.load import load_detector
from roaddet.commands.output import as_argument, output_folder, print_next_step
from roaddet.config.commands import SurveySettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.keys import Is, keys_with
from roaddet.config.overrides import key_of
from roaddet.core import extras
from roaddet.core.console import log
from roaddet.data.loading import require_existing
from roaddet.tasks.loading import weights_files

_RESULTS = ("map.html", "defects.geojson", "segments.geojson", "defects.csv")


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
    overrides = to_overrides(arguments, keywords)
    settings = load_settings("survey", SurveySettings, overrides)
    out = output_folder("survey", settings, _RESULTS)
    weights_files(settings)
    require_existing(settings.gps, "gps")
    require_existing(settings.network, "network")
    extras.require("survey", "survey", "pyproj", "shapely", *(["pyogrio"] if settings.network else []))
    # Only now, so that mistakes do not wait for these to load.
    from roaddet.surveying.drive.demo import with_demo_drive
    from roaddet.surveying.outputs import write_outputs
    from roaddet.surveying.pipeline import DriveImport

    with out.writing() as staging:
        job = DriveImport(with_demo_drive(settings, staging))
        if not (state := job.state_if_known()):
            state = job.run(load_detector(settings, "a survey", job.drive.expected_samples), staging)
        defects, segments = write_outputs(staging, state, settings)
    if settings.database and job.was_added:
        log(f"This drive is survey {state.number} in {settings.database}.")
    command, keys = _next_step(settings, {key_of(override).partition(".")[0] for override in overrides})
    written = [*_RESULTS, "pictures/"] if defects else _RESULTS
    print_next_step(out.path, written, command, weights=as_argument(settings.weights), **keys)
    return SurveyResult(out.path, defects, segments, job.was_added, job.drive.problems)


def _next_step(settings: SurveySettings, given: set[str]) -> tuple[str, dict[str, object]]:
    """Suggest a later drive or, while no database holds one to compare it with, this one again."""
    keys: dict[str, object] = {"source": as_argument(settings.source), "gps": settings.gps}
    if not settings.database:
        keys["start"] = settings.start
    elif not settings.is_demo:
        keys = {"source": "LATER_DRIVE", "gps": settings.gps and "ITS_TRACK"}
    elif keys["source"] == "demo":
        keys["source"] = "demo-later"
    else:
        return "export", {}
    keys |= {key: getattr(settings, key) for key in keys_with(SurveySettings, Is.REPEATED) if key in given}
    if "camera" in given:
        keys |= {f"camera.{key}": value for key, value in settings.camera if value != "auto"}
    keys |= {f"severity.{name}": points for name, points in settings.severity}
    keys["database"] = settings.database or "roads.gpkg"
    return "survey", {key: value for key, value in keys.items() if value is not None}
