"""The one exception for a user's mistake, and help in wording it."""

import difflib
import traceback
from collections.abc import Iterable


class UserError(Exception):
    """A problem that the user can fix. The message names the file or key, and the fix."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, which was saved. The message says how to go on."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message, signal_number)
        self.message = message
        self.signal_number = signal_number

    def __str__(self) -> str:
        return self.message


class JobFailed(Exception):
    """Another process of the job died or met a bug. The message holds its error."""


def describe_failure(error: BaseException, who: str | None = None) -> str:
    """Return an error as text for another process: a mistake's message, or a bug's traceback."""
    if isinstance(error, UserError | JobFailed):
        return str(error)
    return f"{who or 'The job'} failed:\n{''.join(traceback.format_exception(error)).rstrip()}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the closest known word, if any is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""


def first_line(error: BaseException) -> str:
    """Return a library's error, cut down to fit inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")
