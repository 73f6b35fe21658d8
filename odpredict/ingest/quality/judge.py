"""Judging one day of a feed against the days before it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, lru_cache
from itertools import islice

import numpy as np

from odpredict.domain.calendar import Calendar, DayType
from odpredict.domain.clock import DAY
from odpredict.domain.verdicts import DEPARTURES, LEVEL_CHANGES, SUSPECT, Reason, SuspectCounts, Verdict
from odpredict.features.arrays import filled
from odpredict.ingest.quality.comparison import Comparison, DayCounts, is_even, runs
from odpredict.ingest.quality.departures import LONGEST_RUN, EarlierDay, find_departures, has_level
from odpredict.ingest.quality.faults import find_faults

MEMORY = 35 * DAY
LIKE_DAYS = 5
NAN = np.float32("nan")


class Judge:
    """`read` gives a day's records, and `verdicts_of` what was found when an earlier day was judged."""

    def __init__(
        self, calendar: Calendar, read: Callable[[date], DayCounts], verdicts_of: Callable[[date], Sequence[Verdict]]
    ) -> None:
        self._verdicts_of, self._is_covered = verdicts_of, cache(self._has_most_records)
        self._read, self._day = lru_cache(MEMORY.days)(read), lru_cache(2 * MEMORY.days)(calendar.day)

    def judge(self, day: date, stored: Sequence[date]) -> tuple[list[Verdict], list[SuspectCounts]]:
        """`stored` has the days with records within MEMORY before it, in order."""
        recent = [verdict for each in stored for verdict in self._verdicts_of(each)]
        earlier = [each for each in stored if not self._day(each).excluded]
        today = self._compare(day, earlier, recent)
        verdicts = find_faults(today)
        suspects = list(_suspect_counts(today, verdicts))
        if self._day(day).excluded:
            return verdicts, suspects
        days_before = list(islice(self._with_a_level(earlier), LONGEST_RUN))
        weekly = self._like(day, [each for each in earlier if each.weekday() == day.weekday()], 2)
        # The first two days of a type had too little to be compared with. The third settles which of them was odd.
        is_third = len(first_days := self._like(day, earlier)) == 2 and today.is_alike
        if is_third and not any(verdict.reason == Reason.ODD_DAY and verdict.station is None for verdict in recent):
            others = [self._trusted(each, recent)[today.day.timeline.slot] for each in first_days]
            today = replace(today, usual=_median([*others, _without(today.day, verdicts)]) + 0 * today.usual)
        verdicts += self._departures(today, verdicts, weekly, days_before, recent)
        if is_third and has_level(today):
            noticed = today.day.timeline.interval[today.day.timeline.last_in_service[0]].item()
            for each in first_days:
                found, counts = self._with_hindsight(each, [*first_days, day], [*recent, *verdicts])
                verdicts += [verdict._replace(noticed=noticed) for verdict in found]
                suspects += counts
        return list(dict.fromkeys(verdicts)), suspects

    def _with_hindsight(
        self, day: date, like: list[date], recent: list[Verdict]
    ) -> tuple[list[Verdict], list[SuspectCounts]]:
        if any(verdict.reason in LEVEL_CHANGES for verdict in recent):
            return [], []
        usual = _median([self._trusted(each, recent) for each in like])
        held = self._read(day)
        then = Comparison(
            held._replace(counts=_without(held, recent)),
            usual[held.timeline.slot],
            len(like),
            self._has_odd_counts(like),
        )
        faults = [fault for fault in find_faults(then) if fault.reason in SUSPECT]
        verdicts = faults + self._departures(then, faults, [], [], [])
        known = {verdict[:4] for verdict in recent}
        return [verdict for verdict in verdicts if verdict[:4] not in known], list(_suspect_counts(then, faults))

    def _departures(
        self,
        today: Comparison,
        faults: list[Verdict],
        weekdays: list[date],
        days_before: list[EarlierDay],
        recent: list[Verdict],
    ) -> list[Verdict]:
        trusted = replace(today, day=today.day._replace(counts=_without(today.day, faults)))
        if today.is_alike and not has_level(trusted):
            return []
        weekly = [self._trusted(each, recent)[today.day.timeline.slot] for each in weekdays]
        return find_departures(trusted, np.stack(weekly if len(weekly) == 2 else [today.usual]), days_before, recent)

    def _compare(self, day: date, earlier: list[date], recent: list[Verdict]) -> Comparison:
        held, wanted = self._read(day), self._day(day).type
        by_likeness = sorted(earlier, key=lambda other: abs(self._day(other).type - wanted))
        if not (like := next(filter(None, (self._like(other, earlier) for other in by_likeness)), None)):
            return Comparison(held, np.full_like(held.counts, NAN), like_days=0)
        odd = {verdict.start for verdict in recent if verdict.reason == Reason.ODD_DAY and verdict.station is None}
        ordinary = [each for each in like if held.timeline.clock.whole_day(each).start not in odd]
        # Odd days that have become the rule for their type are its usual.
        chosen = ordinary if 2 * len(ordinary) >= len(like) else like
        usual = _median([self._trusted(each, recent, levelled=len(chosen) > 2) for each in chosen])
        theirs = self._read(like[-1]).timeline
        usual[held.timeline.in_service[held.timeline.grid[0]] & ~theirs.in_service[theirs.grid[0]]] = (
            NAN  # a late night
        )
        # Holidays differ too much among themselves to be measured by each other.
        is_alike = self._day(like[0]).type == wanted != DayType.HOLIDAY
        return Comparison(held, usual[held.timeline.slot], len(like) * is_alike, self._has_odd_counts(like))

    def _like(self, day: date, days: list[date], most: int = LIKE_DAYS) -> list[date]:
        """The last of them that have its type, and records for most of their service."""
        like = (each for each in reversed(days) if self._day(each).type == self._day(day).type)
        return list(islice(filter(self._is_covered, like), most))[::-1]

    def _has_most_records(self, day: date) -> bool:
        held = self._read(day)
        return bool(np.isfinite(held.counts[held.timeline.in_service]).any(axis=(1, 2)).mean() > 0.5)

    def _has_odd_counts(self, days: list[date]) -> np.ndarray:
        return np.logical_or.reduce([~is_even(filled(self._read(day).counts)).all(axis=0) for day in days])

    def _with_a_level(self, earlier: list[date]) -> Iterator[EarlierDay]:
        """Newest first, the own verdicts of the days that were measured against their type."""
        for place, day in reversed(list(enumerate(earlier))):
            if self._day(day).type != DayType.HOLIDAY and any(
                self._day(each).type == self._day(day).type for each in earlier[:place]
            ):
                yield EarlierDay(day, [verdict for verdict in self._verdicts_of(day) if verdict.noticed < verdict.end])

    def _trusted(self, day: date, verdicts: list[Verdict], *, levelled: bool = False) -> np.ndarray:
        """[slots, N, 2] an earlier day at today's level, without its gaps, events and suspect counts.

        `levelled` scales its stations' departures back too, or a long festival would soon be the usual.
        """
        held = self._read(day)
        counts, places = _without(held, verdicts), held.timeline.grid[0]
        counts[held.has_event] = NAN
        for change in verdicts:
            if change.reason in LEVEL_CHANGES and held.timeline.interval[0] < change.start:
                counts[:, slice(None) if change.station is None else change.station] *= change.scale
        if levelled:
            departures = [one for one in self._verdicts_of(day) if one.reason in DEPARTURES and one.station is not None]
            first = held.timeline.interval[0]
            shifted = {one.station for one in verdicts if one.reason in LEVEL_CHANGES and one.start <= first < one.end}
            for departure in departures:
                if departure.station not in shifted:  # or the new level would be found again and again
                    counts[_cells(held, departure)] /= departure.factor or NAN
        counts = counts[places]
        counts[places < 0] = NAN
        return counts


