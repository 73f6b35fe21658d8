"""Everything that is stored about some days. Models never get this, only a `Snapshot` of it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from odpredict.network import Network
from odpredict.snapshot.feeds import Cells, Feed
from odpredict.snapshot.timeline import Timeline
from odpredict.snapshot.weather import Weather


class Event(NamedTuple):
    """A closure, a time of unreliable counts or a crowd, over every interval that it touches."""

    start: int
    end: int
    station: int
    kind: str
    to_station: int | None = None
    whole: tuple[int, int] | None = None  # the intervals that it covers completely, where those are fewer


class History:
    def __init__(
        self,
        timeline: Timeline,
        network: Network,
        gates: Feed,
        cards: Feed,
        cells: Cells,
        weather: Weather,
        events: Iterable[Event] = (),
        history_days: int = 56,
    ) -> None:
        self.timeline, self.network, self.weather, self.history_days = timeline, network, weather, history_days
        self.gates, self.cards, self.cells = gates, cards, cells
        self.events = list(events)
        # All [T, N]. Events are planned, so they are known in advance.
        is_open = np.array([[station.is_open(day.date) for station in network.stations] for day in timeline.days], bool)
        self.exists = is_open[timeline.day]
        self.closed = self._covered("closed", completely=True)
        self.unreliable = ~self.exists | self._covered("unreliable")
        self.disturbed = self.unreliable | self._covered("closed")
        excluded = np.array([day.excluded for day in timeline.days])[timeline.day, None]
        self.unusual = self.disturbed | excluded | self._covered("crowd")
        for event in self.events:
            if event.to_station is not None:  # both ends of a link stay open, but their flows change
                start, end = timeline.position((event.start, event.end))
                self.unusual[start:end, [event.station, event.to_station]] = True
        # The times at which a day may have become completely known.
        day_ends = np.append(timeline.last_in_service, np.flatnonzero(np.diff(timeline.day)))
        first_issues = [timeline.clock.first_issue(day.date) for day in timeline.days]
        self.checkpoints = np.unique([0, *gates.known_from[day_ends], *cards.known_from[day_ends], *first_issues])

    def _covered(self, kind: str, *, completely: bool = False) -> np.ndarray:
        covered = np.zeros_like(self.exists)
        for event in self.events:
            if event.kind == kind and event.to_station is None:
                start, end = self.timeline.position((completely and event.whole) or (event.start, event.end))
                covered[start:end, event.station] = True
        return covered
