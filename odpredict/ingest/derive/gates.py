"""Keeping the gate counts up to date with the rows of counts files."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.ingest import records
from odpredict.ingest.derive import absence
from odpredict.ingest.derive.absence import NO_REPORTS, REPORT
from odpredict.ingest.derive.gate_rows import FINEST_STEP, Absent, Rows, Window
from odpredict.ingest.records import PERIOD
from odpredict.snapshot.feeds import Hindsight
from odpredict.store.database import Connection
from odpredict.store.records import actuals, blobs, coverage, held_back, hindsight
from odpredict.store.records.actuals import Counts, Shape

HABIT_DAYS = (7, 1)  # the first that has rows at that time
LONGEST_HOLE_HOURS = 8  # in which no station has a row, for it to be a quiet night


def derive_gates(connection: Connection, clock: Clock, touched: set[Interval], stations: int) -> set[Interval]:
    """Derive these intervals again, and the later ones that are compared with them. Returns those that changed."""
    day, hour = clock.slots_per_day, 60 // clock.minutes
    newest = blobs.last_before(connection, "counts", blobs.ALL_TIME.stop)
    waiting = blobs.last_before(connection, "counts", min(touched))  # for the rest of its rows, perhaps
    due = set(touched)
    if waiting and held_back.read(connection, Intervals(waiting, waiting + 1)):
        due.add(waiting)
    for run in records.runs(due, 2 * day):
        compared = (
            Intervals(run.start, run.stop + day),
            Intervals(run.start + 7 * day - hour, run.stop + 7 * day + hour),
        )
        for span in (each for each in compared if newest and each.start <= newest):
            due.update(blobs.intervals_with(connection, "counts", span))
    changed = set[Interval]()
    for run in records.runs(due, 2 * day):
        for span in _pieces(connection, clock, run):
            changed |= _Piece(connection, clock, span, stations, newest).write()
    return changed


def _pieces(connection: Connection, clock: Clock, run: Intervals) -> Iterator[Intervals]:
    """Of up to a day each. A hole is never cut off from the intervals with rows at its two ends."""
    hole = LONGEST_HOLE_HOURS * 60 // clock.minutes + 1
    recorded = blobs.intervals_with(connection, "counts", Intervals(run.start - hole, run.stop + hole))
    start = max((each for each in recorded if each < run.start), default=run.start)
    stop = min((each + 1 for each in recorded if each >= run.stop - 1), default=run.stop)
    while (end := start + clock.slots_per_day) < stop:
        last = max([start, *recorded[bisect_left(recorded, start) : bisect_left(recorded, end)]])
        yield Intervals(start, last + 1 if last > start else end)
        start = last if last > start else end
    yield Intervals(start, stop)


class _Measure(NamedTuple):
    counted: Rows
    is_known: np.ndarray  # [T, N]
    held_back: np.ndarray  # [T] passengers


@dataclass
class _Piece:
    """Its arrays run over `_read`, which begins early enough to know each device's last reports."""

    connection: Connection
    clock: Clock
    span: Intervals
    stations: int
    newest: Interval | None  # of the whole feed

    def __post_init__(self) -> None:
        self._day, self._hour = self.clock.slots_per_day, 60 // self.clock.minutes
        self._held = held_back.read(self.connection, Intervals(self.span.start - self._day, self.span.stop))
        start = self.span.start - 1
        while start in self._held:
            start -= 1
        self._read = Intervals(min(start, self.span.start - self._hour), self.span.stop)
        self._own = slice(self.span.start - self._read.start, None)
        self._window = Window(self.connection, self._read, self.clock.minutes, self.stations)
        self._habits: dict[int, Window] = {}

    def write(self) -> set[Interval]:
        measures = [
            self._measure(rows, unknown) for rows, unknown in zip(self._window.given, self._window.unknown, strict=True)
        ]
        amounts = np.column_stack([each.held_back[self._own] for each in measures]).tolist()
        held = {interval: tuple(own) for interval, own in zip(self.span, amounts, strict=True) if any(own)}
        if held != {interval: own for interval, own in self._held.items() if interval in self.span}:
            held_back.replace(self.connection, self.span, held)
        if (late := set(self._hindsight(measures))) != set(hindsight.read(self.connection, self.span)):
            hindsight.replace(self.connection, self.span, late)
        stored = actuals.read_gate_steps(self.connection, self.clock, self.span)
        new = dict(self._steps(measures))
        differing = [each for each, steps in new.items() if not np.array_equal(steps, stored.get(each, ()))]
        gone = stored.keys() - new.keys()
        if gone or differing:
            shape = Shape("counts", self.stations, True)
            rows = [Counts(each, shape, new[each]) for each in differing]
            actuals.replace_counts(self.connection, self.clock, "gates", gone, rows)
        return {*gone, *differing}

    def _hindsight(self, measures: list[_Measure]) -> Iterator[Hindsight]:
        """What was missing until later rows came: a hole, an interval's quiet end, and a station's first zeros."""
        is_known = np.any([each.is_known[self._own] for each in measures], axis=0)
        has_rows = np.any([given.marks[self._own] for given in self._window.given], axis=0)
        has_end = np.any([given.steps_covered()[self._own, -1] for given in self._window.given], axis=0)
        if len(waiting := np.flatnonzero(is_known.any(axis=1) & ~has_end).tolist()):
            later = blobs.intervals_with(
                self.connection, "counts", Intervals(self.span.start, self.span.stop + self._day)
            )
            for interval in (self.span[t] for t in waiting):
                if (place := bisect_right(later, interval)) < len(later):
                    yield Hindsight(interval, None, later[place])
        if (is_known & ~has_rows).any():
            totals = np.sum([each.counted.sums()[self._own, 0] for each in measures], axis=0)
            is_new = ~absence.has_had_passengers(np.vstack([np.nansum(self._day_before, axis=2), totals]), self._day)
            first_row = absence.earliest(has_rows)
            is_new = is_new[self._day :] & is_known & ~has_rows & (first_row < len(self.span))
            for t, station in np.argwhere(is_new).tolist():
                yield Hindsight(self.span[t], station, self.span[first_row[t, station]])

    def _steps(self, measures: list[_Measure]) -> Iterator[tuple[Interval, np.ndarray]]:
        """[parts, stations, 2] for each interval with any counts, in the finest equal parts that no row straddles."""
        minutes, is_known = self.clock.minutes, np.stack([each.is_known for each in measures], axis=-1)
        parts = np.ones(len(self._read), int)
        for finer in (each for each in range(2, minutes // FINEST_STEP + 1) if minutes % each == 0):
            parts[~np.any([each.counted.straddles(finer) for each in measures], axis=0)] = finer
        has_rows = np.any([each.counted.marks.any(axis=1) for each in measures], axis=0)
        parts = np.append(parts, 1)[absence.earliest(has_rows)]  # zeros are as fine as the rows after them
        wanted = np.flatnonzero(is_known.any(axis=(1, 2)))
        wanted = wanted[wanted >= self._own.start]
        for count, places in records.groups(parts[wanted], wanted):
            sums = np.stack([each.counted.sums(count)[places] for each in measures], axis=-1)
            steps = np.where(is_known[places, None], sums, -1)
            yield from zip((self._read[place] for place in places.tolist()), steps, strict=True)

    def _measure(self, given: Rows, unknown: Rows) -> _Measure:
        counted, lacking = given.newest, np.zeros(given.shape, bool)
        if counted.has_devices or counted.partial.any():
            lacking = self._lacking(counted, unknown) | (counted.partial & self._is_unfinished(given)[:, None])
        if len(counted.rows) < len(given.rows):
            counted, lacking = self._with_older_wholes(given, lacking)
        totals, has_rows = counted.sums()[:, 0], counted.marks
        is_known = has_rows & ~lacking
        is_absent = ~has_rows & ~unknown.marks & ~self._is_unfinished(given)[:, None]
        is_known[self._own] |= is_absent[self._own] & self._is_zero(given, np.where(is_known, totals, np.nan))
        return _Measure(counted.where(~lacking[counted.cells]), is_known, (totals * lacking).sum(axis=1))

    def _lacking(self, counted: Rows, unknown: Rows) -> np.ndarray:
        """[T, N] where a station has rows, but another that it needs is missing."""
        policy, lacking, last = self._window.station_policy, np.zeros(counted.shape, bool), NO_REPORTS
        for t, now in enumerate(counted.reports):
            judged = policy[t] == Absent.UNSTATED
            habit = self._habit(counted.measure, t) if len(now) and judged.any() else NO_REPORTS
            if judged.any():
                lacking[t] = judged & absence.lacks_a_busy_row(now, habit, last, counted.minutes, self.stations)
            if (is_strict := policy[t] == Absent.MISSING).any():
                lately = records.joined(counted.reports[max(t - self._hour, 0) : t + 1], REPORT)
                lacking[t] |= is_strict & self._stations_of(_incomplete(lately, now))
            if len(unknown.rows) and len(unsure := unknown.reports[t]):
                expected = np.concatenate([each["series"] for each in (now, habit, last)])
                lacking[t] |= self._stations_of(_incomplete(unsure[np.isin(unsure["series"], expected)], now))
            lacking[t] &= self._stations_of(now)
            if lacking[t].any():
                last = records.joined((last[lacking[t, last["station"]]], now[~lacking[t, now["station"]]]), REPORT)
                last = last.take(np.argsort(last["series"]))
            else:
                last = now
        return lacking

    def _stations_of(self, reports: np.ndarray) -> np.ndarray:
        return np.bincount(reports["station"], minlength=self.stations) > 0

    def _habit(self, measure: int, t: int) -> np.ndarray:
        for days in HABIT_DAYS:
            if days not in self._habits:
                earlier = self._days_earlier(self._read, days)
                self._habits[days] = Window(self.connection, earlier, self.clock.minutes, self.stations)
            if len(reports := self._habits[days].given[measure].newest.reports[t]):
                return reports
        return NO_REPORTS

    def _days_earlier(self, span: Intervals, days: int) -> Intervals:
        """By the wall clock."""
        last = self.clock.interval(self.clock.start(span[-1]).replace(tzinfo=None) - days * DAY)
        return Intervals(last + 1 - len(span), last + 1)

    def _is_unfinished(self, given: Rows) -> np.ndarray:
        """[T] true for the feed's newest interval if no row reaches its end, as the rest may be yet to come."""
        unfinished = np.zeros(len(self._read), bool)
        if self.newest is not None and self.newest in self._read:
            t, is_live = (
                self.newest - self._read.start,
                self.newest + self._hour >= self.clock.interval(self.clock.now()),
            )
            covered = given.where(given.cells[0] == t).steps_covered()[t]
            unfinished[t] = covered.any() and not covered[-1] and (is_live or self._window.policy[t] != Absent.ZERO)
        return unfinished

    def _with_older_wholes(self, given: Rows, lacking: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Newer rows that cover only a part do not displace an older whole."""
        counted = given.newest
        is_part = counted.partial & ~counted.steps_covered().all(axis=1, keepdims=True)
        doubtful = lacking | (is_part & (self._window.station_policy != Absent.ZERO))
        rest = given.where(doubtful[given.cells]).rows
        older = given.of(rest.take(np.lexsort((rest["minutes"], ~records.series_has_device(rest["series"]))))).newest
        by_devices = older.where(records.series_has_device(older.rows["series"])).marks
        is_whole = older.marks & ~older.partial & (counted.partial | ~by_devices)
        parts = counted.where(~is_whole[counted.cells]).rows, older.where(is_whole[older.cells]).rows
        return given.of(records.joined(parts, PERIOD)), lacking & ~is_whole

    def _is_zero(self, given: Rows, totals: np.ndarray) -> np.ndarray:
        """[span, N] where a station would be zero if it had no rows. `totals` is NaN where it is not known."""
        size, stated = len(self.span), self._stated_zero[..., given.measure]
        if not np.isnan(totals[self._own]).any():
            return stated
        known = np.vstack([self._day_before[..., given.measure], totals[self._own]])
        has_rows, hole = given.marks[self._own], LONGEST_HOLE_HOURS * self._hour
        if_small, surely = self._times_of_zeros(known, has_rows.sum(axis=1) > 0, hole)
        if np.isnan(known).all() or not (if_small | surely)[np.isnan(known[-size:]).any(axis=1)].any():
            return stated
        is_counted = absence.in_the_feed(known, self._day, hole)[-size:]
        is_due = absence.is_busy_by_habit(known[-size - 1 :], self._habit_totals[..., given.measure])[1:]
        is_missed = has_rows | (is_due & has_rows.any(axis=1, keepdims=True))
        is_small = ~is_due & ~(absence.was_busy(known) | absence.has_been_missed(known, is_missed))[-size:]
        return stated | (is_counted & (surely[:, None] | (if_small[:, None] & is_small)))

    def _times_of_zeros(self, known: np.ndarray, has_measure: np.ndarray, hole: int) -> tuple[np.ndarray, np.ndarray]:
        """[span] when absent rows are zero if they would be small, and when they are whatever their size.

        An interval without any rows goes by those with rows before and after it.
        """
        policy = self._window.policy[self._own]
        has_file = policy != Absent.NO_FILE
        previous, following = absence.latest(has_file), absence.earliest(has_file)
        ends = np.append(policy, Absent.NO_FILE)[np.array([previous, following])]
        is_near = (ends != Absent.NO_FILE).all(axis=0) & (following - previous <= hole + 1)
        was_quiet, will_be_quiet = (each[-len(policy) :] for each in absence.is_network_quiet(known))
        is_heard = has_measure | (was_quiet & (has_file | will_be_quiet))
        return (
            is_near & is_heard & (ends != Absent.MISSING).all(axis=0),
            is_near & (has_measure | ~has_file) & (ends == Absent.ZERO).all(axis=0),
        )

    @cached_property
    def _day_before(self) -> np.ndarray:
        return self._totals(Intervals(self.span.start - self._day, self.span.start))

    @cached_property
    def _habit_totals(self) -> np.ndarray:
        """From one interval before the span."""
        span = Intervals(self.span.start - 1, self.span.stop)
        week, day = (self._totals(self._days_earlier(span, days)) for days in HABIT_DAYS)
        return np.where(np.isnan(week), day, week)

    def _totals(self, span: Intervals) -> np.ndarray:
        return actuals.read_totals(self.connection, self.clock, "gates", span, self.stations).counts

    @cached_property
    def _stated_zero(self) -> np.ndarray:
        """[span, N, 2] what the files with `absent = "zero"` speak for."""
        stated = np.zeros((len(self.span), 2 * self.stations), bool)
        for span, measures in coverage.of_counts(self.connection, self.span, self._day + self._hour):
            stated[max(span.start - self.span.start, 0) : span.stop - self.span.start, measures] = True
        return stated.reshape(len(self.span), -1, 2)


def _incomplete(expected: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Those of the expected series that are not whole now. Rows by device and rows without stand for each other."""
    whole = now[now["is_whole"]]
    by_device = np.isin(expected["station"], now["station"][records.series_has_device(now["series"])])
    return expected[
        ~np.isin(expected["series"], whole["series"]) & (records.series_has_device(expected["series"]) == by_device)
    ]
