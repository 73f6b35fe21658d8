"""What happens at a station, on a link or on the whole network for a time."""

from collections.abc import Hashable
from enum import StrEnum
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals

HOURS_AROUND_CROWD = 3  # in which a listed crowd arrives and leaves


class EventKind(StrEnum):
    CLOSED = "closed"
    UNRELIABLE = "unreliable"
    CROWD = "crowd"
    ADJUST = "adjust"  # a planner's factor on the forecast


class Event(NamedTuple):
    """From `start` up to `end` are all the intervals that it touches."""

    start: Interval
    end: Interval
    station: int | None  # None for the whole network, or for a line
    kind: EventKind
    to_station: int | None = None
    whole: Intervals | None = None  # the intervals that it covers completely, where those are fewer
    exact: tuple[float, float] | None = None  # its start and end in seconds since 1970
    known_from: Interval | None = None  # the first issue that knows of it; None for one that was always planned
    name: str | None = None
    category: str | None = None
    attendance: float | None = None
    factor: float | None = None
    line: str | None = None

    @property
    def covered(self) -> Intervals:
        return Intervals(self.start, self.end) if self.whole is None else self.whole

    @property
    def identity(self) -> Hashable:
        return self.exact[0] if self.exact else self.start, self.station, self.to_station, self.kind, self.line

    def reach(self, interval_minutes: int) -> Intervals:
        """The intervals whose counts it accounts for: a crowd arrives before its start, and leaves after its end."""
        around = HOURS_AROUND_CROWD * 60 // interval_minutes if self.kind == EventKind.CROWD else 0
        return Intervals(self.start - around, self.end + around)

    def is_known_at(self, issue: Interval) -> bool:
        return self.known_from is None or self.known_from <= issue


class Crowd(NamedTuple):
    """A crowd event as models read it. Times are seconds since 1970."""

    start: float
    end: float
    station: int
    category: str | None
    name: str | None
    attendance: float  # NaN if it is not known
