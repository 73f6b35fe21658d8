"""All the history that the almanac reads, by the hour. Times are wall-clock hours: 24 × day + hours since its turn."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from odpredict.domain.events import HOURS_AROUND_CROWD
from odpredict.models.almanac.days import Days

HOURS = 24
ENTRIES, EXITS = 0, 1
FIRST_DAYS = 7  # have no usual day to be compared with


class Crowd(NamedTuple):
    start: float
    end: float
    station: int
    category: str = ""
    name: str = ""
    attendance: float = 0  # if it is not known

    @property
    def day(self) -> int:
        return int(self.start // HOURS)

    @property
    def hours(self) -> float:
        return self.end - self.start

    def busy(self, measure: int) -> tuple[float, float]:
        """From when to when it may swell its station's entries or exits."""
        if measure == ENTRIES:
            return self.start + 0.3 * self.hours, self.end + HOURS_AROUND_CROWD
        return self.start - HOURS_AROUND_CROWD, self.start + 0.5 * self.hours


def merged(crowds: Iterable[Crowd]) -> list[Crowd]:
    """By start. Listings of one category at the same place and time are one crowd, with the attendances they give."""
    groups = groupby(sorted(set(crowds)), lambda crowd: (crowd.start, crowd.end, crowd.station, crowd.category))
    listings = (list(group) for _, group in groups)
    return [same[0]._replace(attendance=sum(crowd.attendance for crowd in same)) for same in listings]


@dataclass(frozen=True, eq=False)
class Logbook:
    dates: np.ndarray  # [D] the days that are over and have counts, ascending
    counts: np.ndarray  # [D, 24, N, 2]
    weather: np.ndarray  # [D, 24, 2] temperature and precipitation
    days: Days
    crowds: Sequence[Crowd]  # by start, those to come included
    kilometres: np.ndarray  # [N, N]
    cached: Callable[[Hashable, Callable[[], Any]], Any]
    by_interval: Callable[[int], np.ndarray | None] = lambda day: None  # [slots, N, 2] for the newest days
    remembered: Mapping[Hashable, Any] = field(default_factory=dict)  # the lessons of older crowds and special days
    stand_in: Callable[[int], np.ndarray | None] = lambda day: None  # [24, N, 2] for hours with too little history

    @property
    def shape(self) -> tuple[int, ...]:
        return self.counts.shape[1:]

    def before(self, day: int, most: int | None = None) -> list[int]:
        """The latest days with counts, oldest first."""
        end = int(np.searchsorted(self.dates, day))
        return self.dates[max(end - most, 0) if most else 0 : end].tolist()

    def has(self, day: int) -> bool:
        return day in self._rows

    def rows(self, days: Sequence[int]) -> list[int]:
        return [self._rows[day] for day in days]

    def on(self, day: int) -> np.ndarray:
        """[24, N, 2]"""
        return self.counts[self._rows[day]] if self.has(day) else np.full(self.shape, np.nan, np.float32)

    def quiet(self, days: Sequence[int]) -> np.ndarray:
        """[days, 24, N, 2] the counts, but NaN where a crowd was about."""
        rows = self.rows(days)
        return np.where(self.crowded[rows], np.float32("nan"), self.counts[rows])

    def around_crowds(self, day: int) -> np.ndarray:
        """[24, N, 1] the hours at a venue in which a listed crowd may pass, however few are expected."""

        def compute() -> np.ndarray:
            around, hours = np.zeros((HOURS, self.shape[1], 1), bool), HOURS * day + np.arange(HOURS)
            for crowd in self.crowds:
                start, end = crowd.start - HOURS_AROUND_CROWD, crowd.end + HOURS_AROUND_CROWD
                if start <= hours[-1] and hours[0] < end:
                    around[(start <= hours) & (hours < end), crowd.station] = True
            return around

        return self.cached(("around crowds", day), compute)

    @cached_property
    def crowded(self) -> np.ndarray:
        """[D, 24, N, 2]"""
        return self.cached("crowded", self._crowded)

    @cached_property
    def totals(self) -> np.ndarray:
        """[D, 24, 2] of all stations."""
        return self.cached("totals", lambda: np.nansum(self.counts, axis=2))

    def _crowded(self) -> np.ndarray:
        crowded = np.zeros((len(self.dates) * HOURS, *self.shape[1:]), bool)
        hours = (HOURS * self.dates[:, None] + np.arange(HOURS)).ravel()
        for crowd in self.crowds:
            for measure in (ENTRIES, EXITS):
                start, end = crowd.busy(measure)
                crowded[slice(*np.searchsorted(hours, [np.floor(start), end])), crowd.station, measure] = True
        return crowded.reshape(self.counts.shape)

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {day: row for row, day in enumerate(self.dates.tolist())}
