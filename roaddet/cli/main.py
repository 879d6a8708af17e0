"""The entry point of `roaddet VERB` and `python tools/VERB.py`."""

import io
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import roaddet
from roaddet.cli.help import COMMANDS, OVERVIEW
from roaddet.core.errors import Interrupted, UserError, did_you_mean

_HELP_FLAGS = frozenset({"-h", "--help", "help"})
_SOME_INPUT_FAILED, _USER_ERROR = 1, 2


def main(command: str | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no error
    sys.exit(run(([command] if command else []) + sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. Anything but a user's mistake keeps its traceback."""
    try:
        return _dispatch(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return _USER_ERROR
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return 128 + interruption.signal_number
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT


def _dispatch(arguments: Sequence[str]) -> int:
    command, *rest = arguments or ["--help"]
    if command in _HELP_FLAGS:
        print(OVERVIEW)
    elif command == "--version":
        from importlib.metadata import version

        print(f"roaddet {version('roaddet')}")
    elif command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise UserError(f"There is no command {command}.{hint}")
    elif _HELP_FLAGS.intersection(rest):
        print(COMMANDS[command])
    elif getattr(getattr(roaddet, command)(*rest), "unreadable", None):
        return _SOME_INPUT_FAILED
    return 0
