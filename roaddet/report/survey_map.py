"""A survey's results as files: GeoJSON, a spreadsheet and a map."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from roaddet.core.files import write_text
from roaddet.formats.spreadsheet import write_rows
from roaddet.report.drawing import colour_of
from roaddet.report.pages import as_jpeg_source, write_page

DEFECTS, SEGMENTS, TABLE, MAP = "defects.geojson", "segments.geojson", "defects.csv", "map.html"
CROPS = "pictures"

Feature = tuple[Mapping[str, Any] | None, Mapping[str, Any]]  # a GeoJSON geometry, and properties

# Beyond this the page loads each crop from its file, when it is clicked.
_MOST_EMBEDDED_BYTES = 16 * 2**20
_COLUMNS = (
    "id,class,status,confidence,estimated_length_m,estimated_area_m2,placement,first_seen,last_seen,"
    "last_checked,sightings,file,seconds,segment,picture,latitude,longitude"
)


def as_rows(points: Sequence[Feature]) -> list[dict[str, Any]]:
    places = [geometry["coordinates"] if geometry else (None, None) for geometry, _ in points]
    return [
        {**row, "latitude": lat, "longitude": lon}
        for (_, row), (lon, lat) in zip(points, places, strict=True)
    ]


def _write_geojson(path: Path, features: Sequence[Feature]) -> None:
    """Write a feature collection, with one feature on each line."""
    objects = ({"type": "Feature", "geometry": geometry, "properties": row} for geometry, row in features)
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in objects)
    write_text(path, '{"type": "FeatureCollection", "features": [\n' + lines + "\n]}\n")


def write_survey(
    folder: Path, defects: Sequence[Feature], segments: Sequence[Feature], about: Mapping[str, Any]
) -> None:
    """Write the files beside the crops in `folder`. `about` has a title, summary, classes and basemap."""
    _write_geojson(folder / DEFECTS, defects)
    _write_geojson(folder / SEGMENTS, segments)
    rows = as_rows(defects)
    if rows:
        write_rows(folder / TABLE, rows, digits=10)
    else:
        write_text(folder / TABLE, _COLUMNS + "\r\n")
    if sum((folder / row["picture"]).stat().st_size for row in rows) <= _MOST_EMBEDDED_BYTES:
        for row in rows:
            row["picture"] = as_jpeg_source((folder / row["picture"]).read_bytes())
    columns = _COLUMNS.split(",")
    data = {
        "columns": columns,
        "defects": [[row[name] for name in columns] for row in rows],
        "segments": [
            {**row, "line": [point[::-1] for point in geometry["coordinates"]]}
            for geometry, row in segments
            if geometry
        ],
        "classes": [[name, colour_of(label)] for label, name in enumerate(about["classes"])],
        "basemap": about["basemap"],
    }
    write_page(folder / MAP, "map.html", title=about["title"], summary=about["summary"], data=data)
