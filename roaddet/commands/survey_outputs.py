"""The files that `survey` writes from the state of the roads."""

from collections import Counter
from pathlib import Path
from typing import Any

from roaddet.commands.survey_import import State
from roaddet.config.commands import SurveySettings
from roaddet.core.console import counted, log
from roaddet.core.files import writing_to
from roaddet.report.survey_map import PICTURES, Feature, as_rows, write_survey

_STATUSES = ("new", "grown", "still_there", "gone")


def write_outputs(
    folder: Path, state: State, settings: SurveySettings
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Returns the defects' and the segments' properties."""
    defects: list[Feature] = []
    with writing_to(folder):
        (folder / PICTURES).mkdir()
        for defect, picture in zip(state.defects, state.pictures, strict=True):
            position, home = defect.finding.position, state.homes.get(defect.id, -1)
            # Nothing can be said later of a defect without a place.
            if position or defect.sighted[-1].survey == state.number:
                name = f"{PICTURES}/{defect.id}.jpg"
                (folder / name).write_bytes(picture)
                geometry = {"type": "Point", "coordinates": position} if position else None
                defects.append(
                    (geometry, defect.properties() | {"segment": home + 1 or None, "picture": name})
                )
    segments: list[Feature] = [
        (
            segment.line.__geo_interface__,
            {"id": id, "name": segment.name, "length_m": round(segment.metres, 1), "score": segment.score}
            | {"defects": segment.counts.total()}
            | {f"{name}_per_km": segment.per_km(name) for name in state.classes},
        )
        for id, segment in enumerate(state.segments, start=1)
    ]
    summary = _summary(state, [properties for _, properties in defects])
    date = state.surveys[state.number].date
    title = f"Road survey of {date[:10]}" if date else "Road survey"
    is_synthetic = " The drive is synthetic." * settings.is_demo
    about = {
        "title": title,
        "summary": summary + is_synthetic,
        "classes": state.classes,
        "basemap": settings.basemap,
    }
    write_survey(folder, defects, segments, about)
    log(summary)
    return as_rows(defects), [dict(properties) for _, properties in segments]


def _summary(state: State, defects: list[Any]) -> str:
    counts = Counter(defect["status"] for defect in defects)
    statuses = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in _STATUSES if counts[name])
    kilometres = sum(segment.metres for segment in state.segments) / 1000
    where = f" on {kilometres:,.2f} km of road" * bool(state.segments)
    loose = Counter(defect["placement"] for defect in defects)
    return (
        f"{counted(len(defects), 'defect')}{where}, from {counted(len(state.surveys), 'survey')}"
        + (f": {statuses}." if statuses else ".")
        + f" Marked at the camera's position: {loose['camera']:,}." * bool(loose["camera"])
        + f" Without a position: {loose['none']:,}." * bool(loose["none"])
    )
