"""What kind of day a date is: the country's weekends and holidays, overridden by the site's calendar file."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import IntEnum, StrEnum
from itertools import takewhile

from holidays import HolidayBase, country_holidays

from odpredict.domain.clock import DAY
from odpredict.settings.network import NetworkSettings


class DayType(IntEnum):
    """In order of likeness: a type that was never seen borrows from its nearest neighbour."""

    WORKDAY = 0
    WEEKEND_START = 1  # Saturday, in most countries
    WEEKEND_END = 2
    HOLIDAY = 3


class DayKind(StrEnum):
    """What a calendar file says of a date."""

    HOLIDAY = "holiday"
    WORKDAY = "workday"
    EXCLUDE = "exclude"  # left out of profiles and training


@dataclass(frozen=True)
class Day:
    date: date
    type: DayType
    before_holiday: bool
    after_holiday: bool
    before_day_off: bool
    before_break: bool  # the last workday before days off that include a holiday
    excluded: bool


class Calendar:
    def __init__(self, network: NetworkSettings, overrides: Mapping[date, str]) -> None:
        self._public = country_holidays(network.country, subdiv=network.region) if network.country else HolidayBase()
        self._overrides = overrides

    def day(self, day: date) -> Day:
        return Day(
            day,
            self.type(day),
            before_holiday=self.type(day + DAY) == DayType.HOLIDAY,
            after_holiday=self.type(day - DAY) == DayType.HOLIDAY,
            before_day_off=self.type(day + DAY) != DayType.WORKDAY,
            before_break=self.type(day) == DayType.WORKDAY and DayType.HOLIDAY in self._days_off_after(day),
            excluded=self._overrides.get(day) == DayKind.EXCLUDE,
        )

    def type(self, day: date) -> DayType:
        override = self._overrides.get(day)
        if override == DayKind.HOLIDAY or (override != DayKind.WORKDAY and day in self._public):
            return DayType.HOLIDAY
        if override == DayKind.WORKDAY or self._public.is_working_day(day):
            return DayType.WORKDAY
        return DayType.WEEKEND_START if self._public.is_weekend(day + DAY) else DayType.WEEKEND_END

    def _days_off_after(self, day: date) -> list[DayType]:
        types = (self.type(day + ahead * DAY) for ahead in range(1, 8))
        return list(takewhile(lambda kind: kind != DayType.WORKDAY, types))
