"""The `survey` command on 1080p video at 30 frames a second, made from the real dashcam clip."""

import os
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np

from benchmarks.drives import START
from benchmarks.harness import Bench, Table, in_fresh_process
from benchmarks.prediction import save_random_weights
from roaddet.core.files import write_text
from roaddet.formats.tracks import to_gpx

_RATE, _BITS_A_SECOND, _METRES_A_SECOND = 30, 16_000_000, 25


def measure(bench: Bench) -> Table:
    table = Table("Video", "Track", "Seconds", "Times real time", "Peak memory")
    weights, clip = (
        bench.scratch / "weights.pt",
        _enlarged(bench.data / "media/highway.mp4", bench.scratch / "clip.mp4"),
    )
    in_fresh_process(save_random_weights, "roadnet_n", weights)
    for repeats, has_track in ((8, True), (8, False), (24, True)):
        video, seconds = bench.scratch / "drive.mp4", _repeat(clip, bench.scratch / "drive.mp4", repeats)
        times = np.arange(seconds + 1)
        write_text(
            track := bench.scratch / "drive.gpx",
            to_gpx(np.column_stack([START + times, 0 * times + 10, 60 + times * _METRES_A_SECOND / 111_400])),
        )
        keys = [f"weights={weights}", f"source={video}", f"out={bench.scratch / 'out'}", "overwrite=true"]
        keys += [f"gps={track}", "start=track"] * has_track
        # A new cache each time, so that every run loads torch and converts the model.
        environment = os.environ | {"XDG_CACHE_HOME": str(bench.scratch / f"cache-{repeats}-{has_track}")}
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "roaddet", "survey", *keys], env=environment, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        took = time.perf_counter() - began
        if status:
            raise RuntimeError("survey failed")
        track_cell = f"{_METRES_A_SECOND} m/s" if has_track else "none"
        table.add(
            f"{seconds:.0f} s",
            track_cell,
            f"{took:.1f}",
            f"{seconds / took:.1f}",
            f"{usage.ru_maxrss / 1e6:.2f} GB",
        )
    return table


def _enlarged(source: Path, path: Path) -> Path:
    with av.open(source) as small, av.open(path, "w") as large:
        stream = large.add_stream("libx264", _RATE, {"preset": "veryfast", "g": str(_RATE)})
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = 1920, 1080, _BITS_A_SECOND
        for frame in small.decode(video=0):
            large.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))))
        large.mux(stream.encode(None))
    return path


def _repeat(clip: Path, path: Path, count: int) -> float:
    """Write the clip `count` times in a row without encoding it again, and return the seconds."""
    with av.open(clip) as source, av.open(path, "w") as joined:
        own = source.streams.video[0]
        stream = joined.add_stream_from_template(own)
        for number in range(count):
            source.seek(0)
            for packet in (packet for packet in source.demux(own) if packet.size):
                packet.pts, packet.dts = (
                    packet.pts + number * own.duration,
                    packet.dts + number * own.duration,
                )
                packet.stream = stream
                joined.mux(packet)
        return float(count * own.duration * own.time_base)
