"""Bringing the aggregates of taps, trips and od up to date with their records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.ingest import records
from odpredict.ingest.derive.cells import (
    NO_EXIT,
    keys_of,
    make_cells,
    sum_by_key,
)
from odpredict.ingest.derive.od import OdRows
from odpredict.ingest.derive.record_ids import supersede
from odpredict.ingest.derive.taps import paired
from odpredict.ingest.derive.trips import distinct_trips, trips_aggregate
from odpredict.ingest.records import TAP, unpack
from odpredict.site import Site
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection
from odpredict.store.records import aggregates, blobs, ledger, open_entries, seals
from odpredict.store.records.aggregates import Aggregate

FEW_CELLS = 500_000
NEAR = 48  # intervals


@dataclass
class Changes:
    """What has to be published again."""

    intervals: set[Interval] = field(default_factory=set)
    added: list[tuple[Interval, np.ndarray]] = field(default_factory=list)  # entry intervals that only gain these cells
    duplicates: int = 0  # among the new file's records
    corrections: int = 0  # new taps that replace others with their ids


@dataclass
class Aggregator:
    connection: Connection
    site: Site
    changes: Changes = field(default_factory=Changes)
    _cells_changed: int = 0

    def __post_init__(self) -> None:
        self.clock, self.max_trip_minutes = self.site.clock, self.site.settings.ingest.max_trip_minutes

    @property
    def longest_lag(self) -> int:
        return -(-self.max_trip_minutes // self.clock.minutes)

    def update(self, kind: str, touched: set[Interval]) -> None:
        if kind == "taps":
            for day in {self.clock.day(interval) for interval in touched}:
                resent = supersede(self.connection, self.clock.whole_day(day))
                touched = touched | resent.changed
                self.changes.duplicates += resent.duplicates
                self.changes.corrections += resent.corrections
            # Twice the limit, as a tie within one second depends on the tap before it.
            for span in records.runs(touched, 4 * self.longest_lag):
                self._taps(span)
        elif kind == "trips":
            for day in sorted({self.clock.day(interval) for interval in touched}):
                span = self.clock.whole_day(day)
                self._store(kind, span, self._trips(span))
        else:
            rows = OdRows(self.connection, self.site)
            for run in records.runs(touched, NEAR):
                span = Intervals(run.start - rows.longest_lag, run.stop)
                self._store(kind, span, rows.aggregates(span))

    def _store(
        self, kind: str, span: Intervals, pages: Iterable[list[Aggregate]], sealed: Iterable[Interval] = ()
    ) -> None:
        """Write the aggregates that differ from the stored ones, and drop those of `span` that no page has."""
        gone = {aggregate.interval: aggregate for aggregate in aggregates.sums(self.connection, kind, span)}
        for page in filter(None, pages):
            within = Intervals(page[0].interval, page[-1].interval + 1)
            stored = {each.interval: each for each in aggregates.whole(self.connection, kind, within)} if gone else {}
            changed = []
            for aggregate in page:
                gone.pop(aggregate.interval, None)
                old = stored.get(aggregate.interval)
                if old and sealed:
                    aggregate = _with_sealed_trips(aggregate, old, list(sealed))
                if not old or (old.counts, old.cells) != (aggregate.counts, aggregate.cells):
                    changed.append(aggregate)
                    self._note(kind, old, aggregate)
            aggregates.replace(self.connection, kind, (), changed)
        for interval in sealed:
            gone.pop(interval, None)
        for aggregate in gone.values():
            self._note(kind, aggregate, None)
        if gone:
            aggregates.replace(self.connection, kind, gone, ())

    def _note(self, kind: str, old: Aggregate | None, new: Aggregate | None) -> None:
        changes = self.changes
        for aggregate in filter(None, (old, new)):
            changes.intervals.add(interval := aggregate.interval)
            if kind == "trips" and aggregate.cells:
                lags = np.frombuffer(aggregate.cells, CELL)["lag"]
                changes.intervals.update((interval + np.unique(lags[lags != NO_EXIT]).astype(int)).tolist())
            elif kind == "trips":
                changes.intervals.update(Intervals(interval, aggregate.reach + 1))
        if kind != "taps":
            return
        self._cells_changed += len(new.cells) // CELL.itemsize if new else 0
        if new and self._cells_changed < FEW_CELLS:  # a live file adds its trips; a large one rewrites the intervals
            added = _more_trips(old, new)
            if added is not None:
                changes.added += records.groups(interval - added["lag"].astype(np.int64), added)
                return
        changes.intervals.update(Intervals(interval - self.longest_lag, interval))

    def _taps(self, touched: Intervals) -> None:
        margin = 2 * self.longest_lag
        span, before = (
            Intervals(touched.start, touched.stop + margin),
            Intervals(touched.start - margin, touched.start + 1),
        )
        open_entries.forget(self.connection, span.start, span.stop)
        saved = open_entries.newest(self.connection, before, self.max_trip_minutes)
        start, inside = saved or (before.start, b"")
        sealed = seals.sealed_intervals(self.connection, Intervals(before.start, span.stop))
        pages = self._pair(Intervals(start, span.stop), touched, np.frombuffer(inside, TAP))
        self._store("taps", span, pages, sealed)

    def _pair(self, span: Intervals, touched: Intervals, inside: np.ndarray) -> Iterator[list[Aggregate]]:
        for page in paired(self.connection, self.clock, span, self.max_trip_minutes, inside):
            self.changes.duplicates += page.new_duplicates
            yield list(page.aggregates(self.clock, touched.start))
            if page.newest == touched[-1]:
                waiting = page.pairing.open_entries(self.clock.epoch(page.newest))
                open_entries.save(self.connection, page.newest, self.max_trip_minutes, waiting.tobytes())
            del page  # before the next is read

    def _trips(self, day: Intervals) -> Iterator[list[Aggregate]]:
        stored = list(blobs.each(self.connection, "trips", day))
        files = ledger.by_ids(self.connection, (blob.file_id for blob in stored))
        trips, duplicates = distinct_trips(sorted(stored, key=lambda blob: (files[blob.file_id].turn, blob.is_new)))
        del stored
        self.changes.duplicates += duplicates
        by_interval = records.groups(self.clock.containing(trips["entry"]), trips)
        yield [trips_aggregate(self.clock, interval, own) for interval, own in by_interval]


def _more_trips(old: Aggregate | None, new: Aggregate) -> np.ndarray | None:
    """The cells that make the old aggregate into the new one, or None if it has lost any trips."""
    after = np.frombuffer(new.cells, CELL)
    if not old:
        return after
    before = np.frombuffer(old.cells, CELL)
    signed = np.concatenate([after["trips"], -before["trips"].astype(np.int64)])
    keys, trips = sum_by_key(np.concatenate([keys_of(after), keys_of(before)]), signed)
    return None if (trips < 0).any() else make_cells(keys, trips)


def _with_sealed_trips(new: Aggregate, old: Aggregate, sealed: list[Interval]) -> Aggregate:
    """Trips that began on a sealed day cannot be paired again, so they stay as they are."""
    before = np.frombuffer(old.cells, CELL)
    kept = before[np.isin(old.interval - before["lag"].astype(np.int64), sealed)]
    both = unpack((new.cells, kept.tobytes()), CELL)
    cells = make_cells(keys_of(both), both["trips"])
    return new._replace(trips=int(cells["trips"].sum()), cells=cells.tobytes())
