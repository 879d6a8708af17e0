"""`source=demo` and `source=demo-later`: a synthetic drive, and the same road half a year on."""

from pathlib import Path

import numpy as np

from roaddet.config.commands import CameraSettings, SurveySettings
from roaddet.core.console import log
from roaddet.core.times import parse_time

_METRES, _FRAME_RATE, _SIDE = 700, 6, 256
_STARTS = "2026-04-14T09:00:00Z", "2026-10-13T09:00:00Z"


def with_demo_drive(settings: SurveySettings, folder: Path) -> SurveySettings:
    if not settings.is_demo:
        return settings
    from roaddet.data.synthetic import drive

    is_later = str(settings.source) == "demo-later"
    rng = np.random.default_rng(int(is_later))
    video, track = folder / "synthetic/drive.mp4", folder / "synthetic/drive.gpx"
    defects = drive.scatter_damage(np.random.default_rng(0), _METRES)
    defects = drive.half_a_year_later(rng, defects, _METRES) if is_later else defects
    log(f"A synthetic drive with {len(defects)} defects goes to the folder synthetic/ of the result")
    start = parse_time(_STARTS[is_later])
    drive.SyntheticDrive(defects, _METRES).write(video, track, rng, start, _FRAME_RATE, _SIDE)
    camera = CameraSettings(**dict(zip(("height", "pitch", "fov"), drive.MOUNTING, strict=True)))
    return settings.model_copy(update={"source": video, "gps": track, "camera": camera})
