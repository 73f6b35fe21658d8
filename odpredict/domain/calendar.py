"""What kind of day a date is: the country's weekends and holidays, overridden by the site's calendar file."""

from calendar import SUNDAY, WEDNESDAY
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import IntEnum, StrEnum
from itertools import takewhile
from typing import Any, NamedTuple

from holidays import HolidayBase, country_holidays

from odpredict.domain.clock import DAY, days
from odpredict.settings.network import NetworkSettings

# The holidays package files these countries' usual days off, such as Carnival or 2 January, in a category of their own.
ALSO_DAYS_OFF = {"BR": "optional", "DK": "optional", "HK": "optional", "ID": "government", "JP": "bank", "KR": "bank"}
WORKED_ANYWAY = {"BR": (10, 28)}  # the month and day of one in that category which only civil servants get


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


class PublicDay(NamedTuple):
    date: date
    kind: DayKind
    name: str | None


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
        self._public = _public_holidays(network)
        self._worked = None if network.holidays else WORKED_ANYWAY.get(getattr(self._public, "country", ""))
        self._overrides = overrides
        self._types: dict[date, DayType] = {}  # the holidays package is slow to ask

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
        if day not in self._types:
            self._types[day] = self._type_of(day)
        return self._types[day]

    def _type_of(self, day: date) -> DayType:
        kind = self._overrides.get(day)
        if kind not in (DayKind.HOLIDAY, DayKind.WORKDAY):
            kind = self._public_kind(day)
        if kind == DayKind.HOLIDAY:
            return DayType.HOLIDAY
        if kind == DayKind.WORKDAY or not self._public.is_weekend(day):
            return DayType.WORKDAY
        return DayType.WEEKEND_START if self._public.is_weekend(day + DAY) else DayType.WEEKEND_END

    def timetable_weekday(self, day: date) -> int:
        """Whose trains run: on a holiday those of the weekend's last day, and on a worked weekend a Wednesday's."""
        if self.type(day) == DayType.HOLIDAY:
            weekend = (each for each in days(day, day + 7 * DAY) if self._public.is_weekend(each))
            return next((each.weekday() for each in weekend if not self._public.is_weekend(each + DAY)), SUNDAY)
        return WEDNESDAY if self.type(day) == DayType.WORKDAY and self._public.is_weekend(day) else day.weekday()

    def public_days(self, years: Iterable[int]) -> list[PublicDay]:
        """The country's holidays, and the weekend days that are worked in exchange for some."""
        dates = (day for year in years for day in days(date(year, 1, 1), date(year + 1, 1, 1)))
        return [PublicDay(day, kind, self._public.get(day)) for day in dates if (kind := self._public_kind(day))]

    def _public_kind(self, day: date) -> DayKind | None:
        if day in self._public and (day.month, day.day) != self._worked:
            return DayKind.HOLIDAY
        return DayKind.WORKDAY if self._public.is_weekend(day) and self._public.is_working_day(day) else None

    def _days_off_after(self, day: date) -> list[DayType]:
        types = (self.type(day + ahead * DAY) for ahead in range(1, 8))
        return list(takewhile(lambda kind: kind != DayType.WORKDAY, types))


def _public_holidays(network: NetworkSettings) -> HolidayBase:
    if not network.country:
        return HolidayBase()
    plain = country_holidays(network.country, subdiv=network.region)
    wanted = plain.default_category, "de_facto", ALSO_DAYS_OFF.get(plain.country)
    usual = tuple(category for category in plain.supported_categories if category in wanted)
    # The package takes several categories, though its annotation names one.
    categories: Any = network.holidays or usual
    return country_holidays(network.country, subdiv=network.region, categories=categories)
