"""Video files. Frames are upright, in square pixels, and timed by their own timestamps."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write
from roaddet.core.progress import clock
from roaddet.core.times import EARLIEST, as_text, parse_time

_DEFAULT_RATE = 25
_LONGEST_UNNOTICED_LOSS_SECONDS = 0.5
_TICKS_PER_SECOND = 90_000  # holds every common frame rate exactly


@dataclass(frozen=True)
class Frame:
    """A decoded frame. Its pixels are converted only on request, so skipping it costs little."""

    index: int
    time: float  # seconds since the first frame
    duration: float
    _stored: av.VideoFrame
    _pixel_aspect: float
    _turn: tuple[bool, int, int]  # whether to exchange the axes, then the directions of x and y

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as a player shows them."""
        width, height = round(self._stored.width * self._pixel_aspect), self._stored.height
        return (height, width) if self._turn[0] else (width, height)

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        """Return (height, width, 3) uint8 RGB."""
        exchanges_axes, x_step, y_step = self._turn
        width, height = (math.ceil(side * scale) for side in self.size[:: -1 if exchanges_axes else 1])
        # A frame's own converter is not safe to share between threads.
        converter = av.video.reformatter.VideoReformatter()
        rgb = converter.reformat(self._stored, width, height, "rgb24", interpolation="AREA", threads=1)
        pixels = rgb.to_ndarray()
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if exchanges_axes else pixels)[::y_step, ::x_step])


class Video:
    """An open video file. After `frames`, `problem` says what part of it could not be read, if any."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: str | None = None
        self.seconds_read = 0.0  # to the end of the latest frame
        try:
            # FFmpeg would take a name with a colon for an address, and follow those in a playlist.
            self._container = av.open(f"file:{path}", options={"protocol_whitelist": "file"})
        except (av.FFmpegError, OSError) as error:
            message = f"Cannot read the video {path}: {first_line(error)}."
            if isinstance(error, av.InvalidDataError):
                message += " If its recording was cut off, it lacks its index, and needs a repair tool."
            raise UserError(message) from None
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._container.close()
            raise UserError(f"Cannot read the video {path}: it has no images in a known format.")
        self._stream = stream
        rate = stream.average_rate or stream.guessed_rate or _DEFAULT_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def seconds(self) -> float:
        """The length that the file states, or 0."""
        return self._own_seconds or (self._container.duration or 0) / av.time_base

    @property
    def _own_seconds(self) -> float:
        """The length of the images alone, as the sound may last longer."""
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        with suppress(KeyError, ValueError):  # Matroska's way, which counts from zero
            hours, minutes, seconds = map(float, self._stream.metadata["DURATION"].split(":"))
            start = (self._stream.start_time or 0) * (self._stream.time_base or 0)
            return 3600 * hours + 60 * minutes + seconds - float(start)
        return 0.0

    @property
    def created(self) -> float | None:
        """When the file says that the recording began."""
        tags = self._stream.metadata | self._container.metadata
        # Apple's own tag survives trimming and copying.
        for key in ("com.apple.quicktime.creationdate", "creation_time"):
            with suppress(KeyError, ValueError):
                if (time := parse_time(tags[key])) > EARLIEST:
                    return time
        return None

    def frames(self) -> Iterator[Frame]:
        aspect = float(self._stream.sample_aspect_ratio or 1)
        frame, origin = None, 0.0
        for index, stored in enumerate(self._decode()):
            due = self.seconds_read
            time = due if stored.time is None else stored.time - origin
            if frame is None or time <= frame.time:  # the first frame, or clips that were joined end to end
                origin, time = origin + time - due, due
            duration = float(stored.duration * (stored.time_base or 0) or 1 / self.rate)
            frame = Frame(index, round(time, 6), duration, stored, aspect, _turn_of(stored))
            self.seconds_read = time + duration
            yield frame
        if frame is None:
            self.problem = f"Cannot read the video {self.path}: no frame can be decoded."
        elif self._own_seconds - self.seconds_read > max(_LONGEST_UNNOTICED_LOSS_SECONDS, frame.duration):
            self.problem = f"{self.path} breaks off after {clock(frame.time)} of {clock(self.seconds)}."

    def _decode(self) -> Iterator[av.VideoFrame]:
        self._stream.codec_context.thread_type = "AUTO"
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    frames = None
                if frames is None or packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self.problem = f"{self.path} has damaged frames."
                yield from frames or ()
        except av.FFmpegError as error:
            self.problem = f"Cannot read {self.path} to its end: {first_line(error)}."


def at_rate(frames: Iterable[Frame], per_second: float | None) -> Iterator[Frame]:
    """Yield the first frame of each 1 / `per_second` seconds, or every frame."""
    last_slot = -1
    for frame in frames:
        slot = int((frame.time + 1e-3) * per_second) if per_second else frame.index
        if slot > last_slot:
            last_slot = slot
            yield frame


class VideoWriter:
    """H.264, in which each image shows from its own time until the next one's."""

    def __init__(self, container: av.container.OutputContainer, rate: Fraction) -> None:
        self._container = container
        # Without reordered frames, each packet lasts until the next.
        self._stream = container.add_stream("libx264", rate, {"preset": "veryfast", "bf": "0"})
        self._stream.time_base = self._stream.codec_context.time_base = Fraction(1, _TICKS_PER_SECOND)
        self._last_tick = -1

    def add(self, pixels: np.ndarray, time: float) -> None:
        if self._last_tick < 0:
            codec = self._stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        self._last_tick = max(self._last_tick + 1, round(time * _TICKS_PER_SECOND))
        frame.pts, frame.time_base = self._last_tick, self._stream.codec_context.time_base
        self._container.mux(self._stream.encode(frame))

    def finish(self, end_time: float) -> None:
        packets = self._stream.encode(None)
        if packets:
            packets[-1].duration = max(1, round(end_time * _TICKS_PER_SECOND) - self._last_tick)
        self._container.mux(packets)


@contextmanager
def write_video(path: Path, rate: Fraction, created: float | None = None) -> Iterator[VideoWriter]:
    with atomic_write(path, binary=True) as file, av.open(file, "w", format="mp4") as container:
        if created:
            container.metadata["creation_time"] = as_text(created)
        yield VideoWriter(container, rate)


def _turn_of(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Read the rotation from the display matrix, which phones write in place of turning their pixels."""
    # `frame.side_data` would tie the frame into a cycle, which keeps its pixels until the next collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return False, 1, 1
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    exchanges_axes = abs(b) > abs(a)
    x, y = (c, b) if exchanges_axes else (a, d)
    return exchanges_axes, -1 if x < 0 else 1, -1 if y < 0 else 1
