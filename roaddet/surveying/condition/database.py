"""The GeoPackage that holds all surveys.

`surveys` and `observations` are the record. `defects` and `segments` follow from them, for people to look at.
"""

import json
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely

from roaddet.core.errors import UserError, first_line
from roaddet.formats import geopackage
from roaddet.formats.geopackage import from_blob, to_blob
from roaddet.surveying.condition.history import Defect, Observation
from roaddet.surveying.condition.routes import Route, length_of, were_in_view
from roaddet.surveying.condition.segments import Segment
from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.defects.reidentification import same_defects

FORMAT_VERSION = 1

_SECONDS_TO_WAIT = 120
_SEEN = (
    "class TEXT, confidence REAL, estimated_length_m REAL, estimated_area_m2 REAL, placement TEXT, "
    "sightings INTEGER, file TEXT, seconds REAL"
)
_LAYERS = {
    "roaddet": (None, "format_version INTEGER NOT NULL"),
    "surveys": ("MULTILINESTRING", "date DATETIME, length_m REAL, classes TEXT, files TEXT, settings TEXT"),
    "observations": (
        "POINT",
        f"defect INTEGER NOT NULL, survey INTEGER NOT NULL, found BOOLEAN NOT NULL, date DATETIME, {_SEEN}, "
        "heading REAL, picture BLOB",
    ),
    "defects": (
        "POINT",
        f"status TEXT, first_seen DATETIME, last_seen DATETIME, last_checked DATETIME, {_SEEN}",
    ),
    "segments": ("LINESTRING", "name TEXT, length_m REAL, score REAL, defects INTEGER, per_km TEXT"),
}


@dataclass(frozen=True)
class Survey:
    date: str | None
    route: Route
    classes: Sequence[str]  # that its model knows
    files: Mapping[str, str]  # the name of each, by the hash of its content
    settings: Mapping[str, Any]  # all that its findings depend on


@dataclass(frozen=True)
class NewObservation:
    finding: Finding
    date: str | None
    file: str
    seconds: float | None
    crop: bytes  # JPEG


@contextmanager
def transaction(path: Path | None, writing: bool) -> Iterator["Database"]:
    """Open the database in one transaction, for one writer at a time. Without a `path`, it is in memory."""
    try:
        if path:  # before the long pass over the video, not after it
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        is_on_disk = path is not None and (writing or path.exists())
        name = path.absolute() if path and is_on_disk else ":memory:"
        with closing(sqlite3.connect(name, timeout=_SECONDS_TO_WAIT, isolation_level=None)) as connection:
            geopackage.offer_spatial_functions(connection)
            connection.execute("BEGIN IMMEDIATE")
            yield Database(connection, path)
            connection.execute("COMMIT" if writing else "ROLLBACK")
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"Cannot use the database {path}: {first_line(error)}. It is unchanged.") from None


