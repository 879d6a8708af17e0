"""The terminal. Markup is off, so that class and file names print as they are."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def silenced(when: bool) -> Iterator[None]:
    earlier, console.quiet = console.quiet, console.quiet or when
    try:
        yield
    finally:
        console.quiet = earlier


def print_any_name() -> None:
    """For a program's start: a name that the terminal cannot show is then escaped, not an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
