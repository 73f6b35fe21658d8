"""Keeping the gaps up to date: each day is compared with the earlier days of its type."""

from bisect import bisect_left, bisect_right
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import Calendar, DayKind
from odpredict.domain.clock import DAY
from odpredict.domain.network import Station
from odpredict.ingest.derive.silences import BUSY, LASTING_MINUTES, find_gaps
from odpredict.site import Site
from odpredict.snapshot import Gap, Timeline
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import actuals, aggregates, coverage, reference_data
from odpredict.store.records.reference_data import Disturbance

EARLIEST = date(1970, 12, 1)
MEMORY = 35 * DAY
LIKE_DAYS = 5
THINNED = 0.8
ENOUGH = 500  # passengers, for a share to be trusted
BORROWED = 0.25  # what may be expected on a type of day that was never seen, as a share of the nearest type


class Days(NamedTuple):
    first: date
    last: date


class _Day(NamedTuple):
    timeline: Timeline
    counts: np.ndarray  # [T, N, 2]; NaN where missing, closed or unreliable
    sources: list[str | None]


class Circumstances(NamedTuple):
    """All that gaps depend on, apart from the counts."""

    stations: tuple[Station, ...]
    overrides: dict[date, DayKind]
    disturbances: set[Disturbance]

    @classmethod
    def read(cls, connection: Connection) -> "Circumstances":
        disturbances = set(reference_data.read_disturbances(connection))
        return cls(read_network(connection).stations, reference_data.read_overrides(connection), disturbances)

    def differences(self, before: "Circumstances") -> list[Days]:
        """The first and last days of the times in which the two differ."""
        found = [Days(day, day) for day, _ in self.overrides.items() ^ before.overrides.items()]
        found += [Days(start.date() - DAY, end.date()) for start, end, _ in self.disturbances ^ before.disturbances]
        for new, old in zip(self.stations, before.stations, strict=False):
            if (new.listed, new.opened_on, new.closed_on) != (old.listed, old.opened_on, old.closed_on):
                same_start = (new.listed, new.opened_on) == (old.listed, old.opened_on)
                since = min(filter(None, (new.closed_on, old.closed_on))) if same_start else date.min
                found.append(Days(since, date.max))
        return found


class GapFinder:
    def __init__(self, connection: Connection, site: Site, feed: str) -> None:
        self._connection, self._clock, self._feed = connection, site.clock, feed
        self._stations, overrides, disturbances = Circumstances.read(connection)
        self._calendar = Calendar(site.settings.network, overrides)
        clock = site.clock
        self._disturbances = [
            (clock.interval(start), clock.next_boundary(end), key) for start, end, key in disturbances
        ]
        self._read = lru_cache(MEMORY.days)(self._read_day)
        self._gaps: dict[date, set[Gap]] = {}

    def update(self, changed: list[Days]) -> None:
        """Judge the days from each first to its last again, and the later ones that are compared with them."""
        if not changed:
            return
        since = self._clock.whole_day(max(min(changed).first, EARLIEST) - MEMORY).start
        stored = actuals.stored_days(self._connection, self._feed, self._clock.start(since))
        emptied = {first for first, last in changed if first == last and first > EARLIEST} - set(stored)
        due = set(emptied)
        for first, last in changed:
            due.update(stored[bisect_left(stored, first) : bisect_right(stored, min(last, date.max - MEMORY) + MEMORY)])
        judge_until = date.min
        for day in sorted({*stored, *emptied}):
            if day in due or day <= judge_until:
                recent = stored[bisect_left(stored, day - MEMORY) : bisect_left(stored, day)]
                earlier = [each for each in recent if not self._calendar.day(each).excluded]
                gaps = set(self._judge(day, earlier)) if earlier and day not in emptied else set()
                if gaps != self._gaps_of(day):
                    actuals.replace_gaps(self._connection, self._clock, self._feed, self._clock.whole_day(day), gaps)
                    self._gaps[day], judge_until = gaps, day + MEMORY

    def _judge(self, day: date, earlier: list[date]) -> list[Gap]:
        today, span = self._read(day), self._clock.whole_day(day)
        counts, usual = today.counts.copy(), self._usual(day, earlier)[today.timeline.slot]
        # A line that is left out of a trips file still has the exits of the other lines' passengers.
        counts[[source == "trips" for source in today.sources], :, 1] = np.nan
        usual = np.where(np.isnan(counts), 0, np.nan_to_num(usual))
        both = np.where(np.isnan(counts).all(axis=2), np.nan, np.nansum(counts, axis=2))
        filled = np.ones(len(span))
        for source in set(today.sources) - {None, "counts"}:
            for aggregate in aggregates.sums(self._connection, str(source), span):
                if today.sources[aggregate.interval - span.start] == source:
                    filled[aggregate.interval - span.start] = aggregate.filled
        found = find_gaps(both, usual.sum(axis=2), filled, self._clock.minutes)
        if np.nansum(counts[..., 1]):  # a line's entries may be lacking while its exits are there
            known = {(gap.station, gap.start, gap.end) for gap in found}
            of_entries = find_gaps(counts[..., 0], usual[..., 0], filled, self._clock.minutes)
            found += [gap for gap in of_entries if gap.station is not None and gap.lasting and gap[:3] not in known]
        first = span.start
        gaps = [Gap(key, first + start, first + end, first + at, lasting) for key, start, end, at, lasting in found]
        if self._feed == "cards":
            heard = np.where(_marks(found, both.shape), np.nan, counts[..., 0])
            if self._is_thinned(day, heard, usual[..., 0], earlier[-1]):
                gaps.append(Gap(None, span.start, span.stop, self._clock.service(day).stop - 1, True))
        return gaps

    def _is_thinned(self, day: date, entries: np.ndarray, usual: np.ndarray, day_before: date) -> bool:
        """A dump that is sorted by card and then cut short looks like a quiet day.

        It is given away by the gate counts, or by ending in the middle of a row.
        """
        expected = usual[~np.isnan(entries)].sum()
        if expected < ENOUGH or np.nansum(entries) >= THINNED * expected:
            return False
        before = np.where(self._lasting(day_before), np.nan, self._read(day_before).counts[..., 0])
        share = self._share_of_gates(day, entries) / self._share_of_gates(day_before, before)
        is_cut = coverage.is_cut_short(self._connection, self._clock.whole_day(day))
        return is_cut if np.isnan(share) else share < THINNED

    def _share_of_gates(self, day: date, entries: np.ndarray) -> float:
        span = self._clock.whole_day(day)
        gates = actuals.read_totals(self._connection, self._clock, "gates", span, len(self._stations)).counts[..., 0]
        known = ~np.isnan(entries) & (gates > 0)
        counted, passed = float(entries[known].sum()), float(gates[known].sum())
        return counted / passed if counted and passed >= ENOUGH else np.nan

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
        held, places = self._read(day), self._read(day).timeline.grid[0]
        out = self._lasting(day)[places]
        return np.where((out | (places < 0)[:, None])[..., None], np.float32("nan"), held.counts[places]), out

    def _lasting(self, day: date) -> np.ndarray:
        span = self._clock.whole_day(day)
        return _marks([gap for gap in self._gaps_of(day) if gap.lasting], (len(span), len(self._stations)), span.start)

    def _gaps_of(self, day: date) -> set[Gap]:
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


def _marks(gaps: list[Gap], shape: tuple[int, ...], first: int = 0) -> np.ndarray:
    """[T, N] where the gaps are."""
    marks = np.zeros(shape, bool)
    for gap in gaps:
        marks[gap.start - first : gap.end - first, slice(None) if gap.station is None else gap.station] = True
    return marks
