"""How often the lines run: the rows of service files, and the days of GTFS feeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from odpredict.settings.routing import ClosureSettings, SectionSettings

DAY_MINUTES = 24 * 60
TIMETABLE_HOURS = 48  # a day's trips run on past midnight


class ServiceDays(StrEnum):
    WORKDAY = "workday"
    DAY_OFF = "day_off"


class Headway(NamedTuple):
    """A row of a service file. Times are minutes after midnight, and an end that is not later is on the next day."""

    line: str
    start: int
    end: int
    minutes: float
    days: ServiceDays | None = None
    train_capacity: float | None = None


class FeedDay(NamedTuple):
    """One of the different days that a GTFS feed has."""

    feed: int  # a later feed has a higher number
    dates: frozenset[date]
    weekdays: frozenset[int]  # on which it is the feed's usual day
    lines: frozenset[str]  # all of the feed's, running or not
    departures: Mapping[tuple[int, int, str], Sequence[float]]  # by from_key, to_key and line: trains in each hour


class Timetable(NamedTuple):
    headways: Sequence[Headway] = ()  # a later one wins
    feed_days: Sequence[FeedDay] = ()


@dataclass(frozen=True)
class Routing:
    """All that decides how trips are carried, beside the network and its closures."""

    timetable: Timetable = field(default_factory=Timetable)
    sections: SectionSettings = field(default_factory=SectionSettings)
    closures: ClosureSettings = field(default_factory=ClosureSettings)
