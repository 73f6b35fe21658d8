"""A forecast of journeys as passengers on each line, on buses, or without a route."""

import math
from typing import NamedTuple

import numpy as np

from odpredict.assignment.assignment import Assignment, assignments
from odpredict.assignment.bands import with_bands
from odpredict.assignment.buses import BusRow
from odpredict.assignment.delay import LONGEST_JOURNEY_MINUTES
from odpredict.assignment.service import service_at
from odpredict.assignment.supply import Supply
from odpredict.domain.axes import Position
from odpredict.domain.estimate import Estimate
from odpredict.domain.network import Network, Section
from odpredict.features import profile
from odpredict.snapshot import Snapshot

PROFILE_CELLS = 500_000  # about how many are worked out for those already travelling


class LineLoads(NamedTuple):
    """For one interval. Arrays have a value for each of the network's `tracks`, and NaN is not known."""

    passengers: Estimate
    trains: np.ndarray
    train_capacity: np.ndarray
    capacity: np.ndarray  # of all the interval's trains
    changes: np.ndarray  # [N] passengers who change at each station, between trains or to and from a bus
    buses: list[BusRow]
    trips: float  # of those who enter in the interval
    no_route: float  # the part of them that nothing can carry
    no_route_pair: Section  # the origin and destination with the most of those

    @property
    def load_factors(self) -> np.ndarray:
        return load_factors(self.passengers.mean, self.capacity)


class SectionLoads(NamedTuple):
    sections: np.ndarray  # [sections, 2] their stations' keys
    passengers: np.ndarray  # [H, sections]
    load_factors: np.ndarray


class Carrier:
    """Assigns a forecast that comes in pieces. Those who entered during one piece ride on in the next."""

    def __init__(self) -> None:
        self._end = -1  # the position after the last piece
        self._newest: np.ndarray = np.zeros(0)  # the trips of its last intervals

    def carry(
        self, snapshot: Snapshot, targets: np.ndarray, journeys: np.ndarray, stations: Estimate, correlation: float
    ) -> list[LineLoads]:
        """From the `journeys` [H, N, N] of consecutive targets.

        All who are under way in an interval are routed by that interval's trains and closures, so a link never carries
        anybody while it is closed.
        """
        minutes, runs = snapshot.timeline.clock.minutes, list(assignments(snapshot, targets))
        reach = max(_reach(assignment, minutes) for _, assignment in runs)
        trips = np.concatenate([self._earlier(snapshot, targets[0], reach, runs[0][1]), journeys], dtype=np.float32)
        np.fmax(trips, 0, out=trips)  # a pair without a forecast adds nobody
        offset, found = len(trips) - len(targets), []
        for run, assignment in runs:
            own, lacks_route = trips[offset:][run], ~assignment.has_route
            totals, lost = own.sum(axis=(1, 2), dtype=float), own[:, lacks_route]
            own[:, lacks_route] = 0
            window, buses = trips[max(offset + run.start - reach, 0) : offset + run.stop], [list[BusRow]()] * len(own)
            bus_changes = np.zeros(own.shape[:2])
            if diversion := assignment.diversion:
                window, by_bus = diversion.split(window, minutes)
                buses = diversion.buses.rows(by_bus := by_bus[-len(own) :], minutes)
                bus_changes = (by_bus.sum(axis=1) + by_bus.sum(axis=2)) * ~assignment.supply.shut
            loads = assignment.loader.loads(window, minutes)
            loads = loads._replace(passengers=loads.passengers[-len(own) :], changes=loads.changes[-len(own) :])
            passengers, pairs = with_bands(loads, stations.at(run), correlation), np.argwhere(lacks_route)
            for place, t in enumerate(targets[run]):
                worst = Section(*pairs[lost[place].argmax()].tolist()) if len(pairs) else Section(0, 0)
                found.append(
                    LineLoads(
                        passengers.at(place),
                        *_trains(snapshot, t, assignment.supply),
                        changes=loads.changes[place] + bus_changes[place],
                        buses=buses[place],
                        trips=float(totals[place]),
                        no_route=float(lost[place].sum()),
                        no_route_pair=worst,
                    )
                )
        self._end, self._newest = targets[-1] + 1, trips[-math.ceil(LONGEST_JOURNEY_MINUTES / minutes) :]
        return found

    def _earlier(self, snapshot: Snapshot, first: int, reach: int, assignment: Assignment) -> np.ndarray:
        known = self._newest[-reach:] if self._end == first else np.zeros((0, *assignment.has_route.shape), np.float32)
        earlier = np.arange(max(first - reach, 0), first - len(known))
        trips = _already_travelling(snapshot, earlier)
        for t, od in zip(earlier, trips, strict=True):
            supply = Supply.at(snapshot, Position(t))
            od *= supply.served
            if assignment.diversion and supply.closures == assignment.supply.closures:
                od[:] = assignment.diversion.without_those_who_give_up(od)
        return np.concatenate([trips, known]) if len(known) else trips


