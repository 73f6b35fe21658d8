"""What happens at a station or on a link for a time: a closure, unreliable counts or a crowd."""

from enum import StrEnum
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals


class EventKind(StrEnum):
    CLOSED = "closed"
    UNRELIABLE = "unreliable"
    CROWD = "crowd"


class Event(NamedTuple):
    """From `start` up to `end` are all the intervals that it touches."""

    start: Interval
    end: Interval
    station: int
    kind: EventKind
    to_station: int | None = None
    whole: Intervals | None = None  # the intervals that it covers completely, where those are fewer

    @property
    def covered(self) -> Intervals:
        return Intervals(self.start, self.end) if self.whole is None else self.whole
