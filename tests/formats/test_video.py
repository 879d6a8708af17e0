import gc
from fractions import Fraction

import av
import numpy as np
import pytest

from roaddet.core.errors import UserError
from roaddet.formats.video import Video, at_rate, write_video
from tests.helpers import bright_box_in, dark_picture, write, write_clip

PICTURE = dark_picture((96, 64), (8, 16, 40, 32))


def times_in(path):
    with Video(path) as video:
        return [frame.time for frame in video.frames()], video.problem


def test_a_minute_at_the_ntsc_rate_ends_on_time_and_is_copied_at_its_length(tmp_path):
    ticks = list(range(0, 1798 * 1001, 1001))
    clip = write_clip(tmp_path / "a.mp4", [PICTURE[:16, :16]] * 1798, ticks, Fraction(1, 30000))
    with Video(clip) as video, write_video(tmp_path / "b.mp4", video.rate) as writer:
        for frame in video.frames():
            writer.add(frame.pixels()[:15, :13], frame.time)
        writer.finish(video.seconds_read)
    assert (frame.index, frame.time) == (1797, pytest.approx(1797 * 1001 / 30000))
    with av.open(tmp_path / "b.mp4") as copy:
        assert copy.duration / 1e6 == pytest.approx(1798 * 1001 / 30000, abs=1e-3)
        assert copy.streams.video[0].frames == 1798


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_times_are_the_frames_own_and_start_at_zero(tmp_path, suffix):
    ticks = [5000, 5040, 5080, 5280, 5480]
    clip = write_clip(tmp_path / f"a{suffix}", [PICTURE] * 5, ticks, Fraction(1, 1000))
    assert times_in(clip) == ([0, 0.04, 0.08, 0.28, 0.48], None)


def test_time_runs_on_through_clips_that_were_joined_end_to_end(tmp_path):
    clip = write_clip(tmp_path / "a.ts", [PICTURE] * 3, [0, 1, 2], Fraction(1, 25))
    assert times_in(write(clip, clip.read_bytes() * 2))[0] == [0, 0.04, 0.08, 0.12, 0.16, 0.2]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_frames_are_upright_as_ffmpeg_defines_it(tmp_path, quarter_turns, mirrored):
    clip = write_clip(
        tmp_path / "a.mp4", [PICTURE] * 2, [0, 1], Fraction(1, 25), 90 * quarter_turns, mirrored
    )
    expected = np.rot90(PICTURE, quarter_turns)[:, :: -1 if mirrored else 1]
    with Video(clip) as video:
        frame = next(video.frames())
        assert frame.size == expected.shape[1::-1]
        assert bright_box_in(frame.pixels(), 137) == bright_box_in(expected)
        assert bright_box_in(frame.pixels(0.5), 137) == [edge / 2 for edge in bright_box_in(expected)]


def test_a_tag_in_a_legacy_encoding_does_no_harm(tmp_path):
    with write_video(tmp_path / "a.mp4", Fraction(25), created=1.8e9) as writer:
        writer.add(PICTURE, 0)
        writer.finish(0.04)
    content = (tmp_path / "a.mp4").read_bytes()
    assert b"VideoHandler" in content
    (tmp_path / "a.mp4").write_bytes(content.replace(b"VideoHandler", "Vidéo caméra".encode("latin-1")))
    with Video(tmp_path / "a.mp4") as video:
        assert (video.created, len(list(video.frames())), video.problem) == (1.8e9, 1, None)


def test_wide_pixels_are_made_square(tmp_path):
    with Video(
        write_clip(tmp_path / "a.mp4", [PICTURE] * 2, [0, 1], Fraction(1, 25), aspect=Fraction(2))
    ) as video:
        assert bright_box_in(next(video.frames()).pixels(), 137) == [16, 16, 80, 32]


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_cut_file_gives_what_it_has_and_says_so(tmp_path, name, options):
    noise = list(np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype=np.uint8))
    clip = write_clip(tmp_path / name, noise, range(100), Fraction(1, 25), **options)
    times, problem = times_in(write(clip, clip.read_bytes()[: clip.stat().st_size // 2]))
    assert 30 < len(times) < 60
    assert f"{name} breaks off after 0:00:02 of 0:00:04" in problem


@pytest.mark.parametrize("content", ["", "text", "#EXTM3U\n#EXTINF:1,\nmissing.ts\n"])
def test_what_is_no_video_is_named(tmp_path, content):
    with pytest.raises(UserError, match=r"Cannot read the video .*a\.mp4"):
        Video(write(tmp_path / "a.mp4", content))


def test_frames_are_freed_without_the_garbage_collector(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [PICTURE] * 50, range(50), Fraction(1, 25), rotation=90)
    gc.collect()
    gc.disable()
    try:
        times_in(clip)
        assert sum(type(each) is av.VideoFrame for each in gc.get_objects()) < 3
    finally:
        gc.enable()


def test_the_real_clip_at_two_frames_a_second(real_data):
    with Video(real_data / "media/highway.mp4") as video:
        frames = [(frame.index, frame.size) for frame in at_rate(video.frames(), 2)]
    assert (len(frames), frames[:3]) == (18, [(0, (960, 540)), (13, (960, 540)), (25, (960, 540))])
    assert (video.seconds_read, video.problem) == (pytest.approx(8.84), None)
