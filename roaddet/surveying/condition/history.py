"""What became of a defect, from all that the surveys saw of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from roaddet.surveying.defects.finding import Finding

Status = Literal["new", "still_there", "grown", "gone"]

# Less than this is within what two views of one defect differ by.
_GROWTH = 1.3
_LEAST_GROWTH_IN_LENGTH, _LEAST_GROWTH_IN_AREA = 0.5, 0.15


@dataclass(frozen=True)
class Observation:
    """What one survey saw of a defect. Without a `finding`, its place was in view and it was not there."""

    id: int
    survey: int
    date: str | None
    finding: Finding | None
    file: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Defect:
    id: int
    observations: Sequence[Observation]  # in the order of the drives

    @property
    def with_finding(self) -> list[Observation]:
        return [each for each in self.observations if each.finding]

    @property
    def finding(self) -> Finding:
        """The latest finding."""
        return next(each.finding for each in reversed(self.observations) if each.finding)

    @property
    def status(self) -> Status:
        if self.observations[-1].finding is None:
            return "gone"
        *earlier, now = (each.finding for each in self.observations if each.finding)
        if not earlier:
            return "new"
        sizes = (
            (earlier[-1].length, now.length, _LEAST_GROWTH_IN_LENGTH),
            (earlier[-1].area, now.area, _LEAST_GROWTH_IN_AREA),
        )
        has_grown = any(old and new and new >= max(_GROWTH * old, old + least) for old, new, least in sizes)
        return "grown" if has_grown else "still_there"

    def properties(self) -> dict[str, Any]:
        """Return the defect's columns, as all outputs name them."""
        finding, latest = self.finding, self.with_finding[-1]
        return {
            "id": self.id,
            "class": finding.name,
            "status": self.status,
            "confidence": finding.confidence,
            "estimated_length_m": finding.length,
            "estimated_area_m2": finding.area,
            "placement": finding.placement,
            "first_seen": self.with_finding[0].date,
            "last_seen": latest.date,
            "last_checked": self.observations[-1].date,
            "sightings": finding.sightings,
            "file": latest.file,
            "seconds": latest.seconds,
        }
