"""What became of a file's rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from odpredict.errors import InputError
from odpredict.store.records.ledger import File

if TYPE_CHECKING:
    import numpy as np

MOST_REASONS = 5_000
UNKNOWN = "is not a known station"
OTHER_REASONS = "one of too many different faults to list"


@dataclass(frozen=True)
class LoadReport:
    file_id: int
    name: str
    kind: str
    status: str  # "loaded", "retried", "unchanged" or "refused"
    rows_read: int
    rows_loaded: int
    rows_skipped: int
    rows_rejected: int
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: File, status: str) -> "LoadReport":
        counts = file.rows_read - file.rows_skipped - file.rows_rejected, file.rows_skipped, file.rows_rejected
        return cls(file.id, file.name, file.kind, status, file.rows_read, *counts, tuple(file.notes))

    def __str__(self) -> str:
        state = {"loaded": "", "unchanged": ", loaded before"}.get(self.status, f", {self.status}")
        return (
            f"{self.name} (file {self.file_id}{state}): {self.rows_read} read, {self.rows_loaded} loaded, "
            f"{self.rows_skipped} skipped, {self.rows_rejected} rejected"
        )


class Account:
    def __init__(self) -> None:
        self.read = self.skipped = 0
        self.reasons: Counter[str] = Counter()
        self.unknown_names: Counter[str] = Counter()
        self.unfinished_row: int | None = None  # the last, if no line break ends it
        self.notes: list[str] = []
        self._numbers: dict[str, list[np.ndarray]] = defaultdict(list)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    @property
    def is_cut_short(self) -> bool:
        """Whether the file stops within a row, which is then a bad one."""
        last = self.unfinished_row
        return bool(last) and any(last in part for parts in self._numbers.values() for part in parts[-1:])

    def reject(self, numbers: "np.ndarray", reason: str) -> None:
        if len(numbers):
            reason = reason if reason in self.reasons or len(self.reasons) < MOST_REASONS else OTHER_REASONS
            self.reasons[reason] += len(numbers)
            self._numbers[reason].append(numbers)

    def rejections(self) -> Iterator[tuple[str, list[int]]]:
        return ((reason, part.tolist()) for reason, parts in self._numbers.items() for part in parts)

    def main_reason(self) -> str:
        """The commonest, apart from unknown stations."""
        reason, count = next((each for each in self.reasons.most_common() if not each[0].endswith(UNKNOWN)), ("", 0))
        if not count:
            return ""
        others = f" and {count - 1:,} more" if count > 1 else ""
        return f"row {min(int(part.min()) for part in self._numbers[reason])}{others}: {reason}"


class Refused(InputError):
    """Too many of a file's rows were rejected."""

    def __init__(self, message: str, account: Account) -> None:
        super().__init__(message)
        self.account = account
