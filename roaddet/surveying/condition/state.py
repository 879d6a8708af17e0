"""The defects and segment scores that follow from the surveys in a database."""

from dataclasses import dataclass

from roaddet.config.commands import SurveySettings
from roaddet.core.console import log
from roaddet.surveying.condition.database import Database, Survey
from roaddet.surveying.condition.history import Defect
from roaddet.surveying.condition.segments import Road, Segment, rate_segments


@dataclass(frozen=True)
class RoadState:
    """The roads as they were known once survey `number` was in."""

    number: int
    surveys: dict[int, Survey]
    defects: list[Defect]
    segments: list[Segment]
    segment_of: dict[int, int]  # the index of each defect's segment, by the defect's id
    crops: list[bytes]  # the latest JPEG of each defect

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for survey in self.surveys.values() for name in survey.classes))


def read_state(
    database: Database, number: int, network: list[Road] | None, settings: SurveySettings
) -> RoadState:
    """Read the surveys up to `number`, and score the segments of `network`, or else of their routes."""
    surveys, defects = database.surveys(number), database.defects(number)
    present = {
        defect.id: (defect.finding.name, defect.finding.position)
        for defect in defects
        if defect.finding.position and defect.status != "gone"
    }
    route = [line for survey in surveys.values() for line in survey.route]
    segments, indices = rate_segments(
        route, network, settings.segment_length, list(present.values()), dict(settings.severity)
    )
    if network and route and not segments:
        log(f"Warning: no road of {settings.network} lies along the drive, so the route is divided.")
        return read_state(database, number, None, settings)
    segment_of = dict(zip(present, indices.tolist(), strict=True))
    crops = [database.crop(defect.with_finding[-1].id) for defect in defects]
    return RoadState(number, surveys, defects, segments, segment_of, crops)
