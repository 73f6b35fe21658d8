"""What became of a file's rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from odpredict.errors import InputError
from odpredict.store.records.ledger import File

if TYPE_CHECKING:
    import numpy as np

MOST_REASONS = 5_000  # beyond these, a reason no longer quotes its cell
LISTED_FAULTS = 3


class Outcome(StrEnum):
    LOADED = "loaded"
    RETRIED = "retried"  # loaded before; its rejected rows were read again
    GROWN = "grown"  # an earlier version was loaded, and its rows are all still there
    RENEWED = "renewed"  # loaded before, and now the latest again
    UNCHANGED = "unchanged"
    REFUSED = "refused"


@dataclass(frozen=True)
class LoadReport:
    file_id: int
    name: str
    kind: str
    status: Outcome
    rows_read: int
    rows_loaded: int
    rows_skipped: int
    rows_rejected: int
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: File, status: str) -> "LoadReport":
        counts = file.rows_read - file.rows_skipped - file.rows_rejected, file.rows_skipped, file.rows_rejected
        return cls(file.id, file.name, file.kind, Outcome(status), file.rows_read, *counts, tuple(file.notes))

    def __str__(self) -> str:
        state = {
            Outcome.LOADED: "",
            Outcome.UNCHANGED: ", loaded before",
            Outcome.RENEWED: ", loaded before and now the latest again",
        }.get(self.status, f", {self.status}")
        return (
            f"{self.name} (file {self.file_id}{state}): {self.rows_read} read, {self.rows_loaded} loaded, "
            f"{self.rows_skipped} skipped, {self.rows_rejected} rejected"
        )


@dataclass
class Fault:
    """The rows that were rejected for one kind of reason."""

    first_row: int
    reason: str  # the first row's
    rows: int = 0


@dataclass
class Account:
    """Counts a file's rows while it is read: each is loaded, skipped or rejected."""

    read: int = 0
    skipped: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    unknown_names: Counter[str] = field(default_factory=Counter)
    unfinished_row: int | None = None  # the last, if no line break ends it
    notes: list[str] = field(default_factory=list)
    _numbers: dict[str, list["np.ndarray"]] = field(default_factory=lambda: defaultdict(list))
    sheets: dict[int, str] = field(default_factory=dict)  # each that is read, by how many rows come before it
    _faults: dict[str, Fault] = field(default_factory=dict)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    @property
    def is_cut_short(self) -> bool:
        """Whether the file stops within a row, which is then a bad one."""
        last = self.unfinished_row
        return bool(last) and any(last in part for parts in self._numbers.values() for part in parts[-1:])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def reject(self, numbers: "np.ndarray", reason: str, *, unquoted: str = "", unknown_station: bool = False) -> None:
        """`unquoted` is the reason without the cell's text, and so the same for all faults of its kind."""
        if not len(numbers):
            return
        if not unknown_station:
            first_row = int(numbers.min())
            fault = self._faults.setdefault(unquoted or reason, Fault(first_row, reason))
            fault.first_row, fault.reason = min((fault.first_row, fault.reason), (first_row, reason))
            fault.rows += len(numbers)
        if reason not in self.reasons and len(self.reasons) >= MOST_REASONS:
            reason = unquoted or reason
        self.reasons[reason] += len(numbers)
        self._numbers[reason].append(numbers)

    def rejections(self) -> Iterator[tuple[str, list[int]]]:
        return ((reason, part.tolist()) for reason, parts in self._numbers.items() for part in parts)

    def main_reasons(self) -> list[str]:
        """A sentence for each of the commonest kinds of fault, apart from unknown stations."""
        sentences = []
        for fault in sorted(self._faults.values(), key=lambda fault: -fault.rows)[:LISTED_FAULTS]:
            row = str(fault.first_row)
            if len(self.sheets) > 1:
                before = max(rows for rows in self.sheets if rows < fault.first_row)
                row = f'{fault.first_row - before} of the sheet "{self.sheets[before]}"'
            others = f" and {fault.rows - 1:,} more" if fault.rows > 1 else ""
            sentences.append(f"Rejected row {row}{others}: {fault.reason}{'' if fault.reason.endswith('?') else '.'}")
        return sentences


class Refused(InputError):
    """Too many of a file's rows were rejected."""

    def __init__(self, message: str, account: Account) -> None:
        super().__init__(message)
        self.account = account
