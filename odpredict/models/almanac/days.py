"""What sets a day apart from others. A day is its date's ordinal."""

from collections.abc import Callable
from datetime import date
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from odpredict.domain.calendar import DayType

WEEK = 7
YEAR_END = {(12, day): 1.0 for day in range(24, 32)} | {(12, 23): 0.3, (1, 1): 1.0, (1, 2): 0.6, (1, 3): 0.4}


class Like(NamedTuple):
    """Days with the same `Like` have the same usual counts."""

    type: DayType
    weekday: int | None = None  # of a workday
    starts_week: bool = False
    ends_week: bool = False


class Traits(NamedTuple):
    """A day's place among the holidays. All are zero on an ordinary day."""

    holiday: float = 0
    holiday_before_day_off: float = 0
    eve_of_holiday: float = 0
    eve_of_long_weekend: float = 0
    back_to_work: float = 0
    bridge_day: float = 0
    short_week: float = 0
    long_weekend_start: float = 0
    long_weekend_end: float = 0
    weekend_before_holiday: float = 0
    weekend_after_holiday: float = 0
    between_holidays: float = 0  # a workday with one on either side, a week apart at most: many take it off
    long_holiday: float = 0  # of several days, for which people leave town
    # Where Christmas is kept. These days are unlike other holidays, and must not teach them.
    year_end: float = 0
    year_end_eve: float = 0
    year_end_holiday: float = 0


class Days:
    def __init__(self, type_of: Callable[[date], DayType]) -> None:
        self.type = cache(lambda day: type_of(date.fromordinal(day)))
        self.like, self.traits = cache(self._like), cache(self._traits)

    def is_off(self, day: int) -> bool:
        return self.type(day) != DayType.WORKDAY

    def is_holiday(self, day: int) -> bool:
        return self.type(day) == DayType.HOLIDAY

    def is_special(self, day: int) -> bool:
        return any(self.traits(day))

    def like_without_holiday(self, day: int) -> Like:
        """What the day would be if it were no holiday."""
        same_weekday = range(day, day - 5 * WEEK, -WEEK)
        return self.like(next((other for other in same_weekday if not self.is_holiday(other)), day))

    def _like(self, day: int) -> Like:
        if self.is_off(day):  # a holiday starts from the quieter day of the weekend
            return Like(min(self.type(day), DayType.WEEKEND_END))
        before, after = (self._is_weekend(day + step) for step in (-1, 1))
        return Like(DayType.WORKDAY, date.fromordinal(day).weekday(), starts_week=before, ends_week=after)

    def _is_weekend(self, day: int) -> bool:
        return self.is_off(day) and self.is_off(day - WEEK) and self.is_off(day + WEEK)

    def _traits(self, day: int) -> Traits:
        traits, when = self._among_holidays(day), date.fromordinal(day)
        year_end = YEAR_END.get((when.month, when.day), 0)
        if not year_end or not self.is_holiday(date(when.year - (when.month == 1), 12, 25).toordinal()):
            return traits
        if self.is_holiday(day):
            return traits._replace(year_end_holiday=year_end)
        return traits._replace(year_end=year_end, year_end_eve=when.day in (24, 31))

    def _among_holidays(self, day: int) -> Traits:
        own, run = self.type(day), self._run(day)
        if own == DayType.WORKDAY:
            before, after = (any(map(self.is_holiday, self._run(other))) for other in (run[0] - 1, run[-1] + 1))
            return Traits(
                eve_of_holiday=self.is_holiday(day + 1),
                eve_of_long_weekend=after and day == run[-1] and not self.is_holiday(day + 1),
                back_to_work=before and day == run[0],
                bridge_day=(before or after) and len(run) == 1,
                short_week=(before or after) and len(run) <= 2,
                between_holidays=self._days_to_holiday(day, -1) + self._days_to_holiday(day, 1) <= WEEK,
            )
        holidays = sum(map(self.is_holiday, run))
        if own == DayType.HOLIDAY:
            return Traits(holiday=1, holiday_before_day_off=self.is_off(day + 1), long_holiday=holidays > 1)
        return Traits(
            long_weekend_start=holidays > 0 and own == DayType.WEEKEND_START,
            long_weekend_end=holidays > 0 and own == DayType.WEEKEND_END,
            weekend_before_holiday=self.is_holiday(day + 1),
            weekend_after_holiday=self.is_holiday(day - 1),
            long_holiday=(holidays > 1) / 2,
        )

    def _days_to_holiday(self, day: int, step: int) -> int:
        return next((days for days in range(1, WEEK) if self.is_holiday(day + step * days)), WEEK)

    def _run(self, day: int) -> range:
        """The unbroken workdays, or days off, around a day: at most a week on either side."""
        back, ahead = (
            len(list(takewhile(lambda other: self.is_off(other) == self.is_off(day), others)))
            for others in (range(day - 1, day - WEEK - 1, -1), range(day + 1, day + WEEK + 1))
        )
        return range(day - back, day + ahead + 1)
