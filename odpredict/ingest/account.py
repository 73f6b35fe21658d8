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

MOST_REASONS = 5_000
OTHER_REASONS = "one of too many different faults to list"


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
class Account:
    """Counts a file's rows while it is read: each is loaded, skipped or rejected."""

    read: int = 0
    skipped: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    unknown_names: Counter[str] = field(default_factory=Counter)
    unfinished_row: int | None = None  # the last, if no line break ends it
    notes: list[str] = field(default_factory=list)
    _numbers: dict[str, list["np.ndarray"]] = field(default_factory=lambda: defaultdict(list))
    _about_unknown_stations: set[str] = field(default_factory=set)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    @property
    def is_cut_short(self) -> bool:
        """Whether the file stops within a row, which is then a bad one."""
        last = self.unfinished_row
        return bool(last) and any(last in part for parts in self._numbers.values() for part in parts[-1:])

    def reject(self, numbers: "np.ndarray", reason: str, *, unknown_station: bool = False) -> None:
        if unknown_station:
            self._about_unknown_stations.add(reason)
        if len(numbers):
            reason = reason if reason in self.reasons or len(self.reasons) < MOST_REASONS else OTHER_REASONS
            self.reasons[reason] += len(numbers)
            self._numbers[reason].append(numbers)

    def rejections(self) -> Iterator[tuple[str, list[int]]]:
        return ((reason, part.tolist()) for reason, parts in self._numbers.items() for part in parts)

    def main_reason(self) -> str:
        """The commonest, apart from unknown stations."""
        for reason, count in self.reasons.most_common():
            if reason not in self._about_unknown_stations:
                others = f" and {count - 1:,} more" if count > 1 else ""
                return f"row {min(int(part.min()) for part in self._numbers[reason])}{others}: {reason}"
        return ""


class Refused(InputError):
    """Too many of a file's rows were rejected."""

    def __init__(self, message: str, account: Account) -> None:
        super().__init__(message)
        self.account = account
