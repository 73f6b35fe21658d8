"""Rows of counts and od: when each starts, how long it is, and what it counted."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.parse import symptoms
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.directions import ENTRY, EXIT, read_directions
from odpredict.ingest.parse.moments import Instants, TimeReader
from odpredict.ingest.parse.registers import between_readings
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.suggest import DAILY
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, NONE
from odpredict.ingest.parse.values import BadValue

MOST_IN_A_ROW = 10_000_000
HIGHEST_READING = 2**53
LONGEST_INTERVAL = HOUR  # that a site can have
_NOT_BY_THE_HOUR = {"interval_start", "time", "interval_end"}


class Periods(NamedTuple):
    """Each lies within one of the site's intervals, and starts and ends on a whole minute."""

    seconds: np.ndarray  # the start
    length: np.ndarray  # in seconds
    values: np.ndarray  # entries and exits, or trips and nothing. NaN where the row has none
    is_unknown: np.ndarray  # for each NaN, whether the row is about that value and says that it is not known
    repeat: np.ndarray  # for a row that was put in the first of a repeated hour, the seconds to the second


class PeriodReader:
    """Reads the rows of one file."""

    def __init__(self, times: TimeReader, clock: Clock) -> None:
        self._times, self._clock = times, clock
        self._repeated: Counter[tuple[int, int]] = Counter()
        self._is_first_batch = True
        self._has_counts = self._has_times = False
        self._midnights: set[int] | None = set()  # while no row has had another time

    def read(self, rows: Rows, series: np.ndarray) -> Periods:
        """`series` is a number for each row's station or pair, with its device."""
        values, is_about = _counts(rows)
        series = series ^ (is_about[:, 0].astype(np.uint64) << np.uint64(63))  # entries and exits may be rows apart
        start = self._times.start(rows, "interval_start")
        rows.skip((start.repeat < 0) & ~(np.fmax(*values.T) > 0))
        rows.reject(start.repeat < 0, "it starts in the hour that the clocks skipped")
        seconds = self._second_time_round(rows, start, series, values)
        if rows.ok.any():
            self._look_for_other_layouts(rows, start, series, seconds, values)
        repeat = np.where(seconds == start.seconds, start.repeat, 0)
        if rows.layout.cumulative:
            seconds, length, values = between_readings(rows, series, seconds, values, is_about, self._clock)
        else:
            length = self._lengths(rows, start)
        too_many = f"it counts more than {MOST_IN_A_ROW:,}. If that is a register's reading, set cumulative = true"
        rows.reject(np.fmax(*values.T) > MOST_IN_A_ROW, too_many)
        self._reject_unfitting(rows, seconds, length)
        return Periods(seconds, length, values, np.isnan(values) & is_about, repeat)

    def _look_for_other_layouts(
        self, rows: Rows, start: Instants, series: np.ndarray, seconds: np.ndarray, values: np.ndarray
    ) -> None:
        """Refuses a file that would load, but as something that it is not."""
        self._has_counts = self._has_counts or not np.isnan(values[rows.ok]).all()
        if self._midnights is not None:
            says_how_long = rows.columns.keys() & {"hour", "interval_end"} or (start.length != NONE).any()
            walls = start.wall[rows.ok]
            is_daily = not says_how_long and not (walls % DAY_SECONDS).any()
            self._midnights = self._midnights | set(np.unique(walls).tolist()) if is_daily else None
            if is_daily and not start.has_time[rows.ok].any() and (rows.layout.wide or len(self._midnights or ()) > 1):
                raise InputError(DAILY)
        if self._is_first_batch:
            self._is_first_batch, self._has_times = False, bool(start.has_time[rows.ok].any())
            rows.reading.last_checks.append(self._check_whole_file)
            symptoms.check_registers_and_parts(rows, series, seconds, values)

    def _check_whole_file(self) -> None:
        if self._midnights and (len(self._midnights) > 1 or not self._has_times):
            raise InputError(DAILY)
        if not self._has_counts:
            raise InputError("it has no count in any row. Check `columns` and `missing` in odpredict.toml.")

    def _lengths(self, rows: Rows, start: Instants) -> np.ndarray:
        """A band says how long it is."""
        is_band = start.length != NONE
        if is_band[rows.ok].all():
            return start.length
        minutes = rows.layout.interval_minutes or (None if rows.columns.keys() & _NOT_BY_THE_HOUR else 60)
        if minutes:
            return np.where(is_band, start.length, 60 * minutes)
        if is_band[rows.ok].any():  # such as a last "after 24:00"
            return np.where(is_band, start.length, start.length[is_band].min())
        if "interval_end" not in rows:
            self._check_whole_file()
            steps = np.diff(np.unique(start.seconds[rows.ok])) // 60
            change = {"interval_minutes": int(np.clip(steps.min(), 1, 1440)) if len(steps) else self._clock.minutes}
            problem = 'no column "interval_end". Name it under `columns`, or give the length of the rows.'
            raise advise(problem, rows.kind, rows.layout, change)
        end = self._times.end(rows, "interval_end", start)
        rows.reject(end.seconds == NONE, f"{rows.titles['interval_end']} is blank")
        length = end.seconds - start.seconds
        if start.repeat.any() or end.repeat.any():  # an end in or just after a repeated hour may be either one
            length = np.where((start.repeat > 0) & (length <= 0), length + start.repeat, length)
            length = np.where((start.repeat > 0) & (length > HOUR), length - start.repeat, length)
        length += length % 60 == 59  # an end that is written as the last second
        rows.reject(length <= 0, "it does not end after its start")
        return length

    def _reject_unfitting(self, rows: Rows, seconds: np.ndarray, length: np.ndarray) -> None:
        clock = self._clock
        site = f"the site's intervals of {clock.minutes} minutes"
        rows.reject(length >= DAY_SECONDS - HOUR, DAILY.rstrip("."))
        for coarse in np.unique(length[rows.ok & (length > clock.seconds)]).tolist():
            advice = ", or raise interval_minutes" if coarse <= LONGEST_INTERVAL else ", of an hour at most"
            rows.reject(length == coarse, f"its {coarse // 60} minutes are coarser than {site}. Use finer rows{advice}")
        into = seconds - clock.epoch(clock.containing(seconds))
        rows.reject((into % 60 > 0) | (length % 60 > 0), "it is misaligned: it does not start and end on whole minutes")
        rows.reject(into + length > clock.seconds, f"it is misaligned: it crosses a boundary of {site}")

    def _second_time_round(self, rows: Rows, start: Instants, series: np.ndarray, values: np.ndarray) -> np.ndarray:
        """In a repeated hour, the second row for the same key is the second of the two hours."""
        seconds = start.seconds.copy()
        for row in np.flatnonzero((start.repeat > 0) & rows.ok).tolist():
            key = int(seconds[row]), 2 * int(series[row]) + bool(np.isnan(values[row, 0]))
            seconds[row] += start.repeat[row] * (self._repeated[key] % 2)
            self._repeated[key] += 1
        return seconds


def _counts(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's two values, and which of them it is about."""
    if "count" in rows:
        is_about = read_directions(rows)[:, None] == [ENTRY, EXIT]
        return np.where(is_about, _column_of_counts(rows, "count")[:, None], np.nan), is_about
    names = ("trips", "") if rows.kind == "od" else ("entries", "exits")
    values = np.column_stack([_column_of_counts(rows, name) for name in names])
    return values, np.broadcast_to([name in rows for name in names], values.shape)


def _column_of_counts(rows: Rows, name: str) -> np.ndarray:
    read = rows.number_reader(name, HIGHEST_READING, whole=True)

    def count(text: str) -> float:
        try:
            if not (value := read(text)) < 0:
                return value
        except BadValue:
            pass
        raise BadValue("is not a number of passengers. If it is a code for an unknown one, list it under `missing`")

    return rows.parse(name, count, np.nan)
