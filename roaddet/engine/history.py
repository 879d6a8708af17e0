"""The record of a run: history.csv, TensorBoard curves and a line for each validation."""

import time
from collections.abc import Sequence
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import writing_to
from roaddet.core.progress import clock
from roaddet.engine.lifecycle.run_folder import HISTORY
from roaddet.formats.spreadsheet import write_rows

Row = dict[str, float]

_POSITION_COLUMNS = ("epoch", "step", "seconds")


def curves_file(first_step: int) -> str:
    """Return the path, below the run's folder, of the TensorBoard events from this step on."""
    return f"tensorboard/events.out.tfevents.step-{first_step:010}"


class History:
    def __init__(self, folder: Path, first_step: int, monitor: str) -> None:
        self._path = folder / HISTORY
        self._monitor = monitor
        self._curves = folder / curves_file(first_step)
        # A killed run may have logged steps that its checkpoint does not hold. START discards them.
        start = Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._write_events("wb", Event(file_version="brain.Event:2"), start)

    def log(self, row: Row) -> None:
        values = [
            Summary.Value(tag=name, simple_value=value)
            for name, value in row.items()
            if name not in _POSITION_COLUMNS
        ]
        self._write_events("ab", *(Event(step=int(row["step"]), summary=Summary(value=[v])) for v in values))
        if self._monitor in row:
            names = [name for name in dict.fromkeys([self._monitor, "F1"]) if name in row]
            if row["objective"] != row[self._monitor]:
                names.append("objective")
            scores = "  ".join(f"{name} {row[name]:.{4 if name == 'accuracy' else 3}f}" for name in names)
            loss = f"loss {row['loss']:.3f}  " if "loss" in row else ""
            log(f"epoch {row['epoch']:>5g}  {clock(row['seconds'])}  {loss}{scores}")

    def write(self, rows: Sequence[Row]) -> None:
        """Write history.csv. On Windows a spreadsheet may hold it open, which must not end the run."""
        try:
            if rows:
                write_rows(self._path, rows)
        except UserError as error:
            log(f"{error} The next save tries again.")

    def _write_events(self, mode: str, *events: Event) -> None:
        """Write without `SummaryWriter`, whose thread prints a traceback on a full disk."""
        with writing_to(self._curves):
            self._curves.parent.mkdir(exist_ok=True)
            with self._curves.open(mode) as file:
                for event in events:
                    event.wall_time = time.time()
                    RecordWriter(file).write(event.SerializeToString())
