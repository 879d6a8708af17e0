"""The parts of a GeoPackage (OGC 12-128) around its tables, on plain SQLite, which has transactions."""

import sqlite3
import struct
from collections.abc import Callable

import pyproj
import shapely

WGS84 = 4326

_APPLICATION_ID, _VERSION = int.from_bytes(b"GPKG"), 10300
_HEADER = b"GP\0\1" + struct.pack("<i", WGS84)  # little-endian, without an envelope
_ENVELOPE_BYTES = 0, 32, 48, 48, 64
_SYSTEM_TABLES = (
    """gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY,
    organization TEXT NOT NULL, organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL,
    description TEXT)""",
    """gpkg_contents (table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE,
    description TEXT DEFAULT '', last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE,
    srs_id INTEGER REFERENCES gpkg_spatial_ref_sys(srs_id))""",
    """gpkg_geometry_columns (table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents(table_name),
    column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
    srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys(srs_id), z TINYINT NOT NULL, m TINYINT NOT NULL,
    PRIMARY KEY (table_name, column_name))""",
)


def is_geopackage(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID


def begin(connection: sqlite3.Connection) -> None:
    """Make an empty database a GeoPackage, or make sure that one knows WGS 84."""
    if not is_geopackage(connection):
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {_VERSION}")
    for table in _SYSTEM_TABLES:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    systems = [
        ("Undefined Cartesian SRS", -1, "NONE", -1, "undefined"),
        ("Undefined geographic SRS", 0, "NONE", 0, "undefined"),
        ("WGS 84", WGS84, "EPSG", WGS84, pyproj.CRS(WGS84).to_wkt("WKT1_GDAL")),
    ]
    connection.executemany("INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)", systems)


def create_layer(connection: sqlite3.Connection, name: str, geometry: str | None, columns: str) -> None:
    """Create a table with the key `id` and, for a kind of `geometry`, the column `geom`."""
    columns = f"geom {geometry}, {columns}" if geometry else columns
    connection.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, {columns})")
    connection.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) VALUES (?, ?, ?, ?)",
        (name, "features" if geometry else "attributes", name, WGS84 if geometry else None),
    )
    if geometry:
        connection.execute(
            "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', ?, ?, 0, 0)", (name, geometry, WGS84)
        )


def note_change(connection: sqlite3.Connection, name: str) -> None:
    """Update a layer's stated extent, which a GIS zooms to."""
    rows = connection.execute(f"SELECT geom FROM {name} WHERE geom NOT NULL")
    shapes = [from_blob(blob) for (blob,) in rows]
    connection.execute(
        "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?, "
        "last_change = strftime('%Y-%m-%dT%H:%M:%fZ','now') WHERE table_name = ?",
        (*(shapely.total_bounds(shapes).tolist() if shapes else [None] * 4), name),
    )


def to_blob(shape: shapely.Geometry | None) -> bytes | None:
    return None if shape is None or shape.is_empty else _HEADER + shapely.to_wkb(shape, byte_order=1)


def from_blob(blob: bytes) -> shapely.Geometry:
    return shapely.from_wkb(blob[len(_HEADER) + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])


def offer_spatial_functions(connection: sqlite3.Connection) -> None:
    """Register the ST_ functions for the triggers of a spatial index, which QGIS adds on request."""

    def bound(index: int) -> Callable[[bytes], float]:
        return lambda blob: from_blob(blob).bounds[index]

    for index, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        connection.create_function(name, 1, bound(index))
    connection.create_function("ST_IsEmpty", 1, lambda blob: blob is None or from_blob(blob).is_empty)
