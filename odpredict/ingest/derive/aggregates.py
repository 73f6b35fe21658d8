"""Bringing the aggregates of taps, trips and od up to date with their records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.derive.cells import (
    NO_EXIT,
    cell_keys,
    cells_with_fractions,
    keys_of,
    make_aggregate,
    make_cells,
    station_sums,
    sum_by_key,
)
from odpredict.ingest.derive.pairing import IS_NEW, Pairing
from odpredict.ingest.derive.periods import newest_rows, read_periods
from odpredict.ingest.records import TAP, TRIP, unpack
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection
from odpredict.store.records import aggregates, blobs, open_entries, seals
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import Blob

FEW_CELLS = 500_000
NEAR = 48  # intervals


@dataclass
class Changes:
    """What has to be published again."""

    intervals: set[Interval] = field(default_factory=set)
    added: list[tuple[Interval, np.ndarray]] = field(default_factory=list)  # entry intervals that only gain these cells
    duplicates: int = 0  # among the new file's records


@dataclass
class Aggregator:
    connection: Connection
    clock: Clock
    max_trip_minutes: int
    changes: Changes = field(default_factory=Changes)
    _cells_changed: int = 0

    @property
    def longest_lag(self) -> int:
        return -(-self.max_trip_minutes // self.clock.minutes)

    def update(self, kind: str, touched: set[Interval]) -> None:
        if kind == "taps":
            # Twice the limit, as a tie within one second depends on the tap before it.
            for span in records.runs(touched, 4 * self.longest_lag):
                self._taps(span)
        elif kind == "trips":
            for day in sorted({self.clock.day(interval) for interval in touched}):
                span = self.clock.whole_day(day)
                self._store(kind, span, self._trips(span))
        else:
            for span in records.runs(touched, NEAR):
                self._store(kind, span, self._od(span))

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
        clock, newest = self.clock, span.start
        pairing: Pairing | None = None
        pages = blobs.pages(self.connection, "taps", span)
        for page in pages:
            if pairing:
                inside, pairing = pairing.open_entries(self.clock.epoch(newest + 1)), None
            # Open entries are sorted again with each page, so a page must outweigh them.
            while sum(len(blob.data) for blob in page) < 2 * inside.nbytes and (more := next(pages, None)):
                page += more
            cards, events, parts = self._in_order_of_time(inside, page)
            page.clear()
            pairing, newest = Pairing(cards, events, 60 * self.max_trip_minutes), max(parts)
            self.changes.duplicates += int((events[pairing.is_duplicate] & IS_NEW).sum())
            found = []
            for interval, part in parts.items():
                if interval < touched.start:
                    continue
                own, partners = events[part], pairing.entry_of[part]
                stations = records.event_stations(own)
                passengers = records.event_passengers(own) * ~pairing.is_duplicate[part]
                ends = np.flatnonzero(partners >= 0)
                entries = events[partners[ends]]
                lags = interval - clock.containing(records.event_seconds(entries))
                keys = cell_keys(records.event_stations(entries), stations[ends], lags)
                cells = make_cells(keys, records.event_passengers(entries))
                counts = station_sums(stations, ~records.event_is_entry(own), passengers)
                filled = self._filled(interval, records.event_seconds(own[-1:]))
                found.append(make_aggregate(interval, counts, cells, filled))
            yield found
        if pairing and newest in touched:
            waiting = pairing.open_entries(self.clock.epoch(newest))
            open_entries.save(self.connection, newest, self.max_trip_minutes, waiting.tobytes())

    def _in_order_of_time(
        self, inside: np.ndarray, page: list[Blob]
    ) -> tuple[np.ndarray, np.ndarray, dict[Interval, slice]]:
        cards, events, parts, done = [inside["card"]], [inside["event"]], {}, len(inside)
        for interval, group in groupby(page, lambda blob: blob.interval):
            files = [(np.frombuffer(blob.data, TAP), np.uint64(blob.is_new)) for blob in group]
            marked = np.concatenate([taps["event"] | is_new for taps, is_new in files])
            order = np.argsort(marked)
            cards.append(np.concatenate([taps["card"] for taps, _ in files]).take(order))
            events.append(marked.take(order))
            parts[interval], done = slice(done, done + len(order)), done + len(order)
        return np.concatenate(cards), np.concatenate(events), parts

    def _trips(self, day: Intervals) -> Iterator[list[Aggregate]]:
        stored = [blob for page in blobs.pages(self.connection, "trips", day) for blob in page]
        trips, duplicates = _distinct_trips(stored)
        del stored
        self.changes.duplicates += duplicates
        clock, found = self.clock, []
        for interval, own in records.groups(clock.containing(trips["entry"]), trips):
            lags = np.minimum(clock.containing(own["exit"]) - interval, NO_EXIT - 1)
            keys = cell_keys(own["origin"], own["destination"], np.where(own["exit"] == 0, NO_EXIT, lags))
            counts, cells = station_sums(own["origin"], 0, own["passengers"]), make_cells(keys, own["passengers"])
            aggregate = make_aggregate(
                interval, counts, cells, self._filled(interval, own["entry"]), max(0, int(lags.max()))
            )
            found.append(aggregate._replace(exits=int(own["passengers"][own["exit"] != 0].sum())))
        yield found

    def _od(self, span: Intervals) -> Iterator[list[Aggregate]]:
        for page in blobs.pages(self.connection, "od", span):
            found = []
            for interval, stored in groupby(page, lambda blob: blob.interval):
                rows = read_periods(stored)
                rows = rows.compress(rows["values"][:, 0] >= 0)
                if not len(rows):
                    continue
                rows = rows.compress(newest_rows(rows))
                origins, destinations = records.series_stations(rows["series"])
                trips = rows["values"][:, 0]
                cells = cells_with_fractions(cell_keys(origins, destinations, 0), trips)
                filled = int((rows["minute"] + rows["minutes"]).max()) / self.clock.minutes
                found.append(make_aggregate(interval, station_sums(origins, 0, trips), cells, filled))
            yield found

    def _filled(self, interval: Interval, seconds: np.ndarray) -> float:
        """Times that are rounded to the minute stand for that whole minute."""
        into = int(seconds.max()) - self.clock.epoch(interval)
        return (into + (1 if into % 60 else 60)) / self.clock.seconds


def _distinct_trips(stored: list[Blob]) -> tuple[np.ndarray, int]:
    """A day's trips, each once, and how many of the new file's were there already."""
    by_file = sorted(stored, key=lambda blob: (blob.file_id, blob.is_new))
    trips = unpack((blob.data for blob in by_file), TRIP)
    named = trips["id"] != 0
    if not named.any() and len({blob.file_id for blob in stored}) <= 1:
        return trips, 0
    sizes = [len(blob.data) // TRIP.itemsize for blob in by_file]
    files, is_new = (np.repeat(each, sizes) for each in zip(*((b.file_id, b.is_new) for b in by_file), strict=True))
    content = records.mix(*(trips[name] for name in TRIP.names or () if name != "id"))
    likeness = np.concatenate(
        [records.numbered(part) for part in np.split(content, np.flatnonzero(np.diff(files)) + 1)]
    )

    def distinct(places: np.ndarray) -> np.ndarray:
        """Of trips with the same id, the one that ends last; and those without an id that no other trip is like."""
        with_id, without = places[named[places]], places[~named[places]]
        with_id = with_id[np.lexsort((content[with_id], -trips["exit"][with_id], trips["id"][with_id]))]
        with_id = with_id[records.firsts(trips["id"][with_id])]
        without = without[np.unique(likeness[without], return_index=True)[1]]
        if len(with_id) and len(without):
            without = without[~np.isin(likeness[without], records.numbered(content[with_id]))]
        return np.concatenate([with_id, without])

    kept, earlier = distinct(np.arange(len(trips))), np.flatnonzero(~is_new)
    return trips.take(kept), len(trips) - len(earlier) - (len(kept) - len(distinct(earlier)))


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