def _without(day: DayCounts, verdicts: Sequence[Verdict]) -> np.ndarray:
    """The day's counts, missing in gaps and where they are suspect."""
    counts = day.counts.copy()
    counts[day.in_gap] = NAN
    for verdict in verdicts:
        if verdict.reason in SUSPECT:
            counts[_cells(day, verdict)[:2]] = NAN
    return counts


def _cells(day: DayCounts, verdict: Verdict) -> tuple[slice, ...]:
    one_or_all = (slice(None) if key is None else slice(key, key + 1) for key in (verdict.station, verdict.measure))
    return day.timeline.between(verdict.start, verdict.end), *one_or_all


def _median(days: list[np.ndarray]) -> np.ndarray:
    """Over the days that have a value. With so few, sorting by exchanges is many times quicker than `nanmedian`."""
    ranked = list(days)
    for done in range(len(ranked)):
        for low in range(done % 2, len(ranked) - 1, 2):
            pair = ranked[low : low + 2]
            ranked[low : low + 2] = np.fmin(*pair), np.maximum(*pair)  # which moves NaN to the end
    median = ranked[0]
    for count in range(2, len(ranked) + 1):
        median = np.where(np.isnan(ranked[count - 1]), median, (ranked[(count - 1) // 2] + ranked[count // 2]) / 2)
    return median


def _suspect_counts(today: Comparison, faults: list[Verdict]) -> Iterator[SuspectCounts]:
    """Each count once, under the first reason that names it."""
    unlisted = ~np.isnan(today.counts)
    for verdict in faults:
        if verdict.reason in SUSPECT:
            marks = np.zeros_like(unlisted)
            marks[_cells(today.day, verdict)] = True
            marks &= unlisted & ((today.counts > 0) | (today.usual > 0))
            unlisted &= ~marks
            for station, each in np.argwhere(marks.any(axis=0)).tolist():
                for run in runs(marks[:, station, each]):
                    values, usual = (array[run, station, each] for array in (today.counts, today.usual))
                    start = today.day.timeline.interval[run.start].item()
                    yield SuspectCounts(verdict.reason, station, each, start, values, usual)
