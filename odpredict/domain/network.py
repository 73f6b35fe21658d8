"""A network's stations and links. A station's key is its place in every array, and never changes."""

import math
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

from odpredict.domain.events import Event

KM_PER_DEGREE = 111.2
TRAIN_KMH, WALKING_KMH = 35, 4.5  # for a link without minutes; a train's stops are included
USUAL_MINUTES = 2.5  # for one without coordinates too


@dataclass(frozen=True)
class Station:
    id: str
    name: str
    lat: float | None = None
    lon: float | None = None
    aliases: tuple[str, ...] = ()
    opened_on: date | None = None
    closed_on: date | None = None  # the last day of service
    like_station: str | None = None
    listed: bool = True  # false once the file that named it is withdrawn, or it is merged into another
    daily_entries: float | None = None  # a planner's estimate, for a station that is yet to open
    merged_into: int | None = None

    def is_open(self, day: date) -> bool:
        return self.listed and (self.opened_on or day) <= day <= (self.closed_on or day)

    def km_to(self, other: "Station") -> float | None:
        """In a straight line. None without coordinates."""
        if self.lat is None or self.lon is None or other.lat is None or other.lon is None:
            return None
        east = (self.lon - other.lon) * math.cos(math.radians(self.lat))
        return KM_PER_DEGREE * math.hypot(self.lat - other.lat, east)


class Section(NamedTuple):
    """One direction between two neighbouring stations, by their keys, whichever lines run there."""

    from_key: int
    to_key: int


@dataclass(frozen=True)
class Link:
    """One direction of one line between two stations, by their keys."""

    from_key: int
    to_key: int
    line: str | None = None
    minutes: float | None = None
    capacity: float | None = None  # passengers an hour
    walk: bool = False
    towards: int | None = None  # its trains' usual last stop, where a timetable tells

    @cached_property
    def section(self) -> Section:
        return Section(self.from_key, self.to_key)

    def reversed(self) -> "Link":
        return replace(self, from_key=self.to_key, to_key=self.from_key)


@dataclass(frozen=True)
class Network:
    stations: tuple[Station, ...]
    links: tuple[Link, ...] = ()

    def __len__(self) -> int:
        return len(self.stations)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """A network is the key of what is worked out from it, for each interval."""
        return hash((self.stations, self.links))

    def stations_of(self, event: Event) -> list[int]:
        """The keys of its station, or else of its line's stations, or else of all."""
        if event.station is not None:
            return [event.station]
        if event.line:
            return sorted({key for link in self.tracks if link.line == event.line for key in link.section})
        return list(range(len(self)))

    def running_minutes(self, link: Link) -> float:
        """As given, else from the distance, else a usual time."""
        if link.minutes is not None:
            return link.minutes
        km = self.stations[link.from_key].km_to(self.stations[link.to_key])
        return USUAL_MINUTES if km is None else max(60 * km / (WALKING_KMH if link.walk else TRAIN_KMH), 1)

    @cached_property
    def tracks(self) -> tuple[Link, ...]:
        """The links that trains run on."""
        return tuple(link for link in self.links if not link.walk)

    @cached_property
    def lines(self) -> list[str]:
        return sorted({link.line for link in self.tracks if link.line})

    @cached_property
    def ids(self) -> list[str]:
        return [station.id for station in self.stations]

    @cached_property
    def keys(self) -> dict[str, int]:
        return {station_id: key for key, station_id in enumerate(self.ids)}
