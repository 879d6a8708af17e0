"""From a drive's files to a survey in the database."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.config.commands import SurveySettings
from roaddet.config.keys import Is, keys_with
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import as_tuple, file_digest
from roaddet.core.parallel import map_ahead
from roaddet.core.times import EARLIEST, as_text, parse_time, parse_zone
from roaddet.data.images.media import Media, find_media
from roaddet.formats.combination import model_digest
from roaddet.inference.predictor import Predictor
from roaddet.surveying.condition.database import Database, NewObservation, Survey, transaction
from roaddet.surveying.condition.routes import Route, route_of
from roaddet.surveying.condition.segments import Road
from roaddet.surveying.condition.state import RoadState, read_state
from roaddet.surveying.defects.calibration import choose_camera
from roaddet.surveying.defects.detection import DetectionLog, detect_along
from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.defects.locating import find_defects, is_confirmed
from roaddet.surveying.defects.projection import Footprints
from roaddet.surveying.drive.frames import Clips, Drive, Photos


class DriveImport:
    """One drive on its way into the database. `state_if_known` needs no detector, so call it first."""

    def __init__(self, settings: SurveySettings) -> None:
        media, digests = _without_copies(find_media(as_tuple(settings.source), prefer_videos=True))
        self._settings, self._network = settings, _read_network(settings)
        self.drive = _open_drive(media, settings)
        self.was_added = False
        self._files = {digests[name]: name for name in self.drive.files}
        self._identity = _identity(settings)

    def state_if_known(self) -> RoadState | None:
        """Return the roads as of this drive's survey, if the database has that already."""
        settings = self._settings
        with transaction(settings.database, writing=False) as database:
            number, _ = _same_drive(database, self._files, self._identity, settings)
            if number is None:
                return None
            for problem in self.drive.problems:
                log(problem)
            log(f"{settings.database} has this drive already, as survey {number}.")
            _check_severity(settings, database.surveys()[number].classes)
            return read_state(database, number, self._network, settings)

    def run(self, predictor: Predictor, scratch: Path) -> RoadState:
        """Detect along the drive and add it to the database. The crops wait in a file under `scratch`."""
        settings, drive = self._settings, self.drive
        _check_severity(settings, predictor.classes)
        with tempfile.TemporaryFile(dir=scratch) as spool:
            detection_log = detect_along(drive, predictor, settings.spacing, settings.threshold, spool)
            route = route_of(detection_log.poses, drive.track.plane) if drive.track else []
            _log_coverage(drive, detection_log.poses, route)
            observations = self._find_defects(detection_log, predictor)
        survey = Survey(_date(drive.start), route, predictor.classes, self._files, self._identity)
        return self._store(survey, observations)

    def _find_defects(self, detection_log: DetectionLog, predictor: Predictor) -> list[NewObservation]:
        detections, poses, track = detection_log.detections(), detection_log.poses, self.drive.track
        footprints = Footprints.of(detections, choose_camera(detections, self._settings.camera))
        candidates = find_defects(footprints, predictor.classes, track.plane if track else None)
        thresholds = predictor.thresholds(self._settings.threshold)
        findings = [
            each
            for each in candidates
            if is_confirmed(each, detections.frames[each.best], poses, thresholds[each.name])
        ]
        message = (
            f"{counted(len(findings), 'defect')} from {counted(len(detections), 'sighting')} in "
            f"{counted(len(poses), 'frame')}."
        )
        if unconfirmed := len(candidates) - len(findings):
            message += f" Weak boxes left out, as no other frame confirms them: {unconfirmed:,}"
        log(message)
        return [_observation(each, detections.frames[each.best], detection_log) for each in findings]

    def _store(self, survey: Survey, observations: list[NewObservation]) -> RoadState:
        settings = self._settings
        with transaction(settings.database, writing=True) as database:
            number, replaced = _same_drive(database, self._files, self._identity, settings)
            if number is not None:  # another process has imported it meanwhile
                return read_state(database, number, self._network, settings)
            number = database.add(survey, observations)
            for earlier in replaced:  # only now, so that the defects that both found keep their rows
                database.remove(earlier)
            state = read_state(database, number, self._network, settings)
            database.publish(state.defects, state.segments, state.classes)
        self.was_added = True
        return state


