"""Storing a file's ridership records, and no record twice when the file is read again or has grown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.account import Account
from odpredict.ingest.derive.coverage import coverage_of
from odpredict.ingest.derive.periods import replaced_rows
from odpredict.ingest.settling import settle
from odpredict.ingest.spool import Spool
from odpredict.ingest.update import Update
from odpredict.store.database import Connection, lock
from odpredict.store.records import blobs, coverage, ledger, seals
from odpredict.store.records.blobs import Blob
from odpredict.store.records.ledger import File

SHOWN_FILES = 3


@dataclass
class Storing:
    update: Update
    file: File
    spool: Spool
    account: Account
    has_grown: bool = False  # `file` is then the earlier version's

    def __post_init__(self) -> None:
        self.connection, self.kind = self.update.connection, self.file.kind

    def place_repeated_hour(self, repeats: dict[Interval, Interval]) -> None:
        """Rows of a live file in an hour that the clocks repeat are of the second, once another file has the first.

        `repeats` maps each interval of the first hour in which the file has rows without an offset to its twin.
        """
        clock, own = self.update.site.clock, self.spool.intervals
        if not repeats or own[0] < min(repeats) or set(own) & set(repeats.values()):
            return
        runs_on = own[-1] > max(repeats.values())
        for first, second in repeats.items():
            rows = settle(self.kind, self.spool.records(first), Account())
            others = self._other_files(Intervals(first, first + 1)).get(first, [])
            if runs_on or (second <= clock.interval(clock.now()) and replaced_rows(others, rows)):
                self.spool.move(first, second)
                self.account.notes.append(
                    f"Its rows of {clock.label(first)} were taken for the second of the two times that the clocks show "
                    "it. Write times with their offset to be sure."
                )

    def run(self) -> None:
        known = self._already_stored(self.file) if self.file.rows_read else self._of_earlier_version()
        if known is None:
            self.update.touched[self.kind].update(blobs.remove(self.connection, self.file.id))
            self.file.rows_repeated, known = 0, {}
        self.update.touched[self.kind] |= blobs.add(self.connection, self.kind, self._new_blobs(known))

    def _new_blobs(self, known: dict[Interval, np.ndarray]) -> Iterator[Blob]:
        intervals, replaced = self.spool.intervals, Counter[int]()
        has_values = self.kind in ("counts", "od") and intervals
        span = Intervals(intervals[0], intervals[-1] + 1) if has_values else None
        shared = blobs.intervals_of_others(self.connection, self.kind, span, self.file.id) if span else set()
        for interval, held in self.spool:
            own = settle(self.kind, held, self.account)
            own = own.compress(~known[interval]) if interval in known else own
            if len(own):
                if interval in shared:
                    replaced.update(replaced_rows(self._other_files(Intervals(interval, interval + 1))[interval], own))
                yield records.to_blob(self.kind, interval, self.file.id, own)
        if replaced.total():
            self.account.notes.append(self._replacement_note(replaced))

    def _other_files(self, span: Intervals) -> dict[Interval, list[Blob]]:
        stored = (blob for blob in blobs.each(self.connection, self.kind, span) if blob.file_id != self.file.id)
        return {interval: list(own) for interval, own in groupby(stored, lambda blob: blob.interval)}

    def _replacement_note(self, replaced: Counter[int]) -> str:
        files = (ledger.by_id(self.connection, file_id) for file_id, _ in replaced.most_common(SHOWN_FILES))
        names = ", ".join(f"{file.name} (file {file.id})" for file in files if file)
        return (
            f"Its rows replace other counts for the same times and places: {replaced.total():,.0f} passengers of "
            f"{names}{' and others' * (len(replaced) > SHOWN_FILES)}. If the files are parts of a sum, such as one for "
            f'each gate, name their `device` under [files.{self.kind}], or set constants = {{ device = "{{file}}" }}, '
            "and load them again."
        )

    def _of_earlier_version(self) -> dict[Interval, np.ndarray]:
        """A file of the same name whose records are all in this one is this one, before it grew."""
        connection = self.connection
        if earlier := ledger.namesake(connection, self.file):
            lock(connection, f"records: file {earlier.id}")
        if not earlier or earlier != ledger.namesake(connection, self.file):
            return {}
        known = None if seals.has_sealed_taps(connection, earlier.id) else self._already_stored(earlier)
        if known:
            self.update.touched[self.kind] |= blobs.overtaken(connection, earlier.id)
            self.file, self.has_grown = ledger.grow(connection, earlier, self.file), True
        return known or {}

    def _already_stored(self, file: File) -> dict[Interval, np.ndarray] | None:
        """Marks the records that `file` has. None if it has any others."""
        intervals, known = set(self.spool.intervals), {}
        sizes = blobs.sizes(self.connection, file.id)
        if any(size.interval not in intervals for size in sizes):
            return None
        span = Intervals(sizes[0].interval, sizes[-1].interval + 1) if sizes else blobs.ALL_TIME
        for interval, own in groupby(blobs.each(self.connection, self.kind, span, file.id), lambda blob: blob.interval):
            new, parts = settle(self.kind, self.spool.records(interval), Account()), records.of_blobs(self.kind, own)
            if any(part.dtype != new.dtype for part in parts):
                return None
            old = records.joined(parts, new.dtype)
            if old.tobytes() == new[: len(old)].tobytes():
                known[interval] = np.arange(len(new)) < len(old)
                continue
            known[interval] = np.isin(records.numbered(records.digests(new)), records.numbered(records.digests(old)))
            if known[interval].sum() < len(old):
                return None
        return known


def cover(connection: Connection, clock: Clock, file: File, is_cut_short: bool) -> int:
    """Store the times for which a file speaks, and set its dates. Returns how many of its records are strays."""
    sizes = blobs.sizes(connection, file.id)
    days: list[date] = [clock.day(size.interval) for size in sizes[:1] + sizes[-1:]]
    strays = 0
    if file.kind != "counts":
        spans, days, strays = coverage_of(sizes, clock)
        coverage.write(connection, file.id, file.kind, spans, is_cut_short)
    elif file.absent == "zero" and sizes:
        whole = Intervals(sizes[0].interval, sizes[-1].interval + 1)
        recorded = map(clock.whole_day, sorted({clock.day(size.interval) for size in sizes}))
        spans = [Intervals(max(day.start, whole.start), min(day.stop, whole.stop)) for day in recorded]
        coverage.write(connection, file.id, file.kind, spans, measures=_measures(connection, file, whole))
    file.first_date, file.last_date = min(days, default=None), max(days, default=None)
    return strays


def _measures(connection: Connection, file: File, span: Intervals) -> list[int]:
    """Each measure that the file has at all, for each station that it names."""
    stations, has = set(), np.zeros(2, bool)
    for page in blobs.pages(connection, "counts", span, file.id):
        rows = records.read_periods(page)
        stations.update(np.unique(records.series_stations(rows["series"])[0]).tolist())
        has |= (rows["values"] >= 0).any(axis=0)
    return [2 * station + measure for station in sorted(stations) for measure in (0, 1) if has[measure]]
