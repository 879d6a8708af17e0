"""The terminal. Markup is off, so that class and file names print as they are."""

import io
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False)


def log(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def silenced(when: bool) -> Iterator[None]:
    earlier, console.quiet = console.quiet, console.quiet or when
    try:
        yield
    finally:
        console.quiet = earlier


def print_any_name() -> None:
    """Make stdout escape a name that the terminal cannot show, instead of raising. Call at the start."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def shell_quoted(text: str) -> str:
    """Quote a word of a suggested command for the system's shell, if it needs that."""
    if sys.platform != "win32":
        return shlex.quote(text)
    # cmd.exe knows no single quotes. A backslash before the closing quote would escape it.
    escaped = re.sub(r'(\\*)("|\Z)', lambda end: 2 * end[1] + 2 * end[2], text)
    return text if re.fullmatch(r"[\w.:/\\+-]+", text) else f'"{escaped}"'


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
