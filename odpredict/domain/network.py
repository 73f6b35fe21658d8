"""A network's stations and links. A station's key is its place in every array, and never changes."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from odpredict.domain.events import Event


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


@dataclass(frozen=True)
class Network:
    stations: tuple[Station, ...]
    links: tuple[Link, ...] = ()

    def __len__(self) -> int:
        return len(self.stations)

    def stations_of(self, event: Event) -> list[int]:
        """The keys of its station, or else of its line's stations, or else of all."""
        if event.station is not None:
            return [event.station]
        if event.line:
            return sorted(
                {key for link in self.links if link.line == event.line for key in (link.from_key, link.to_key)}
            )
        return list(range(len(self)))

    @cached_property
    def ids(self) -> list[str]:
        return [station.id for station in self.stations]

    @cached_property
    def keys(self) -> dict[str, int]:
        return {station_id: key for key, station_id in enumerate(self.ids)}
