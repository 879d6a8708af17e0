"""The entry point of `roaddet VERB` and `python tools/VERB.py`."""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import roaddet
from roaddet.cli.help import COMMANDS, OVERVIEW, command_help
from roaddet.core.errors import Interrupted, JobFailed, UserError, did_you_mean

_HELP_FLAGS = frozenset({"-h", "--help", "help"})
_MULTIRUN_FLAGS = frozenset({"-m", "--multirun"})
_FAILED, _USER_ERROR = 1, 2
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main(command: str | None = None) -> NoReturn:
    # Looking through the million objects of torch's modules again and again is slow. `gc.freeze` would also
    # shorten the exit, but makes Triton print a page of leaks.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.exit(run(([command] if command else []) + sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. Anything but a user's mistake keeps its traceback."""
    try:
        return _dispatch(arguments)
    except (UserError, JobFailed) as error:
        print(f"Error: {error}", file=sys.stderr)
        return _USER_ERROR if isinstance(error, UserError) else _FAILED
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
        print(command_help(command))
    else:
        return _run_command(command, rest)
    return 0


def _run_command(command: str, rest: Sequence[str]) -> int:
    from roaddet.core.console import print_any_name  # only now, so that `--help` does not wait for rich

    print_any_name()
    if "--cfg" in rest:
        from roaddet.config.compose import composed_yaml

        keys = [argument for argument in rest if argument not in ("--cfg", "job")]
        print(composed_yaml(command, keys), end="")
    elif command == "train":
        return _train(rest)
    elif command in ("predict", "survey"):
        return _FAILED if getattr(roaddet, command)(*rest).unreadable else 0
    else:
        getattr(roaddet, command)(*rest)
    return 0


def _train(arguments: Sequence[str]) -> int:
    from roaddet.config.compose import is_sweep

    keys = [argument for argument in arguments if argument not in _MULTIRUN_FLAGS]
    if len(keys) < len(arguments) or is_sweep(keys):
        return _FAILED if roaddet.sweep(*keys).failures else 0
    roaddet.train(*keys)
    return 0
