"""Everything that was changed or left out while a data set was read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from roaddet.core.errors import UserError

_EXAMPLES_SHOWN = 2


@dataclass(frozen=True)
class Change:
    reason: str
    file: str
    count: int = 1
    image: Path | None = None
    box: list[float] | None = None  # as it was written


@dataclass
class LoadReport:
    remarks: list[str] = field(default_factory=list)  # on choices that were made
    changes: list[Change] = field(default_factory=list)
    broken: list[str] | None = None  # if a list, it collects unreadable files in place of an error
    renamed: set[str] = field(default_factory=set)  # the old names of the labels that were renamed

    def add(
        self,
        reason: str,
        file: str,
        count: int = 1,
        image: Path | None = None,
        box: list[float] | None = None,
    ) -> None:
        if count:
            self.changes.append(Change(reason, file, count, image, box))

    def add_errors(self, messages: Sequence[str]) -> None:
        """Collect them in `broken` or, without that list, raise the first."""
        if self.broken is not None:
            self.broken += messages
        elif messages:
            raise UserError(messages[0]) from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.add_errors([str(error)])

    def by_reason(self) -> dict[str, Counter[str]]:
        """Return the count in each file."""
        files: dict[str, Counter[str]] = {}
        for change in self.changes:
            files.setdefault(change.reason, Counter())[change.file] += change.count
        return files

    def lines(self) -> list[str]:
        return self.remarks + [
            f"{reason}: {files.total():,} ({', '.join(list(files)[:_EXAMPLES_SHOWN])})"
            for reason, files in self.by_reason().items()
        ]
