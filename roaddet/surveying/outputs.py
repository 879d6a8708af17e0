"""The files that `survey` writes from the state of the roads."""

from collections import Counter
from pathlib import Path
from typing import Any

from roaddet.config.commands import SurveySettings
from roaddet.core.console import counted, log
from roaddet.core.files import writing_to
from roaddet.report.survey_map import CROPS, Feature, as_rows, write_survey
from roaddet.surveying.condition.state import RoadState

_STATUSES = ("new", "grown", "still_there", "gone")


def write_outputs(
    folder: Path, state: RoadState, settings: SurveySettings
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Write the map, tables and crops. Returns the defects' and the segments' properties."""
    defects: list[Feature] = []
    with writing_to(folder):
        (folder / CROPS).mkdir()
        for defect, crop in zip(state.defects, state.crops, strict=True):
            position, index = defect.finding.position, state.segment_of.get(defect.id, -1)
            # Nothing can be said later of a defect without a place.
            if position or defect.with_finding[-1].survey == state.number:
                name = f"{CROPS}/{defect.id}.jpg"
                (folder / name).write_bytes(crop)
                geometry = {"type": "Point", "coordinates": position} if position else None
                properties = defect.properties() | {"segment": index + 1 or None, "picture": name}
                defects.append((geometry, properties))
    segments: list[Feature] = []
    for id, segment in enumerate(state.segments, start=1):
        per_km = {f"{name}_per_km": segment.per_km(name) for name in state.classes}
        segments.append((segment.line.__geo_interface__, {"id": id, **segment.properties(), **per_km}))
    summary = _summary(state, [properties for _, properties in defects])
    date = state.surveys[state.number].date
    about = {
        "title": f"Road survey of {date[:10]}" if date else "Road survey",
        "summary": f"{summary} The drive is synthetic." if settings.is_demo else summary,
        "classes": state.classes,
        "basemap": settings.basemap,
    }
    write_survey(folder, defects, segments, about)
    log(summary)
    return as_rows(defects), [dict(properties) for _, properties in segments]


def _summary(state: RoadState, defects: list[Any]) -> str:
    counts = Counter(defect["status"] for defect in defects)
    statuses = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in _STATUSES if counts[name])
    summary = counted(len(defects), "defect")
    if state.segments:
        summary += f" on {sum(segment.metres for segment in state.segments) / 1000:,.2f} km of road"
    summary += f", from {counted(len(state.surveys), 'survey')}"
    summary += f": {statuses}." if statuses else "."
    placements = Counter(defect["placement"] for defect in defects)
    if placements["camera"]:
        summary += f" Marked at the camera's position: {placements['camera']:,}."
    if placements["none"]:
        summary += f" Without a position: {placements['none']:,}."
    return summary
