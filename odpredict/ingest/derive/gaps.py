"""Keeping the gaps up to date: each day is compared with the earlier days of its type."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime, time
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import Calendar, DayKind
from odpredict.domain.clock import DAY
from odpredict.domain.network import Station
from odpredict.ingest.derive.silences import BUSY, LASTING_MINUTES, abrupt_ends, find_gaps, unsplit_hours
from odpredict.ingest.derive.thinning import ENOUGH, THINNED, Entries, gates_show_lacking_cards
from odpredict.site import Site
from odpredict.snapshot import Gap, Timeline
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import actuals, aggregates, coverage, reference_data
from odpredict.store.records.reference_data import Disturbance

EARLIEST = date(1970, 12, 1)
MEMORY = 35 * DAY
FIRST_DAYS = 7 * DAY  # within which a first day finds a later one to be compared with
LATEST_OPENING, EARLIEST_CLOSING = time(10), time(18)  # of any metro
LIKE_DAYS = 5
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
        since = self._clock.whole_day(max(min(changed).first, EARLIEST) - MEMORY - FIRST_DAYS).start
        stored = actuals.stored_days(self._connection, self._feed, self._clock.start(since))
        emptied = {first for first, last in changed if first == last and first > EARLIEST} - set(stored)
        due = set(emptied)
        for first, last in changed:
            due.update(stored[bisect_left(stored, first) : bisect_right(stored, min(last, date.max - MEMORY) + MEMORY)])
        firsts = {day for before, day in pairwise([date.min, *stored]) if before < day - MEMORY}
        firsts |= {day + DAY for day in firsts}.intersection(stored)  # after a file's first hours, which end a day
        due |= {day for day in firsts if any(day < later <= day + FIRST_DAYS for later in due)}
        judge_until = date.min
        for day in sorted({*stored, *emptied}):
            if day in due or day <= judge_until:
                gaps = (
                    set()
                    if day in emptied
                    else {*self._gaps_among(day, stored, day in firsts), *self._of_clock_change(day)}
                )
                if gaps != self._gaps_of(day):
                    actuals.replace_gaps(self._connection, self._clock, self._feed, self._clock.whole_day(day), gaps)
                    self._gaps[day], judge_until = gaps, day + MEMORY

    def _gaps_among(self, day: date, stored: list[date], may_be_first: bool) -> list[Gap]:
        recent = stored[bisect_left(stored, day - MEMORY) : bisect_left(stored, day)]
        earlier = [each for each in recent if not self._calendar.day(each).excluded]
        if earlier and not (may_be_first and self._is_only_a_night(earlier[-1])):
            return self._judge(day, earlier)
        later = stored[bisect_right(stored, day) : bisect_right(stored, day + FIRST_DAYS)]
        return self._judge_first(day, later, follows_a_night=bool(earlier))

    def _of_clock_change(self, day: date) -> list[Gap]:
        span = self._clock.whole_day(day)
        if self._feed != "cards" or len(span) <= self._clock.slots_per_day:
            return []
        held = self._read(day)
        return [
            _shifted(gap, span.start)
            for gap in unsplit_hours(np.nansum(held.counts[..., 0], axis=1), held.timeline.slot)
        ]

    def _is_only_a_night(self, day: date) -> bool:
        midnight = self._clock.interval(datetime.combine(day + DAY, time())) - self._clock.whole_day(day).start
        return not any(self._read(day).sources[:midnight])

    def _judge_first(self, day: date, later: list[date], follows_a_night: bool) -> list[Gap]:
        """A day with none before it goes by its own shape, and by the next of its type once that has ended."""
        if self._is_only_a_night(day):
            return []
        clock, span = self._clock, self._clock.whole_day(day)
        entries = self._read(day).counts[..., 0]
        entries = np.where(np.isnan(entries).all(axis=1), np.nan, np.nansum(entries, axis=1))
        morning_ends, evening_begins = (
            clock.interval(datetime.combine(day, at)) - span.start for at in (LATEST_OPENING, EARLIEST_CLOSING)
        )
        service = clock.service(day)
        entries[: service.start - span.start] = entries[service.stop - span.start :] = np.nan
        gaps = [_shifted(gap, span.start) for gap in abrupt_ends(entries, morning_ends, evening_begins, clock.minutes)]
        gaps = [gap for gap in gaps if gap.start > span.start or not follows_a_night]  # its records began earlier
        calendar = self._calendar
        usable = (each for each in later if not calendar.day(each).excluded)
        like = next((each for each in usable if calendar.type(each) == calendar.type(day)), None)
        if like is None:
            return gaps
        usual, own = (self._by_slot(each, with_gaps=True)[0] for each in (like, day))
        level = _median_ratio(*(np.nansum(each, axis=(1, 2)) for each in (own, usual)))
        found, known = self._silences(day, usual * np.fmin(level, 1))[0], clock.service(like).stop - 1
        return gaps + [_shifted(gap, span.start)._replace(noticed=known) for gap in found if gap.lasting]

    def _judge(self, day: date, earlier: list[date]) -> list[Gap]:
        span = self._clock.whole_day(day)
        found, entries, usual = self._silences(day, self._usual(day, earlier))
        gaps = [_shifted(gap, span.start) for gap in found]
        if self._feed == "cards":
            heard = np.where(_marks(found, entries.shape), np.nan, entries)
            if self._is_thinned(day, heard, usual, earlier[-LIKE_DAYS:]):
                gaps.append(Gap(None, span.start, span.stop, self._clock.service(day).stop - 1, True))
        return gaps

    def _silences(self, day: date, by_slot: np.ndarray) -> tuple[list[Gap], np.ndarray, np.ndarray]:
        """The gaps against these usual counts, counted from the start of the day; and the entries with their usual."""
        today, span = self._read(day), self._clock.whole_day(day)
        counts, usual = today.counts.copy(), by_slot[today.timeline.slot]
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
        return found, counts[..., 0], usual[..., 0]

    def _is_thinned(self, day: date, entries: np.ndarray, usual: np.ndarray, days_before: list[date]) -> bool:
        """A dump that is sorted by card and then cut short looks like a quiet day.

        It is given away by the gate counts, by ending in the middle of a row, or by stopping short of earlier cards.
        """
        expected = usual[~np.isnan(entries)].sum()
        if expected < ENOUGH or np.nansum(entries) >= THINNED * expected:
            return False
        before = [
            self._beside_gates(each, np.where(self._lasting(each), np.nan, self._read(each).counts[..., 0]))
            for each in days_before
        ]
        is_lacking = gates_show_lacking_cards(self._beside_gates(day, entries), before, np.nansum(entries) / expected)
        return coverage.is_cut_short(self._connection, self._clock.whole_day(day)) if is_lacking is None else is_lacking

    def _beside_gates(self, day: date, entries: np.ndarray) -> Entries:
        gates = actuals.read_totals(
            self._connection, self._clock, "gates", self._clock.whole_day(day), entries.shape[1]
        )
        return Entries.by_hour(entries, gates.counts[..., 0], self._clock.minutes)

    def _usual(self, day: date, earlier: list[date]) -> np.ndarray:
        """[slots, N, 2] the lower median of the last days of the same type."""
        wanted = self._calendar.type(day)
        nearest = min((self._calendar.type(each) for each in earlier), key=lambda other: abs(other - wanted))
        like = [each for each in earlier if self._calendar.type(each) == nearest][-LIKE_DAYS:]
        values = np.sort(np.stack([self._by_slot(each)[0] for each in like], axis=-1))
        middle = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) // 2
        usual = np.take_along_axis(values, middle, axis=-1)[..., 0] * (1 if nearest == wanted else BORROWED)
        # An outage does not become normal by outlasting the days that remember better. The first day had none.
        still_out = np.isnan(usual) & self._by_slot(earlier[-1])[1][..., None] & (len(earlier) > 1)
        return np.where(still_out, BUSY * self._clock.minutes / LASTING_MINUTES, usual)

    def _by_slot(self, day: date, with_gaps: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A day's counts by the wall clock, without its gaps, and where those are."""
        held, places = self._read(day), self._read(day).timeline.grid[0]
        out = self._lasting(day)[places] & (not with_gaps)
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


def _median_ratio(counts: np.ndarray, others: np.ndarray) -> float:
    """Over the times at which both have passengers, so that one wild value does not move it."""
    both = (counts > 0) & (others > 0)
    return float(np.median(counts[both] / others[both])) if both.any() else np.nan


def _shifted(gap: Gap, by: int) -> Gap:
    return gap._replace(start=gap.start + by, end=gap.end + by, noticed=gap.noticed + by)


def _marks(gaps: list[Gap], shape: tuple[int, ...], first: int = 0) -> np.ndarray:
    """[T, N] where the gaps are."""
    marks = np.zeros(shape, bool)
    for gap in gaps:
        marks[gap.start - first : gap.end - first, slice(None) if gap.station is None else gap.station] = True
    return marks
