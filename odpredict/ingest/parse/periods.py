"""Rows of counts and od: when each starts, how long it is, and what it counted."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.parse.moments import Instants, TimeReader
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.times import HOUR, NONE

MOST_IN_A_ROW = 10_000_000
_NOT_BY_THE_HOUR = {"interval_start", "time", "interval_end"}


class Periods(NamedTuple):
    """Each lies within one of the site's intervals, and starts and ends on a whole minute."""

    seconds: np.ndarray  # the start
    length: np.ndarray  # in seconds
    values: np.ndarray  # entries and exits, or trips and nothing. NaN where the row has none
    is_unknown: np.ndarray  # for each NaN, whether the row is about that value and says that it is not known


class PeriodReader:
    """Reads the rows of one file."""

    def __init__(self, times: TimeReader, clock: Clock) -> None:
        self._times, self._clock = times, clock
        self._repeated: Counter[tuple[int, int, bool]] = Counter()

    def read(self, rows: Rows, series: np.ndarray) -> Periods:
        """`series` is a number for each row's station or pair, with its device."""
        names = ("trips", "") if rows.reading.schema.kind == "od" else ("entries", "exits")
        values = np.column_stack([rows.numbers_in(name, 0, MOST_IN_A_ROW, whole=True) for name in names])
        start = self._times.start(rows, "interval_start")
        rows.reject(np.isnan(values).all(axis=1), "it has no count")
        rows.reject(start.repeat < 0, "it starts in the hour that the clocks skipped")
        length, seconds = self._lengths(rows, start), self._second_time_round(rows, start, series, values)
        clock = self._clock
        into = seconds - clock.epoch(clock.containing(seconds))
        site = f"the site's intervals of {clock.minutes} minutes"
        for coarse in np.unique(length[rows.ok & (length > clock.seconds)]).tolist():
            rows.reject(
                length == coarse,
                f"its {coarse // 60} minutes are coarser than {site}. Use finer rows, or raise interval_minutes",
            )
        rows.reject((into % 60 > 0) | (length % 60 > 0), "it is misaligned: it does not start and end on whole minutes")
        rows.reject(into + length > clock.seconds, f"it is misaligned: it crosses a boundary of {site}")
        return Periods(seconds, length, values, np.isnan(values) & [name in rows for name in names])

    def _lengths(self, rows: Rows, start: Instants) -> np.ndarray:
        minutes = rows.layout.interval_minutes or (None if rows.columns.keys() & _NOT_BY_THE_HOUR else 60)
        if minutes:
            return np.full(len(rows.ok), 60 * minutes)
        if "interval_end" not in rows:
            raise InputError(
                'no column "interval_end". Name it under `columns`, or give the length of the rows in odpredict.toml: '
                f"[files.{self.kind}] interval_minutes = {self._clock.minutes}"
            )
        end = self._times.end(rows, "interval_end", start)
        rows.reject(end.seconds == NONE, f"{rows.titles['interval_end']} is blank")
        length = end.seconds - start.seconds
        if start.repeat.any() or end.repeat.any():  # an end in or just after a repeated hour may be either one
            length = np.where((start.repeat > 0) & (length <= 0), length + start.repeat, length)
            length = np.where((start.repeat > 0) & (length > HOUR), length - start.repeat, length)
        length += length % 60 == 59  # an end that is written as the last second
        rows.reject(length <= 0, "it does not end after its start")
        return length

    def _second_time_round(self, rows: Rows, start: Instants, series: np.ndarray, values: np.ndarray) -> np.ndarray:
        """In a repeated hour, the second row for the same key is the second of the two hours."""
        seconds = start.seconds.copy()
        for row in np.flatnonzero((start.repeat > 0) & rows.ok).tolist():
            key = int(seconds[row]), int(series[row]), bool(np.isnan(values[row, 0]))
            seconds[row] += start.repeat[row] * (self._repeated[key] % 2)
            self._repeated[key] += 1
        return seconds
