"""The record of a run: history.csv, TensorBoard curves and a line for each validation."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from roaddet.core.console import say
from roaddet.core.errors import UserError, first_line
from roaddet.core.progress import clock
from roaddet.formats.spreadsheet import write_rows

Row = dict[str, float]

_POSITION_COLUMNS = ("epoch", "step", "seconds")


class History:
    def __init__(self, folder: Path, first_step: int, monitor: str) -> None:
        self._path = folder / "history.csv"
        self._monitor = monitor
        # A killed run may have logged steps that its checkpoint does not hold.
        self._curves = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1)

    def log(self, row: Row) -> None:
        try:
            for name, value in row.items():
                if name not in _POSITION_COLUMNS:
                    self._curves.add_scalar(name, value, int(row["step"]))
            self._curves.flush()
        except OSError as error:
            raise UserError(f"Cannot write to {self._curves.log_dir}: {first_line(error)}.") from None
        if self._monitor in row:
            names = list(dict.fromkeys([self._monitor, "F1"]))
            if row["objective"] != row[self._monitor]:
                names.append("objective")
            scores = "  ".join(f"{name} {row[name]:.{4 if name == 'accuracy' else 3}f}" for name in names)
            loss = f"loss {row['loss']:.3f}  " if "loss" in row else ""
            say(f"epoch {row['epoch']:>5g}  {clock(row['seconds'])}  {loss}{scores}")

    def write(self, rows: Sequence[Row]) -> None:
        """Write history.csv. On Windows a spreadsheet may hold it open, which must not end the run."""
        try:
            if rows:
                write_rows(self._path, rows)
        except UserError as error:
            say(f"{error} The next save tries again.")

    def close(self) -> None:
        with suppress(OSError):  # `log` has reported it
            self._curves.close()
