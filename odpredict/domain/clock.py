"""A site's intervals and service days."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING, overload
from zoneinfo import ZoneInfo

from odpredict.domain.axes import Interval, Intervals
from odpredict.errors import InputError
from odpredict.settings import Settings

if TYPE_CHECKING:
    import numpy as np

DAY = timedelta(days=1)
QUIET_HOUR, NOON = time(3), time(12)
EARLY = timedelta(seconds=5)  # a scheduled run may start just before its time


class Clock:
    def __init__(self, settings: Settings, service_ends: Mapping[date, time] | None = None) -> None:
        """`service_ends` has the days whose service ends at another time than the settings say."""
        self._service_ends = service_ends or {}
        network = settings.network
        self.zone = ZoneInfo(network.timezone)
        self.minutes = network.interval_minutes
        self.seconds = 60 * self.minutes
        self.horizons = settings.forecast.horizons
        self.slots_per_day = 24 * 60 // self.minutes
        self._opens, self._closes = network.service_start, network.service_end
        self._cards_ready = settings.feeds.cards_ready
        self.round_the_clock = self._opens == self._closes
        # Boundaries are round in local time, also where the zone is off the hour: number = (epoch + phase) // seconds.
        self._phase = int((self.zone.utcoffset(datetime(2020, 1, 1)) or timedelta()).total_seconds()) % self.seconds
        # Closed hours belong to a day too: the late ones to the day that ended, the early ones to the next.
        closed_at_quiet_hour = _minutes(self._closes, QUIET_HOUR) <= _minutes(self._closes, self._opens)
        self.day_turns = QUIET_HOUR if closed_at_quiet_hour and self._opens > QUIET_HOUR else self._opens
        self._at = cache(lambda day, wall: self.next_boundary(datetime.combine(day, wall)))

    def now(self) -> datetime:
        return datetime.now(self.zone)

    def local(self, moment: datetime) -> datetime:
        """A time without an offset is the site's. In a repeated hour it is the first of the two."""
        return (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).astimezone(UTC).astimezone(self.zone)

    def interval(self, moment: datetime) -> Interval:
        """The interval that contains `moment`."""
        return Interval(self.containing(self.local(moment).timestamp()))

    def next_boundary(self, moment: datetime) -> Interval:
        """The first interval that starts at or after `moment`."""
        interval = self.interval(moment)
        return interval + (self.epoch(interval) < self.local(moment).timestamp())

    def start(self, interval: Interval) -> datetime:
        return datetime.fromtimestamp(self.epoch(Interval(interval)), self.zone)

    @overload
    def containing(self, epoch: float) -> Interval: ...
    @overload
    def containing(self, epoch: "np.ndarray") -> "np.ndarray": ...
    def containing(self, epoch: "float | np.ndarray") -> "float | np.ndarray":
        """The intervals that contain these seconds since 1970."""
        return (epoch + self._phase) // self.seconds

    @overload
    def epoch(self, interval: Interval) -> int: ...
    @overload
    def epoch(self, interval: "np.ndarray") -> "np.ndarray": ...
    def epoch(self, interval: "Interval | np.ndarray") -> "int | np.ndarray":
        """When these intervals start, in seconds since 1970."""
        return interval * self.seconds - self._phase

    def label(self, interval: Interval) -> str:
        return f"{self.start(interval):%Y-%m-%d %H:%M}"

    def day(self, interval: Interval) -> date:
        """The service day to which an interval belongs, in service or not."""
        day = self.start(interval).date()
        return day if interval >= self.whole_day(day).start else day - DAY

    def next_day(self, interval: Interval) -> date:
        """The service day that is under way, or else the next to begin."""
        day = self.day(interval)
        return day if interval < self.service(day).stop else day + DAY

    def lead_days(self, issue: Interval, interval: Interval) -> int:
        """0 on the first day of the outlook that is made at `issue`."""
        return (self.day(interval) - self.next_day(issue)).days

    def whole_day(self, day: date) -> Intervals:
        """Every interval of a service day, its closed hours included."""
        return Intervals(self._at(day, self.day_turns), self._at(day + DAY, self.day_turns))

    def service(self, day: date) -> Intervals:
        """The intervals of a day that are forecast. A service that runs past the turn of the day opens the next."""
        whole = self.whole_day(day)
        runs_on = day - DAY in self._service_ends and self._closing(day - DAY) > whole.start
        return Intervals(whole.start if runs_on else self._at(day, self._opens), min(self._closing(day), whole.stop))

    def _closing(self, day: date) -> Interval:
        closes = self._service_ends.get(day, self._closes)
        # A service that "ends" in the morning, even after the usual opening, has run all night.
        is_next_day = closes <= self._opens or (day in self._service_ends and closes < NOON)
        return self._at(day + DAY if is_next_day else day, closes)

    def in_service(self, interval: Interval) -> bool:
        return interval in self.service(self.day(interval))

    def first_issue(self, day: date) -> Interval:
        """Early enough for the day's first interval to get every horizon."""
        return self.service(day).start - (self.horizons - 1)

    def issue_day(self, issue: Interval) -> date:
        """The last service day whose first issue has come."""
        day = self.day(issue + self.horizons - 1)
        return day if issue >= self.first_issue(day) else day - DAY

    def is_issue(self, interval: Interval) -> bool:
        return any(self.in_service(interval + ahead) for ahead in range(self.horizons))

    def issues(self, start: Interval, end: Interval) -> list[Interval]:
        return [interval for interval in Intervals(start, end) if self.is_issue(interval)]

    def known_from(self, interval: Interval, delay_minutes: int | None) -> Interval:
        """The first issue that sees `interval` of a feed with this delay. Without one, the feed is nightly."""
        if delay_minutes is not None:
            return interval + 1 - (-delay_minutes // self.minutes)
        day = self.day(interval)
        ended = max(self.service(day).stop, interval + 1)
        while self.interval(ready := datetime.combine(day, self._cards_ready)) < ended:
            day += DAY
        return self.next_boundary(ready)

    def issue_at(self, given: str | date | datetime | None) -> Interval:
        """The issue that was current at a time that has come, by default now."""
        issue = self.interval(self.now() if given is None else self.parse(given))
        if issue > self.interval(self.now().astimezone(UTC) + EARLY):
            raise InputError(
                f"{self.label(issue)} is in the future. Give a time up to now, {self.now():%Y-%m-%d %H:%M}."
            )
        return issue

    def is_current(self, issue: Interval) -> bool:
        now = self.now().astimezone(UTC)
        return self.interval(now) <= issue <= self.interval(now + EARLY)

    def span(self, start: str | date | datetime, end: str | date | datetime) -> Intervals:
        """The boundaries from `start` up to, but not including, `end`."""
        first, last = self.parse(start), self.parse(end)
        if first.timestamp() >= last.timestamp():
            raise InputError(
                f"The range is empty or reversed: it starts {first:%Y-%m-%d %H:%M} and ends {last:%Y-%m-%d %H:%M}. "
                "Give an end after the start; the end is excluded."
            )
        return Intervals(self.next_boundary(first), self.next_boundary(last))

    def parse(self, given: str | date | datetime) -> datetime:
        """A time as a user gives it. A bare date is that service day's first issue."""
        moment = _parse_iso(given.strip()) if isinstance(given, str) else given
        if not 1971 <= moment.year <= 2200:
            raise InputError(f"{given} is not between 1971 and 2200. Check the year.")
        return self.local(moment) if isinstance(moment, datetime) else self.start(self.first_issue(moment))


def days(first: date, end: date) -> Iterator[date]:
    """The days from `first` up to, but not including, `end`."""
    return (first + offset * DAY for offset in range((end - first).days))


def _minutes(since: time, until: time) -> int:
    return (60 * (until.hour - since.hour) + until.minute - since.minute) % (24 * 60)


def _parse_iso(text: str) -> date | datetime:
    # Python would take the 30 of 11.30 for a fraction of a second.
    typed = re.sub(r"(?<=\d[T ])(\d?\d)[.,:h](\d\d)(?!\d)", lambda found: f"{found[1]:0>2}:{found[2]}", text)
    try:
        if re.search(r"[T ]\d\d:?(\d\d)?[.,]", typed):
            raise ValueError(text)
        return date.fromisoformat(typed) if len(typed) <= len("2024-03-04") else datetime.fromisoformat(typed)
    except ValueError:
        raise InputError(f'"{text}" is not a time. Write it like 2024-03-04 or 2024-03-04T07:30.') from None
