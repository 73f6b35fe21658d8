"""What `closed` events take out of a network."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from odpredict.domain.events import Event, EventKind
from odpredict.domain.lines import stretch
from odpredict.domain.network import Link, Network

Time = TypeVar("Time", bound=float)


@dataclass(frozen=True)
class Closures:
    links: frozenset[Link] = frozenset()
    stops: frozenset[tuple[int, str | None]] = frozenset()  # a station, and the line that runs through; None is all

    def __bool__(self) -> bool:
        return bool(self.links or self.stops)

    @classmethod
    def of(cls, network: Network, events: Iterable[Event]) -> "Closures":
        links, stops = set[Link](), set()
        for event in events:
            if event.station is None:
                links.update(link for link in network.tracks if link.line == event.line)
            elif event.to_station is None:
                stops.add((event.station, event.line))
            else:
                links |= stretch(network, event.station, event.to_station, event.line)
        return cls(frozenset(links), frozenset(stops))

    def calls_at(self, station: int, line: str | None) -> bool:
        return (station, None) not in self.stops and (station, line) not in self.stops

    def stations(self, tracks: Sequence[Link]) -> set[int]:
        """Those that are closed themselves, or are left without any train of the `tracks`."""
        still_open = (link for link in tracks if link not in self.links)
        served = {key for link in still_open for key in link.section if self.calls_at(key, link.line)}
        closed = {key for key, line in self.stops if line is None}
        return closed | ({key for link in tracks for key in link.section} - served)


def closed_periods(
    network: Network, timed: Iterable[tuple[Time, Time, Event]]
) -> Iterator[tuple[Time, Time, Closures]]:
    """From events with their start and end, in any unit: the times in which the same is closed throughout."""
    waiting = sorted((each for each in timed if each[2].kind == EventKind.CLOSED), key=lambda each: -each[0])
    active: list[tuple[Time, Time, Event]] = []
    for start, end in pairwise(sorted({edge for each in waiting for edge in each[:2]})):
        while waiting and waiting[-1][0] <= start:
            active.append(waiting.pop())
        active = [each for each in active if each[1] > start]
        if closures := Closures.of(network, (event for *_, event in active)):
            yield start, end, closures
