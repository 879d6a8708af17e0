"""From degrees to metres and back. Positions are (N, 2) longitudes and latitudes in WGS 84."""

import numpy as np
import pyproj

_GEOCENTRIC = pyproj.Transformer.from_crs(4979, 4978, always_xy=True)
_ELLIPSOID = pyproj.Geod(ellps="WGS84")


class Plane:
    """A projection to metres east and north, true to a thousandth for hundreds of kilometres around."""

    def __init__(self, positions: np.ndarray) -> None:
        longitude, latitude = to_degrees(np.median(to_space(positions), axis=0)[None])[0]
        self._projection = pyproj.Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")

    def to_metres(self, positions: np.ndarray) -> np.ndarray:
        return np.column_stack(self._projection(*positions.T.tolist()))

    def to_degrees(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack(self._projection(points[:, 0].tolist(), points[:, 1].tolist(), inverse=True))


def to_space(positions: np.ndarray) -> np.ndarray:
    """Convert to (N, 3) metres from the earth's centre, in which short distances are true everywhere."""
    longitudes, latitudes = positions.T.tolist()
    return np.column_stack(_GEOCENTRIC.transform(longitudes, latitudes, [0.0] * len(positions)))


def to_degrees(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T.tolist()
    return np.column_stack(_GEOCENTRIC.transform(x, y, z, direction="INVERSE")[:2])


def seen_from(origins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bearing of each target from its origin, in radians from north, and its distance."""
    bearings, _, distances = _ELLIPSOID.inv(*origins.T.tolist(), *targets.T.tolist())
    return np.radians(bearings), np.array(distances)


def forward(headings: np.ndarray) -> np.ndarray:
    """Return (..., 2) unit vectors east and north, for headings in radians."""
    return np.stack([np.sin(headings), np.cos(headings)], axis=-1)


def level_axes(positions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Return (N, 2, 3) unit vectors in space, ahead and to the right at each position."""
    longitudes, latitudes = np.radians(positions.T)
    east = np.column_stack([-np.sin(longitudes), np.cos(longitudes), 0 * longitudes])
    outwards = np.column_stack([np.cos(longitudes), np.sin(longitudes)])
    north = np.column_stack([-np.sin(latitudes)[:, None] * outwards, np.cos(latitudes)])
    turns = np.stack([forward(headings), forward(headings + np.pi / 2)], axis=1)
    return turns @ np.stack([east, north], axis=1)


def along(points: np.ndarray) -> np.ndarray:
    """Return the distance to each point of a line from its start."""
    return np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]


def points_at(distances: np.ndarray, known: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(distances, known, coordinate) for coordinate in points.T])
