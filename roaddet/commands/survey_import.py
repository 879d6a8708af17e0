"""From a drive's files to a survey in the database."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.commands.load import load_detector
from roaddet.config.commands import CameraSettings, SurveySettings
from roaddet.core.camera import Camera
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import as_tuple, file_digest
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.times import EARLIEST, as_text, parse_time, parse_zone
from roaddet.data.images.media import Media, find_media
from roaddet.formats.combination import model_digest
from roaddet.survey.calibration import USUAL_PITCH, USUAL_VIEW, calibrate
from roaddet.survey.condition import Road, Segment, rate_segments
from roaddet.survey.database import Database, Sighted, Survey, transaction
from roaddet.survey.demo import with_demo_drive
from roaddet.survey.detection import DetectionLog, detect_along
from roaddet.survey.drive import Clips, Drive, FrameSample, Photos
from roaddet.survey.findings import Finding, find_defects, is_confirmed
from roaddet.survey.history import Defect
from roaddet.survey.routes import Route, route_of
from roaddet.survey.sightings import Footprints, Sightings

_DEFINING_KEYS = {"start", "timezone", "camera", "spacing", "threshold", "tta", "tile"}


@dataclass(frozen=True)
class State:
    """The roads as they were known once survey `number` was in."""

    number: int
    surveys: dict[int, Survey]
    defects: list[Defect]
    segments: list[Segment]
    homes: dict[int, int]  # the index of each defect's segment
    pictures: list[bytes]
    added: bool
    problems: list[str]

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for survey in self.surveys.values() for name in survey.classes))


def import_drive(settings: SurveySettings, folder: Path) -> State:
    settings = with_demo_drive(settings, folder)
    media, digests = _each_once(find_media(as_tuple(settings.source), prefer_videos=True))
    network = _network(settings)
    zone, start = parse_zone(settings.timezone), settings.start
    if start == "track" and settings.gps is None:
        raise UserError("start=track needs gps=FILE.")
    drive = (Clips if media.videos else Photos)(
        media, settings.gps, parse_time(start, zone) if start and start != "track" else start, zone
    )
    for remark in drive.remarks:
        log(remark)
    files, described = {digests[name]: name for name in drive.files}, _described(settings)
    with transaction(settings.database, writing=False) as database:
        if number := _same_drive(database, files, described, settings)[0]:
            log(
                "\n".join(
                    [*drive.problems, f"{settings.database} has this drive already, as survey {number}."]
                )
            )
            _check_severity(settings, database.surveys()[number].classes)
            return _state(database, number, network, settings, False, drive.problems)

    predictor = load_detector(settings, "a survey")
    _check_severity(settings, predictor.classes)
    with tempfile.TemporaryFile(dir=folder) as spool, ProgressBar("Surveying") as bar:
        detection_log, began = DetectionLog(spool), time.monotonic()

        def show(look: FrameSample) -> None:
            left = (time.monotonic() - began) * (1 - look.progress) / max(look.progress, 0.001)
            bar.show(look.progress, left, look.file)

        detect_along(drive, predictor, settings.spacing, settings.threshold, detection_log, show)
        sightings, poses = detection_log.sightings(), detection_log.poses
        if not len(poses):
            raise UserError(drive.problems[0])
        plane = drive.track.plane if drive.track else None
        route = route_of(poses, plane) if plane else []
        _tell_of(drive, poses, route)
        footprints = Footprints.of(sightings, _camera(sightings, settings.camera))
        seen, thresholds = (
            find_defects(footprints, predictor.classes, plane),
            predictor.thresholds(settings.threshold),
        )
        findings = [f for f in seen if is_confirmed(f, sightings.looks[f.best], poses, thresholds[f.name])]
        weak = f" Weak boxes left out, as no other frame confirms them: {len(seen) - len(findings):,}"
        log(
            f"{counted(len(findings), 'defect')} from {counted(len(sightings), 'sighting')} in "
            f"{counted(len(poses), 'frame')}.{weak * (seen != findings)}"
        )
        survey = Survey(_date(drive.start), route, predictor.classes, files, described)

        with transaction(settings.database, writing=True) as database:
            number, replaced = _same_drive(
                database, files, described, settings
            )  # another import may have won
            if number:
                return _state(database, number, network, settings, False, drive.problems)
            number = database.add(survey, _sighted(findings, sightings, detection_log), findings)
            for earlier in replaced:  # only now, so that the defects that both found keep their rows
                database.remove(earlier)
            state = _state(database, number, network, settings, True, drive.problems)
            database.publish(state.defects, state.segments, state.classes)
    return state


def _check_severity(settings: SurveySettings, classes: Sequence[str]) -> None:
    for name, _ in settings.severity:
        if name not in classes:
            raise UserError(f"severity: the model has no class {name}.{did_you_mean(name, classes)}")


def _network(settings: SurveySettings) -> list[Road] | None:
    if settings.network is None:
        return None
    from roaddet.formats.road_network import read_roads  # GDAL is slow to load

    return read_roads(settings.network)


def _each_once(media: Media) -> tuple[Media, dict[str, str]]:
    """Without copies, such as a dashcam makes of an event. Also gives the hash of each file."""
    names = [name for name in media.videos or media.images if (media.root / name).is_file()]
    digests = dict(zip(names, map_ahead(lambda name: file_digest(media.root / name), names), strict=True))
    firsts = {digest: name for name, digest in reversed(digests.items())}
    kept = [
        name for name in media.videos or media.images if name not in digests or firsts[digests[name]] == name
    ]
    if copies := len(digests) - len(firsts):
        log(f"Files left out as copies of others: {copies:,}")
    return Media(media.root, *(([], kept) if media.videos else (kept, []))), digests


def _described(settings: SurveySettings) -> dict[str, Any]:
    """Files count by their content, wherever they lie."""
    digests = {
        "weights": list(map(model_digest, as_tuple(settings.weights))),
        "gps": settings.gps and file_digest(settings.gps),
    }
    return settings.model_dump(mode="json", include=_DEFINING_KEYS) | digests


def _same_drive(
    database: Database, files: dict[str, str], described: dict[str, Any], settings: SurveySettings
) -> tuple[int | None, list[int]]:
    """The survey that is this very import, if any, and otherwise those that it replaces."""
    sharing = {
        n: survey for n, survey in database.surveys().items() if not files.keys().isdisjoint(survey.files)
    }
    for number, survey in sharing.items():
        changed = [key for key, value in described.items() if survey.settings.get(key) != value]
        if survey.files.keys() == files.keys() and not changed:
            return number, []
        if not settings.replace:
            shared = next(name for digest, name in files.items() if digest in survey.files)
            how = f"with another {changed[0]}" if changed else "among other files"
            raise UserError(
                f"{settings.database} has {shared} already, in survey {number} of {survey.date}, "
                f"{how}. "
                "To take that survey out and put this one in, pass replace=true."
            )
    return None, list(sharing)


def _tell_of(drive: Drive, poses: np.ndarray, route: Route) -> None:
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


def _camera(sightings: Sightings, given: CameraSettings) -> Camera:
    pitch, view = (None if value == "auto" else value for value in (given.pitch, given.fov))
    fitted = calibrate(sightings, given.height, pitch, view) if None in (pitch, view) else None
    can_fit = {"pitch": pitch is None, "fov": view is None and np.isfinite(sightings.headings).any()}
    pitch, view = fitted or (USUAL_PITCH if pitch is None else pitch, view or USUAL_VIEW)
    how = {
        key: "as given"
        if getattr(given, key) != "auto"
        else "fitted"
        if fitted and can_fit[key]
        else "the default"
        for key in can_fit
    }
    if len(sightings):
        log(f"Camera: {given.height:g} m up, pitch {pitch:g} ({how['pitch']}), fov {view:g} ({how['fov']})")
    return Camera.pitched(given.height, pitch, view)


def _sighted(
    findings: Sequence[Finding], sightings: Sightings, detection_log: DetectionLog
) -> Iterator[Sighted]:
    for finding in findings:
        look = detection_log.looks[sightings.looks[finding.best]]
        file = look.file.encode(errors="backslashreplace").decode()  # SQLite takes only valid Unicode
        yield Sighted(finding, _date(look.time), file, look.seconds, detection_log.crop(finding.best))


def _date(seconds: float) -> str | None:
    return as_text(seconds, "milliseconds") if seconds > EARLIEST else None


def _state(
    database: Database,
    number: int,
    network: list[Road] | None,
    settings: SurveySettings,
    added: bool,
    problems: list[str],
) -> State:
    surveys, defects = database.surveys(number), database.defects(number)
    present = {
        d.id: (d.finding.name, d.finding.position)
        for d in defects
        if d.finding.position and d.status != "gone"
    }
    route = [line for survey in surveys.values() for line in survey.route]
    segments, homes = rate_segments(
        route, network, settings.segment_length, list(present.values()), dict(settings.severity)
    )
    if network and route and not segments:
        log(f"Warning: no road of {settings.network} lies along the drive, so the route is divided.")
        return _state(database, number, None, settings, added, problems)
    pictures = [database.picture(defect.sighted[-1].id) for defect in defects]
    return State(
        number,
        surveys,
        defects,
        segments,
        dict(zip(present, homes.tolist(), strict=True)),
        pictures,
        added,
        problems,
    )
