"""The time axis of a history."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np

from odpredict.domain.axes import Interval, Intervals, Position
from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import Clock

NEVER = np.iinfo(np.int32).max
Positions = Position | np.ndarray


class Timeline:
    """Every interval of some service days, closed hours included.

    `t - 1` is the interval before `t`, also across a clock change. Long stretches without data may be left out, but
    never the week before an issue, so measure a day's age by `ordinal` and not by its index.
    """

    def __init__(self, clock: Clock, calendar: Calendar, dates: Iterable[date]) -> None:
        self.clock, self.calendar = clock, calendar
        self.days = [calendar.day(day) for day in sorted(dates)]
        spans = [clock.whole_day(day.date) for day in self.days]
        # By day:
        self.ordinal = np.array([day.date.toordinal() for day in self.days])
        self.day_type = np.array([int(day.type) for day in self.days])
        self.weekday = np.array([day.date.weekday() for day in self.days])
        # By position:
        self.interval = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        self.day = np.repeat(np.arange(len(spans)), [len(span) for span in spans])
        self.slot = np.concatenate([self._slots(span) for span in spans])  # by the wall clock, from the turn of the day
        service = np.array([(span.start, span.stop) for span in (clock.service(day.date) for day in self.days)])
        self.in_service = (service[self.day, 0] <= self.interval) & (self.interval < service[self.day, 1])
        self.last_in_service = self.position(service[:, 1] - 1)  # by day
        # [day, slot] to position. A slot that the clocks skip is -1, which every lookup treats as missing.
        self.grid = np.full((len(spans), clock.slots_per_day), -1)
        self.grid[self.day[::-1], self.slot[::-1]] = np.arange(len(self))[::-1]
        # By slot: whether it is out of service on most of the days.
        self.is_night = np.bincount(self.slot, ~self.in_service, clock.slots_per_day) > len(spans) / 2

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Timeline)
            and self.days == other.days
            and np.array_equal(self.in_service, other.in_service)
        )

    def __len__(self) -> int:
        return len(self.interval)

    def position(self, interval: Interval | Intervals | Sequence[Interval] | np.ndarray) -> np.ndarray:
        """The position of each interval, or of the next one that the timeline has."""
        return np.searchsorted(self.interval, np.asarray(interval))

    def between(self, start: Interval, end: Interval) -> slice:
        return slice(*self.position([start, end]))

    def epoch(self, t: Positions) -> np.ndarray:
        """When each position starts, in seconds since 1970."""
        return self.clock.epoch(self.interval.take(t, mode="clip"))

    def known_from(self, delay_minutes: int | None) -> np.ndarray:
        """For each position, the interval at whose start a feed with this delay has delivered it."""
        if delay_minutes is not None:
            return self.interval + self.clock.known_from(Interval(0), delay_minutes)
        nightly = np.array(
            [self.clock.known_from(Interval(last), None) for last in self.interval[self.last_in_service]]
        )
        known = nightly[self.day]
        for t in np.flatnonzero(known <= self.interval):  # closed hours after the night's delivery
            known[t] = self.clock.known_from(Interval(self.interval[t]), None)
        return known

    def _slots(self, span: Intervals) -> np.ndarray:
        clock = self.clock
        if len(span) == clock.slots_per_day and clock.start(span.start).time() == clock.day_turns:
            return np.arange(len(span))
        wall = np.array([60 * moment.hour + moment.minute for moment in map(clock.start, span)])
        return (wall - 60 * clock.day_turns.hour - clock.day_turns.minute) % (24 * 60) // clock.minutes