class Database:
    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._connection = connection
        tables = {name.lower() for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if "roaddet" in tables:
            (version,) = connection.execute("SELECT max(format_version) FROM roaddet").fetchone()
            if version != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this roaddet reads {FORMAT_VERSION}. "
                    "Upgrade roaddet."
                )
            return
        if tables and not geopackage.is_geopackage(connection):
            raise UserError(f"{path} is not a GeoPackage. Pass another database=.")
        if taken := sorted(tables.intersection(_LAYERS)):
            raise UserError(f"{path} has a layer {taken[0]} that is not roaddet's. Pass another database=.")
        geopackage.begin(connection)
        for name, layer in _LAYERS.items():
            geopackage.create_layer(connection, name, *layer)
        connection.execute("CREATE INDEX observations_by_defect ON observations (defect)")
        self._insert("roaddet", {"format_version": FORMAT_VERSION})

    def surveys(self, up_to: int | None = None) -> dict[int, Survey]:
        rows = self._connection.execute(
            "SELECT id, date, geom, classes, files, settings FROM surveys "
            "WHERE id <= coalesce(?, id) ORDER BY id",
            (up_to,),
        )
        return {id: Survey(date, _lines(blob), *map(json.loads, texts)) for id, date, blob, *texts in rows}

    def defects(self, up_to: int | None = None) -> list[Defect]:
        """Read the defects as of survey `up_to`. A survey without a date counts from when it was added."""
        order, latest = {}, ""
        for id, date in self._connection.execute("SELECT id, date FROM surveys ORDER BY id"):
            latest = max(latest, date or "")
            order[id] = date or latest, id
        rows = self._connection.execute(
            "SELECT defect, id, survey, date, found, file, seconds, geom, class, confidence, sightings, "
            "placement, heading, estimated_length_m, estimated_area_m2 FROM observations "
            "WHERE survey <= coalesce(?, survey)",
            (up_to,),
        )
        by_defect = defaultdict(list)
        for defect, id, survey, date, found, file, seconds, blob, name, score, count, *rest in rows:
            position = from_blob(blob).coords[0][:2] if blob else None
            finding = Finding(name, score, count, position, *rest) if found else None
            if survey in order:
                by_defect[defect].append(Observation(id, survey, date, finding, file, seconds))
        defects = [
            Defect(id, sorted(own, key=lambda each: order[each.survey]))
            for id, own in sorted(by_defect.items())
        ]
        return [defect for defect in defects if defect.with_finding]

    def crop(self, observation: int) -> bytes:
        query = "SELECT picture FROM observations WHERE id = ?"
        return self._connection.execute(query, (observation,)).fetchone()[0]

    def remove(self, survey: int) -> None:
        """Remove a survey, with the defects that it alone found."""
        query = "SELECT defect FROM observations WHERE found GROUP BY defect HAVING min(survey = ?)"
        its_own = self._connection.execute(query, (survey,)).fetchall()
        self._connection.executemany("DELETE FROM defects WHERE id = ?", its_own)
        self._connection.executemany("DELETE FROM observations WHERE defect = ?", its_own)
        self._connection.execute("DELETE FROM observations WHERE survey = ?", (survey,))
        self._connection.execute("DELETE FROM surveys WHERE id = ?", (survey,))

    def add(self, survey: Survey, observations: Sequence[NewObservation]) -> int:
        """Add a survey, and return its number."""
        findings = [each.finding for each in observations]
        known = [defect for defect in self.defects() if defect.finding.position]
        placed = [index for index, finding in enumerate(findings) if finding.position]
        pairs = same_defects([defect.finding for defect in known], [findings[index] for index in placed])
        ids = {placed[new]: known[old].id for old, new in pairs}
        texts = {key: json.dumps(getattr(survey, key)) for key in ("classes", "files", "settings")}
        route = to_blob(shapely.MultiLineString(list(survey.route)))
        length = round(length_of(survey.route), 1)
        number = self._insert("surveys", {"geom": route, "date": survey.date, "length_m": length, **texts})
        for index, each in enumerate(observations):
            finding = each.finding
            seen = {
                "geom": _point(finding),
                "defect": ids.get(index) or self._insert("defects", {"class": finding.name}),
                "survey": number,
                "found": True,
                "date": each.date,
                "class": finding.name,
                "confidence": finding.confidence,
                "estimated_length_m": finding.length,
                "estimated_area_m2": finding.area,
                "placement": finding.placement,
                "sightings": finding.sightings,
                "file": each.file,
                "seconds": each.seconds,
                "heading": finding.heading,
                "picture": each.crop,
            }
            self._insert("observations", seen)
        self._note_absences(number)
        return number

    def publish(self, defects: Sequence[Defect], segments: Sequence[Segment], classes: Sequence[str]) -> None:
        """Update the layers `defects` and `segments` in place, so that a user's own columns survive."""
        for defect in defects:
            self._upsert("defects", defect.properties() | {"geom": _point(defect.finding)})
        self._connection.execute("DELETE FROM segments WHERE id > ?", (len(segments),))
        for id, segment in enumerate(segments, start=1):
            line = to_blob(segment.line)
            self._connection.execute("DELETE FROM segments WHERE id = ? AND geom IS NOT ?", (id, line))
            per_km = json.dumps({name: segment.per_km(name) for name in classes}, ensure_ascii=False)
            self._upsert("segments", {"id": id, "geom": line, **segment.properties(), "per_km": per_km})
        for name in (name for name, (geometry, _) in _LAYERS.items() if geometry):
            geopackage.note_change(self._connection, name)

    def _note_absences(self, added: int) -> None:
        """Record the defects that the added survey missed, and its own that later-dated surveys missed."""
        defects = [defect for defect in self.defects() if defect.finding.position]
        surveys = self.surveys()
        its_own = [defect for defect in defects if any(each.survey == added for each in defect.with_finding)]
        for number, survey in surveys.items():
            if number != added and (survey.date or "") <= (surveys[added].date or "~"):
                continue
            unseen = [
                defect
                for defect in (defects if number == added else its_own)
                if defect.finding.name in survey.classes
                and all(o.survey != number for o in defect.observations)
            ]
            in_view = were_in_view([defect.finding for defect in unseen], survey.route)
            for defect, was_in_view in zip(unseen, in_view, strict=True):
                if was_in_view:
                    absent = {"defect": defect.id, "survey": number, "found": False, "date": survey.date}
                    self._insert("observations", absent | {"geom": _point(defect.finding)})

    def _insert(self, table: str, row: Mapping[str, Any]) -> int:
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return self._connection.execute(statement, tuple(row.values())).lastrowid or 0

    def _upsert(self, table: str, row: dict[str, Any]) -> None:
        # Not ON CONFLICT, on which the spatial index of a GeoPackage before 1.4 fails.
        changes = ", ".join(f"{name} = :{name}" for name in row if name != "id")
        if not self._connection.execute(f"UPDATE {table} SET {changes} WHERE id = :id", row).rowcount:
            self._insert(table, row)


def _point(finding: Finding) -> bytes | None:
    return to_blob(shapely.Point(finding.position)) if finding.position else None


def _lines(blob: bytes | None) -> Route:
    return [shapely.get_coordinates(line) for line in shapely.get_parts(from_blob(blob))] if blob else []
