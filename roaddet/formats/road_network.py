"""A user's roads, in any vector format that GDAL reads."""

from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely

from roaddet.core.errors import UserError, first_line

_NAME_FIELDS = ("name", "ref", "road", "street", "id")
# In extracts of OpenStreetMap, these run right beside the roads.
_NOT_FOR_CARS = {"footway", "cycleway", "path", "steps", "bridleway"}
# What `survey` keeps in a GeoPackage, which may hold the roads as well.
_OUR_LAYERS = {"surveys", "segments"}


def read_roads(path: Path) -> list[tuple[str | None, np.ndarray]]:
    """Return the name and the (N, 2) longitudes and latitudes of every line, in all layers."""
    roads = []
    try:
        layers = dict(pyogrio.list_layers(path.absolute()).tolist())
        for layer in (name for name, kind in layers.items() if kind):
            if "roaddet" in layers and layer in _OUR_LAYERS:
                continue
            about, _, geometries, fields = pyogrio.raw.read(path.absolute(), layer, force_2d=True)
            to_degrees = pyproj.Transformer.from_crs(about["crs"] or 4326, 4326, always_xy=True)
            columns = {name.lower(): values for name, values in zip(about["fields"], fields, strict=True)}
            missing = [None] * len(geometries)
            names = next((columns[name] for name in _NAME_FIELDS if name in columns), missing)
            kinds = columns.get("highway", columns.get("fclass", missing))
            lines, rows = shapely.get_parts(shapely.from_wkb(geometries), return_index=True)
            for line, row in zip(lines, rows, strict=True):
                if (
                    isinstance(line, shapely.LineString)
                    and not line.is_empty
                    and kinds[row] not in _NOT_FOR_CARS
                ):
                    points = np.column_stack(to_degrees.transform(*shapely.get_coordinates(line).T))
                    roads.append((None if names[row] is None else str(names[row]), points))
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise UserError(f"Cannot read the road network {path}: {first_line(error):.160}.") from None
    if not roads:
        raise UserError(f"The road network {path} has no lines.")
    if not all((abs(points) <= (180, 90)).all() for _, points in roads):
        raise UserError(
            f"{path} is not in degrees, and names no other coordinate system. Save it with its own."
        )
    return roads