def section_loads(network: Network, loads: list[LineLoads]) -> SectionLoads:
    """The sums over the lines. A capacity is known if that of each line with trains is."""
    sections, section = np.unique([link.section for link in network.tracks], axis=0, return_inverse=True)
    passengers = np.array([np.bincount(section.ravel(), own.passengers.mean) for own in loads])
    capacities = np.array([np.bincount(section.ravel(), own.capacity) for own in loads])
    return SectionLoads(sections, passengers, load_factors(passengers, capacities))


def load_factors(passengers: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    return passengers / np.where(capacities > 0, capacities, np.nan)


def _reach(assignment: Assignment, interval_minutes: int) -> int:
    """For how many intervals after their own passengers can still be travelling."""
    minutes = LONGEST_JOURNEY_MINUTES if assignment.diversion else assignment.loader.reach_minutes
    return max(math.ceil(min(minutes, LONGEST_JOURNEY_MINUTES) / interval_minutes), 1)


def _trains(snapshot: Snapshot, t: Position, supply: Supply) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The interval's trains, what each holds, and what they hold together or else the link's capacity."""
    service, hours = service_at(snapshot, t), snapshot.timeline.clock.minutes / 60
    trains = np.where(supply.is_open, service.trains * hours, 0)
    of_links = np.array([link.capacity for link in snapshot.network.tracks], float) * hours
    capacity = np.where(np.isnan(trains * service.train_capacity), of_links, trains * service.train_capacity)
    return trains, service.train_capacity, np.where(trains == 0, 0, capacity)


def _already_travelling(snapshot: Snapshot, earlier: np.ndarray) -> np.ndarray:
    """[T, N, N] the entries as counted, or else as usual, heading where those of that hour usually do.

    On a large network neighbouring intervals share one profile of destinations, which is the costly part.
    """
    stations = len(snapshot.network)
    trips = np.zeros((len(earlier), stations, stations), np.float32)
    usual = np.array([profile.station_profile(snapshot, t)[:, 0] for t in earlier]).reshape(-1, stations)
    counted = snapshot.settled_counts(earlier)[..., 0]
    # During a closure the gates count diverted passengers, who are diverted here once more.
    is_diverted = np.array([bool(snapshot.closures(t)) for t in earlier], bool)
    entries = np.where(np.isnan(counted) | is_diverted[:, None], usual, counted)
    blocks = min(len(earlier), math.ceil(PROFILE_CELLS / stations**2))
    for block in np.array_split(np.arange(len(earlier)), blocks) if blocks else ():
        typical = block[len(block) // 2]
        scale = np.divide(entries[block], usual[typical], out=np.ones_like(entries[block]), where=usual[typical] > 0)
        trips[block] = profile.od_profile(snapshot, earlier[typical]) * scale[..., None]
    return trips
