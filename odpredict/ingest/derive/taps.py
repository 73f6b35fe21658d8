"""From stored taps to aggregates: which taps count, and the trips that they make."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.derive.cells import cell_keys, filled_by, make_aggregate, make_cells, station_sums
from odpredict.ingest.derive.pairing import IS_NEW, Pairing
from odpredict.ingest.records import ENTRY_SHIFT, SECOND_SHIFT, TAP
from odpredict.store.database import Connection
from odpredict.store.records import blobs
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import Blob

NO_TAPS = np.empty(0, TAP)


class Page(NamedTuple):
    """Some whole intervals' taps, paired with each other and with the entries that were open before them."""

    pairing: Pairing
    first: int  # the place of the first tap that is not such an entry
    newest: Interval

    @property
    def new_duplicates(self) -> int:
        return int((self.pairing.events[self.pairing.is_duplicate] & IS_NEW).sum())

    def aggregates(self, clock: Clock, since: Interval) -> Iterator[Aggregate]:
        """For each of this clock's intervals that has taps. A trip is in the one of its exit."""
        pairing, events = self.pairing, self.pairing.events
        if len(events) == self.first:
            return
        first, last = clock.containing(records.event_seconds(events[[self.first, -1]])).tolist()
        intervals = np.arange(max(first, since), last + 2)
        edges = self.first + events[self.first :].searchsorted((clock.epoch(intervals) << SECOND_SHIFT).view(np.uint64))
        for interval, (start, stop) in zip(intervals.tolist(), pairwise(edges.tolist()), strict=False):
            if start == stop:
                continue
            own, partners = events[start:stop], pairing.entry_of[start:stop]
            stations = records.event_stations(own)
            passengers = records.event_passengers(own) * ~pairing.is_duplicate[start:stop]
            ends = np.flatnonzero(partners >= 0)
            entries = events[partners[ends]]
            lags = interval - clock.containing(records.event_seconds(entries))
            keys = cell_keys(records.event_stations(entries), stations[ends], lags)
            cells = make_cells(keys, records.event_passengers(entries))
            counts = station_sums(stations, ~records.event_is_entry(own), passengers)
            yield make_aggregate(interval, counts, cells, filled_by(clock, interval, records.event_seconds(own[-1:])))


def paired(
    connection: Connection, clock: Clock, span: Intervals, max_trip_minutes: int, inside: np.ndarray = NO_TAPS
) -> Iterator[Page]:
    """`inside` holds the entries that were open at the start of `span`."""
    page: Page | None = None
    pages = blobs.pages(connection, "taps", span)
    for stored in pages:
        if page:
            inside, page = page.pairing.open_entries(clock.epoch(page.newest + 1)), None
        # Open entries are sorted again with each page, so a page must outweigh them.
        while sum(len(blob.data) for blob in stored) < 2 * inside.nbytes and (more := next(pages, None)):
            stored += more
        newest, (cards, events) = stored[-1].interval, _in_order_of_time(inside, stored)
        stored.clear()
        page = Page(Pairing(cards, events, 60 * max_trip_minutes), len(inside), newest)
        yield page


def _in_order_of_time(inside: np.ndarray, stored: list[Blob]) -> tuple[np.ndarray, np.ndarray]:
    cards, events = [inside["card"]], [inside["event"]]
    for _, own in groupby(stored, lambda blob: blob.interval):
        files = _counted(list(own))
        marked = np.concatenate([taps["event"] | np.uint64(is_new) for taps, is_new in files])
        order = np.argsort(marked)
        cards.append(np.concatenate([taps["card"] for taps, _ in files]).take(order))
        events.append(marked.take(order))
    return np.concatenate(cards), np.concatenate(events)


def _counted(stored: list[Blob]) -> list[tuple[np.ndarray, bool]]:
    """One interval's taps, in groups that are new or not. Of those that are left, identical ones count once."""
    plain, named, of_lost_keys = [], [], []
    for blob in stored:
        taps = np.frombuffer(blob.data, TAP)
        if blob.ids:
            has_id = np.frombuffer(blob.ids, "<u8") != 0
            is_latest = has_id.copy()
            is_latest[np.frombuffer(blob.superseded or b"", "<u4")] = False
        if blob.has_lost_key or not blob.has_cards:
            of_lost_keys.append(taps.compress(is_latest | ~has_id) if blob.ids else taps)
        elif blob.ids:
            named.append(taps.compress(is_latest))
            plain.append((taps.compress(~has_id), blob.is_new))
        else:
            plain.append((taps, blob.is_new))
    if named:
        plain = _with_named(plain, records.joined(named, TAP))
    if of_lost_keys:
        current = records.joined((taps for taps, _ in plain), TAP)
        plain.append((_not_sent_again(records.joined(of_lost_keys, TAP), current), False))
    return plain


def _with_named(plain: list[tuple[np.ndarray, bool]], named: np.ndarray) -> list[tuple[np.ndarray, bool]]:
    """Taps with different ids are different passengers. One without an id gives way to its like with one."""

    def passage(taps: np.ndarray) -> np.ndarray:
        return records.mix(taps["card"], taps["event"] >> np.uint64(ENTRY_SHIFT))

    # An identical tap stays, to be counted as a duplicate.
    plain = [
        (taps.compress(~np.isin(passage(taps), passage(named)) | np.isin(_digests(taps), _digests(named))), is_new)
        for taps, is_new in plain
        if len(taps)
    ]
    apart, occurrence = named.copy(), records.occurrences(_digests(named))
    apart["card"] += occurrence.view(np.uint64)
    return [*plain, (apart, False)]


def _not_sent_again(old: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Hashes of another key cannot be compared, so a tap at the same time and place is taken for the same one."""
    old, current = (taps.take(np.unique(_digests(taps), return_index=True)[1]) for taps in (old, current))
    return old.compress(~np.isin(records.numbered(old["event"]), records.numbered(current["event"])))


def _digests(taps: np.ndarray) -> np.ndarray:
    return records.mix(taps["card"], taps["event"])
