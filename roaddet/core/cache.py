"""The user's cache folder, which holds only what can be made again."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_file(kind: str, key: str, suffix: str) -> Path:
    return user_cache_path("roaddet") / kind / f"{hashlib.sha256(key.encode()).hexdigest()}{suffix}"


def keep_newest(file: Path, count: int) -> None:
    """Delete all but the `count` newest files of `file`'s kind."""
    for stale in sorted(file.parent.glob(f"*{file.suffix}"), key=os.path.getmtime)[:-count]:
        stale.unlink()
