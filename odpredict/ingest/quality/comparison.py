"""A day's counts beside the usual ones, and arithmetic on runs of intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.domain.verdicts import Reason, Verdict
from odpredict.snapshot import Timeline

DIGITS = 3  # of a factor, so that it compares equal after being stored


class DayCounts(NamedTuple):
    """One feed's day, as it is recorded."""

    timeline: Timeline  # of that day alone
    counts: np.ndarray  # [T, N, 2]; NaN where missing, closed or unreliable
    in_gap: np.ndarray  # [T, N]
    has_event: np.ndarray  # [T, N] a listed event explains whatever happens there


@dataclass(frozen=True)
class Comparison:
    day: DayCounts
    usual: np.ndarray  # [T, N, 2] the median of like days; NaN where none has a count
    like_days: int  # 0 if the usual is that of another type of day, or if there is none
    has_odd_counts: np.ndarray | bool = False  # [N, 2] on those days: some sources round their counts

    @property
    def is_alike(self) -> bool:
        return self.like_days > 0

    @property
    def counts(self) -> np.ndarray:
        return self.day.counts

    @property
    def minutes(self) -> int:
        return self.day.timeline.clock.minutes

    @cached_property
    def peak(self) -> np.ndarray:
        """[N, 1] the usual count of each station's busiest interval."""
        return np.fmax.reduce(np.fmax.reduce(self.usual), axis=1, keepdims=True)

    def verdict(
        self,
        reason: Reason,
        station: int | None,
        span: range,
        noticed: int,
        factor: float = 1,
        measure: int | None = None,
    ) -> Verdict:
        """Times are positions in the day."""
        first = Interval(int(self.day.timeline.interval[0]))
        times = first + span.start, first + span.stop, first + int(noticed)
        return Verdict(reason, station, *times, round(float(factor), DIGITS), measure)


def runs(marks: np.ndarray) -> Iterator[range]:
    """The stretches of `marks` [T] that are true."""
    return (
        range(*ends) for ends in np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
    )


def run_sums(values: np.ndarray | float, goes_on: np.ndarray) -> np.ndarray:
    """Running sums over the first axis, which fall back to zero wherever `goes_on` is false. No value is negative."""
    sums = np.cumsum(np.where(goes_on, values, 0), axis=0, dtype=np.float64)
    return sums - np.maximum.accumulate(np.where(goes_on, 0, sums), axis=0)


def earlier(values: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """The value of the interval before."""
    return np.concatenate([np.full_like(values[:1], fill), values[:-1]])


def later(values: np.ndarray, fill: float = np.nan) -> np.ndarray:
    return earlier(values[::-1], fill)[::-1]


def both_measures(values: np.ndarray) -> np.ndarray:
    """[T, N, 1] entries plus exits, and quicker than a sum over so short an axis."""
    return np.add(values[..., :1], values[..., 1:], dtype=np.float32)


def is_even(counts: np.ndarray) -> np.ndarray:
    return np.floor(counts / 2) * 2 == counts  # many times quicker than the remainder of floats


def utc_shift(clock: Clock, at: Interval) -> int:
    """By how many intervals a record of that time moves if it is stamped in UTC."""
    return -(clock.start(at).utcoffset() or timedelta()) // timedelta(seconds=clock.seconds)
