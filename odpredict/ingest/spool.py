"""Sorting a file's records by interval on disk, so that memory does not grow with the file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.ingest.records import groups, unpack

HELD_ROWS = 1_000_000


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._held: list[tuple[np.ndarray, np.ndarray]] = []
        self._pieces: dict[Interval, list[tuple[int, int]]] = defaultdict(list)

    def add(self, intervals: np.ndarray, records: np.ndarray) -> None:
        self._dtype = records.dtype
        self._held.append((intervals, records))
        if sum(len(held) for held, _ in self._held) >= HELD_ROWS:
            self._write()

    @property
    def intervals(self) -> list[Interval]:
        self._write()
        return sorted(self._pieces)

    def records(self, interval: Interval) -> np.ndarray:
        """In the order of the file."""
        return unpack((self._read(*piece) for piece in self._pieces[interval]), self._dtype)

    def move(self, interval: Interval, to: Interval) -> None:
        self._pieces[to] += self._pieces.pop(interval)

    def __iter__(self) -> Iterator[tuple[Interval, np.ndarray]]:
        return ((interval, self.records(interval)) for interval in self.intervals)

    def _read(self, start: int, length: int) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def _write(self) -> None:
        if self._held:
            intervals, records = zip(*self._held, strict=True)
            for interval, part in groups(np.concatenate(intervals), unpack(records, self._dtype)):
                self._pieces[interval].append((self._file.tell(), self._file.write(part.data)))
            self._held = []
