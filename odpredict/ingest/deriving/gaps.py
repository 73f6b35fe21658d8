"""Keeping the gaps up to date: each day is compared with the earlier days of its type."""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from odpredict.calendar import Calendar
from odpredict.clock import DAY
from odpredict.ingest.deriving.silences import BUSY, LASTING_MINUTES, find_gaps
from odpredict.site import Site
from odpredict.snapshot.timeline import Timeline
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import actuals, listings, packed
from odpredict.store.records.actuals import GapRow

MEMORY = 35 * DAY
LIKE_DAYS = 5
BORROWED = 0.25  # what may be expected on a type of day that was never seen, as a share of the nearest type


class _Day(NamedTuple):
    timeline: Timeline
    counts: np.ndarray  # [T, N, 2]; NaN where missing, closed or unreliable
    sources: list[str | None]


class GapFinder:
    def __init__(self, connection: Connection, site: Site, feed: str) -> None:
        self._connection, self._clock, self._feed = connection, site.clock, feed
        self._calendar = Calendar(site.settings.network, listings.read_overrides(connection))
        self._stations = read_network(connection).stations
        self._disturbances = [
            (self._clock.interval(start), self._clock.next_boundary(end), station)
            for start, end, station in listings.read_disturbances(connection)
        ]
        self._read = lru_cache(MEMORY.days)(self._read_day)
        self._gaps: dict[date, set[GapRow]] = {}

    def update(self, changed: Iterable[date] | None) -> None:
        """Judge these days (or all) again, and the later ones that are compared with them."""
        changed = None if changed is None else set(changed)
        if changed == set():
            return
        first = min(changed) - MEMORY if changed else date(1970, 1, 2)
        stored = actuals.stored_days(
            self._connection, self._feed, self._clock.start(self._clock.whole_day(first).start)
        )
        judge_until = date.min
        for day in sorted({*stored, *(changed or ())}):
            if changed is None or day in changed:
                judge_until = day + MEMORY
            if day <= judge_until:
                earlier = [
                    each for each in stored if day - MEMORY <= each < day and not self._calendar.day(each).excluded
                ]
                gaps = set(self._judge(day, earlier)) if day in stored and earlier else set()
                if gaps != self._gaps_of(day):
                    actuals.replace_gaps(self._connection, self._clock, self._feed, self._clock.whole_day(day), gaps)
                    self._gaps[day], judge_until = gaps, day + MEMORY

    def _judge(self, day: date, earlier: list[date]) -> list[GapRow]:
        today, span = self._read(day), self._clock.whole_day(day)
        counts, usual = today.counts.copy(), self._usual(day, earlier)[today.timeline.slot]
        # A line that is left out of a trips file still has the exits of the other lines' passengers.
        counts[[source == "trips" for source in today.sources], :, 1] = np.nan
        usual = np.nansum(np.where(np.isnan(counts), 0, usual), axis=2)
        counts = np.where(np.isnan(counts).all(axis=2), np.nan, np.nansum(counts, axis=2))
        filled = np.ones(len(span))
        for source in set(today.sources) - {None, "counts"}:
            for tally in packed.read_tallies(self._connection, str(source), span):
                if today.sources[tally.interval - span.start] == source:
                    filled[tally.interval - span.start] = tally.filled
        found = find_gaps(counts, usual, filled, self._clock.minutes)
        return [
            (key, span.start + start, span.start + end, span.start + at, lasting)
            for key, start, end, at, lasting in found
        ]

    def _usual(self, day: date, earlier: list[date]) -> np.ndarray:
        """[slots, N, 2] the lower median of the last days of the same type."""
        wanted = self._calendar.type(day)
        nearest = min((self._calendar.type(each) for each in earlier), key=lambda other: abs(other - wanted))
        like = [each for each in earlier if self._calendar.type(each) == nearest][-LIKE_DAYS:]
        values = np.sort(np.stack([self._by_slot(each)[0] for each in like], axis=-1))
        middle = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) // 2
        usual = np.take_along_axis(values, middle, axis=-1)[..., 0] * (1 if nearest == wanted else BORROWED)
        # An outage does not become normal by outlasting the days that remember better.
        still_out = np.isnan(usual) & self._by_slot(earlier[-1])[1][..., None]
        return np.where(still_out, BUSY * self._clock.minutes / LASTING_MINUTES, usual)

    def _by_slot(self, day: date) -> tuple[np.ndarray, np.ndarray]:
        """A day's counts by the wall clock, without its gaps, and where those are."""
        held, first = self._read(day), self._clock.whole_day(day).start
        out = np.zeros(held.counts.shape[:2], bool)
        for station, start, end, _, lasting in self._gaps_of(day):
            out[start - first : end - first, slice(None) if station is None else station] |= lasting
        places = held.timeline.grid[0]
        return np.where((out[places] | (places < 0)[:, None])[..., None], np.float32("nan"), held.counts[places]), out[
            places
        ]

    def _gaps_of(self, day: date) -> set[GapRow]:
        if day not in self._gaps:
            self._gaps[day] = actuals.read_gaps(self._connection, self._clock, self._feed, self._clock.whole_day(day))
        return self._gaps[day]

    def _read_day(self, day: date) -> _Day:
        span = self._clock.whole_day(day)
        counts, sources = actuals.read_totals(self._connection, self._clock, self._feed, span, len(self._stations))
        counts[:, [not station.is_open(day) for station in self._stations]] = np.nan
        for start, end, station in self._disturbances:
            counts[max(start - span.start, 0) : max(end - span.start, 0), station] = np.nan
        return _Day(Timeline(self._clock, self._calendar, [day]), counts, sources)
