"""Sampling the frames of a drive, each with its time and place."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import clock
from roaddet.core.times import EARLIEST, as_text
from roaddet.data.images.media import Media
from roaddet.formats.geotags import Geotag, read_geotag
from roaddet.formats.tracks import read_track
from roaddet.formats.video import Frame, Video
from roaddet.surveying.drive.track import Pose, Track

_SECONDS_BETWEEN_SAMPLES_AT_REST = 3.0
_SECONDS_BETWEEN_SAMPLES_WITHOUT_TRACK = 0.12
_LIKE_LENGTHS_SHARE, _LIKE_LENGTHS_SECONDS = 0.1, 5.0
_SECONDS_BETWEEN_UNTIMED_PHOTOS = 60.0
_FARTHEST_SMOOTHING = 15.0  # metres


@dataclass(frozen=True)
class FrameSample:
    time: float  # on the track's clock; before `times.EARLIEST`, only a count of seconds
    pose: Pose
    file: str
    seconds: float | None  # into the video
    progress: float  # of the drive, from 0 to 1


class Drive(ABC):
    """The videos or photos of a drive. `remarks` tell how it was timed, `problems` what was unreadable."""

    track: Track | None = None
    start: float
    expected_samples: int
    files: Sequence[str]  # those that can be read

    def __init__(self, media: Media) -> None:
        self._root = media.root
        self.remarks: list[str] = []
        self.problems: list[str] = []

    @abstractmethod
    def samples(self, spacing: float) -> Iterator[tuple[FrameSample, Frame | Path]]:
        """Yield every photo, or a frame of video every `spacing` metres."""

    def _require_overlap(self, spans: Sequence[tuple[float, float]], gps: Path, what: str) -> None:
        assert self.track is not None
        first, last = self.track.span
        if not any(start <= last and end >= first for start, end in spans):
            raise UserError(
                f"The track and the {what} do not overlap.\n"
                f"  {gps.name}: {as_text(first)} to {as_text(last)}\n"
                f"  the {what}: {as_text(min(spans)[0])} to {as_text(max(end for _, end in spans))}\n"
                "Many cameras write local time as if it were UTC. Pass the true time of the first image, "
                "as in start=2024-05-01T08:30:00+02:00, or start=track if both began together."
            )


class _Clip(NamedTuple):
    name: str
    created: float | None
    seconds: float


class Clips(Drive):
    def __init__(self, media: Media, gps: Path | None, start: float | str | None, zone: tzinfo) -> None:
        super().__init__(media)
        clips = self._read_headers(media.videos)
        by_time = sorted(clips, key=lambda clip: clip.created or 0)
        are_timed = _have_own_times(by_time)
        names, created, lengths = zip(*(by_time if are_timed else clips), strict=True)
        self._seconds = sum(lengths)
        self.expected_samples = round(self._seconds / _SECONDS_BETWEEN_SAMPLES_WITHOUT_TRACK)
        self.files = names
        offsets = [time - created[0] for time in created] if are_timed else [0, *accumulate(lengths[:-1])]
        if len(names) > 1:
            self.remarks.append(f"Clips are timed {'by their own clocks' if are_timed else 'end to end'}.")
        fixes = read_track(gps, zone, start if isinstance(start, float) else created[0]) if gps else None
        self.start = self._first_time(start, created[0], fixes, offsets[-1] + lengths[-1])
        self._clips = [(name, self.start + offset) for name, offset in zip(names, offsets, strict=True)]
        if gps and fixes is not None:
            if fixes[0, 0] < EARLIEST:
                fixes[:, 0] += self.start
                self.remarks.append(f"The times in {gps.name} are taken as seconds of the video.")
            self.track = Track(fixes)
            spans = [(began, began + length) for (_, began), length in zip(self._clips, lengths, strict=True)]
            self._require_overlap(spans, gps, "video")

    def samples(self, spacing: float) -> Iterator[tuple[FrameSample, Frame | Path]]:
        done, last = 0.0, None
        for name, began in self._clips:
            with Video(self._root / name) as video:
                for frame in video.frames():
                    pose = self.track.pose_at(began + frame.time) if self.track else Pose()
                    progress = (done + frame.time) / (self._seconds or math.inf)
                    sample = FrameSample(began + frame.time, pose, name, frame.time, progress)
                    if last is None or is_due(sample, last, spacing):
                        last = sample
                        yield sample, frame
            done += video.seconds_read
            if video.problem:
                self.problems.append(video.problem)

    def _read_headers(self, names: Sequence[str]) -> list[_Clip]:
        """Return the clips that can be read, sorted by name with numbers in their order."""
        clips = []
        for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
            try:
                with Video(self._root / name) as video:
                    clips.append(_Clip(name, video.created, video.seconds))
            except UserError as error:
                self.problems.append(str(error))
        if not clips:
            raise UserError(self.problems[0])
        return clips

    def _first_time(
        self, start: float | str | None, created: float | None, fixes: np.ndarray | None, seconds: float
    ) -> float:
        first, last = (0.0, 0.0) if fixes is None else fixes[[0, -1], 0].tolist()
        tolerance = max(_LIKE_LENGTHS_SECONDS, _LIKE_LENGTHS_SHARE * seconds)
        if isinstance(start, float):
            time, reason = start, "as given"
        elif start is None and created is not None:
            time, reason = created, "by the file's creation time"
        elif first < EARLIEST:
            self.remarks.append("The video has no date. start=TIME gives it one.")
            return 0.0
        elif start or abs(last - first - seconds) <= tolerance:
            time, reason = first, "with the track"
        else:
            raise UserError(
                f"The video does not say when it began. It lasts {clock(seconds)}, and the track runs from "
                f"{as_text(first)} to {as_text(last)}. "
                "Pass start=TIME, or start=track if both began together."
            )
        self.remarks.append(f"The video starts at {as_text(time)}, {reason}. start=TIME overrides that.")
        return time


class Photos(Drive):
    def __init__(self, media: Media, gps: Path | None, start: float | str | None, zone: tzinfo) -> None:
        super().__init__(media)
        read = zip(media.images, map_ahead(lambda name: self._tag(name, zone), media.images), strict=True)
        self._tags = {name: tag for name, tag in read if tag}
        if not self._tags:
            raise UserError(self.problems[0])
        self.files, self.expected_samples = list(self._tags), len(self._tags)
        timed = {name: tag.time for name, tag in self._tags.items() if tag.time is not None}
        fixes = read_track(gps, zone, min(timed.values(), default=None)) if gps else None
        if gps and not timed:
            raise UserError(f"No photo says when it was taken, so none can be placed on {gps}.")
        own_start = min(timed.values(), default=0.0)
        self.start = (
            start if isinstance(start, float) else fixes[0, 0] if start and fixes is not None else own_start
        )
        self._times = {name: time + self.start - own_start for name, time in timed.items()}
        for number, name in enumerate(name for name in self._tags if name not in timed):
            self._times[name] = number * _SECONDS_BETWEEN_UNTIMED_PHOTOS
        tagged = np.array(
            [(self._times[name], *tag.position) for name, tag in self._tags.items() if tag.position]
        )
        self._has_own_track = fixes is None
        if gps and fixes is not None:
            self.track = Track(fixes)
            self._require_overlap([(self._times[name],) * 2 for name in timed], gps, "photos")
        elif len(tagged):
            self.track = Track(tagged[np.unique(tagged[:, 0], return_index=True)[1]], waits_in_gaps=False)
        if timed:
            self.remarks.append(f"The first photo is from {as_text(self.start)}. start=TIME overrides that.")

    def samples(self, spacing: float) -> Iterator[tuple[FrameSample, Frame | Path]]:
        for number, name in enumerate(sorted(self._tags, key=self._times.__getitem__)):
            sample = FrameSample(self._times[name], self._pose(name), name, None, number / len(self._tags))
            yield sample, self._root / name

    def _pose(self, name: str) -> Pose:
        tag, pose = self._tags[name], self.track.pose_at(self._times[name]) if self.track else Pose()
        if self.track and tag.position and (math.isnan(pose.east) or self._has_own_track):
            east, north = self.track.plane.to_metres(np.array([tag.position]))[0]
            # The track passes far from a photo that shares its second with another.
            if not math.dist((east, north), pose[:2]) < _FARTHEST_SMOOTHING:
                pose = Pose(east, north)
        # A compass in a car is worse than the way that the car goes.
        if math.isnan(pose.heading) and not math.isnan(pose.east) and tag.heading is not None:
            return pose._replace(heading=math.radians(tag.heading))
        return pose

    def _tag(self, name: str, zone: tzinfo) -> Geotag | None:
        try:
            return read_geotag(self._root / name, zone)
        except UserError as error:
            self.problems.append(str(error))
            return None


def _have_own_times(clips: Sequence[_Clip]) -> bool:
    """Tell whether the clips' times differ. Some cameras, and copying, give them all the same one."""
    times = [clip.created for clip in clips if clip.created is not None]
    if len(times) < len(clips):
        return False
    follows = [gap > clip.seconds / 2 for clip, gap in zip(clips, np.diff(times).tolist(), strict=False)]
    if any(follows) and not all(follows):
        first = follows.index(False)
        raise UserError(
            f"{clips[first].name} and {clips[first + 1].name} were filmed at the same time, by their clocks. "
            "Give the clips of one recording by one camera, with a pattern such as 'source=clips/*F.mp4'."
        )
    return all(follows)


def is_due(sample: FrameSample, last: FrameSample, spacing: float) -> bool:
    seconds = abs(sample.time - last.time)
    if sample.pose.stretch != last.pose.stretch:  # also where both have no place
        return seconds >= _SECONDS_BETWEEN_SAMPLES_WITHOUT_TRACK
    metres = abs(sample.pose.driven - last.pose.driven)
    return metres >= spacing or seconds >= _SECONDS_BETWEEN_SAMPLES_AT_REST
