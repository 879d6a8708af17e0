"""One defect as one drive saw it."""

from dataclasses import dataclass
from typing import Literal

Placement = Literal["ground", "camera", "none"]


@dataclass(frozen=True)
class Finding:
    name: str  # of its class
    confidence: float
    sightings: int  # how many detections it was merged from
    position: tuple[float, float] | None  # longitude, latitude
    placement: Placement
    heading: float | None  # of the car, in degrees from north
    length: float | None  # estimates, in metres and square metres
    area: float | None
    best: int = -1  # the row of the detection that shows it best
