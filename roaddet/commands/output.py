"""A command's output folder, and the closing message about it."""

from collections.abc import Collection, Sequence
from pathlib import Path

from roaddet.config.types import CommandSettings
from roaddet.core.console import log, shell_quoted
from roaddet.core.files import absolute_path
from roaddet.core.output_folder import OutputFolder


def output_folder(command: str, settings: CommandSettings, results: Collection[str]) -> OutputFolder:
    """Return the folder that `settings` name, once it is clear that `results` may be written there."""
    values = (value for key, value in settings if key != "out")
    flat = (each for value in values for each in (value if isinstance(value, tuple) else [value]))
    out = OutputFolder(command, settings.out, settings.overwrite, (p for p in flat if isinstance(p, Path)))
    out.check(results)
    return out


def print_next_step(folder: Path, written: Sequence[str], next_command: str, **next_keys: object) -> None:
    log(f"Wrote {', '.join(written)} in {folder}")
    arguments = [f"{shell_quoted(key)}={shell_quoted(str(value))}" for key, value in next_keys.items()]
    log(f"Next: roaddet {next_command} {' '.join(arguments)}")


def as_argument(paths: Path | tuple[Path, ...] | None) -> str:
    return f"[{','.join(map(str, paths))}]" if isinstance(paths, tuple) else str(paths or "")


def short_name(path: Path) -> str:
    """Return a path's last two parts: pages get passed around, and must not show a user's folders."""
    return "/".join(absolute_path(path).parts[1:][-2:])
