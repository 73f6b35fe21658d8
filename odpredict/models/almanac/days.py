"""What sets a day apart from others. A day is its date's ordinal."""

from collections.abc import Callable
from datetime import date
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from odpredict.domain.calendar import DayType

WEEK = 7
AROUND = 3  # days on either side in which holidays add up to a holiday week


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
    workday_in_holiday_week: float = 0
    day_off_in_holiday_week: float = 0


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
        own, run = self.type(day), self._run(day)
        further_holidays = sum(map(self.is_holiday, range(day - AROUND, day + AROUND + 1))) - 1
        holiday_week = min(max(further_holidays, 0) / 2, 1.5)
        if own == DayType.WORKDAY:
            before, after = (any(map(self.is_holiday, self._run(other))) for other in (run[0] - 1, run[-1] + 1))
            return Traits(
                eve_of_holiday=self.is_holiday(day + 1),
                eve_of_long_weekend=after and day == run[-1] and not self.is_holiday(day + 1),
                back_to_work=before and day == run[0],
                bridge_day=(before or after) and len(run) == 1,
                short_week=(before or after) and len(run) <= 2,
                workday_in_holiday_week=holiday_week,
            )
        if own == DayType.HOLIDAY:
            return Traits(holiday=1, holiday_before_day_off=self.is_off(day + 1), day_off_in_holiday_week=holiday_week)
        long_weekend = any(map(self.is_holiday, run))
        return Traits(
            long_weekend_start=long_weekend and own == DayType.WEEKEND_START,
            long_weekend_end=long_weekend and own == DayType.WEEKEND_END,
            weekend_before_holiday=self.is_holiday(day + 1),
            weekend_after_holiday=self.is_holiday(day - 1),
            day_off_in_holiday_week=holiday_week,
        )

    def _run(self, day: int) -> range:
        """The unbroken workdays, or days off, around a day: at most a week on either side."""
        back, ahead = (
            len(list(takewhile(lambda other: self.is_off(other) == self.is_off(day), others)))
            for others in (range(day - 1, day - WEEK - 1, -1), range(day + 1, day + WEEK + 1))
        )
        return range(day - back, day + ahead + 1)