def _open_drive(media: Media, settings: SurveySettings) -> Drive:
    zone, start = parse_zone(settings.timezone), settings.start
    if start == "track" and settings.gps is None:
        raise UserError("start=track needs gps=FILE.")
    start_time = parse_time(start, zone) if start and start != "track" else start
    drive = (Clips if media.videos else Photos)(media, settings.gps, start_time, zone)
    for remark in drive.remarks:
        log(remark)
    return drive


def _check_severity(settings: SurveySettings, classes: Sequence[str]) -> None:
    for name, _ in settings.severity:
        if name not in classes:
            raise UserError(f"severity: the model has no class {name}.{did_you_mean(name, classes)}")


def _read_network(settings: SurveySettings) -> list[Road] | None:
    if settings.network is None:
        return None
    from roaddet.formats.road_network import read_roads  # GDAL is slow to load

    return read_roads(settings.network)


def _without_copies(media: Media) -> tuple[Media, dict[str, str]]:
    """Drop copies, such as a dashcam makes of an event. Also returns the hash of each file."""
    names = media.videos or media.images
    files = [name for name in names if (media.root / name).is_file()]
    digests = dict(zip(files, map_ahead(lambda name: file_digest(media.root / name), files), strict=True))
    firsts = {digest: name for name, digest in reversed(digests.items())}
    kept = [name for name in names if name not in digests or firsts[digests[name]] == name]
    if copies := len(digests) - len(firsts):
        log(f"Files left out as copies of others: {copies:,}")
    return Media(media.root, *(([], kept) if media.videos else (kept, []))), digests


def _identity(settings: SurveySettings) -> dict[str, Any]:
    """Describe all that a survey's findings depend on. Files count by their content, not their path."""
    digests = {
        "weights": list(map(model_digest, as_tuple(settings.weights))),
        "gps": settings.gps and file_digest(settings.gps),
    }
    keys = set(keys_with(SurveySettings, Is.SURVEY_IDENTITY))
    return settings.model_dump(mode="json", include=keys) | digests


def _same_drive(
    database: Database, files: dict[str, str], identity: dict[str, Any], settings: SurveySettings
) -> tuple[int | None, list[int]]:
    """Return the number of the survey that is this very import, or else of those that it replaces."""
    surveys = database.surveys()
    sharing = {number: survey for number, survey in surveys.items() if files.keys() & survey.files.keys()}
    for number, survey in sharing.items():
        changed = [key for key, value in identity.items() if survey.settings.get(key) != value]
        if survey.files.keys() == files.keys() and not changed:
            return number, []
        if not settings.replace:
            shared = next(name for digest, name in files.items() if digest in survey.files)
            how = f"with another {changed[0]}" if changed else "among other files"
            raise UserError(
                f"{settings.database} has {shared} already, in survey {number} of {survey.date}, {how}. "
                "To take that survey out and put this one in, pass replace=true."
            )
    return None, list(sharing)


def _log_coverage(drive: Drive, poses: np.ndarray, route: Route) -> None:
    for problem in drive.problems:
        log(problem)
    if drive.track is None:
        log("Without gps=FILE or geotags, defects have no position. They are counted and listed by time.")
        return
    if drive.track.jumps:
        log(f"Fixes left out, as no car could have reached them: {drive.track.jumps:,}")
    if not route:
        log(
            "There is no route, and so no score: the camera stood still, or its positions are too far apart "
            "in time or place. Defects are marked where it was, unless a photo has a compass heading."
        )
    if unplaced := int(np.isnan(poses[:, 0]).sum()):
        log(
            f"Warning: {unplaced:,} of {counted(len(poses), 'frame')} lie outside the track or in its gaps, "
            "and have no position."
        )


def _observation(finding: Finding, frame: int, detection_log: DetectionLog) -> NewObservation:
    sample = detection_log.samples[frame]
    file = sample.file.encode(errors="backslashreplace").decode()  # SQLite takes only valid Unicode
    return NewObservation(finding, _date(sample.time), file, sample.seconds, detection_log.crop(finding.best))


def _date(seconds: float) -> str | None:
    return as_text(seconds, "milliseconds") if seconds > EARLIEST else None
