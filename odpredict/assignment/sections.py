"""Section loads for a published OD forecast."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from odpredict.assignment.loads import Assignment, hourly_capacities
from odpredict.assignment.routes import Routes
from odpredict.domain.axes import Interval
from odpredict.domain.events import EventKind
from odpredict.domain.network import Network, Section
from odpredict.features import profile
from odpredict.settings.alerts import SectionSettings
from odpredict.snapshot import Snapshot

LONGEST_JOURNEY_MINUTES = 180
PROFILE_CELLS = 500_000  # about how many are worked out for those already travelling

Closures = frozenset[tuple[int, int]]


class SectionLoads(NamedTuple):
    sections: list[Section]
    passengers: np.ndarray  # [H, sections]
    load_factors: np.ndarray  # the same, over the capacity; NaN without one


def section_loads(snapshot: Snapshot, od: np.ndarray, targets: np.ndarray, settings: SectionSettings) -> SectionLoads:
    """From the trips [H, N, N] of consecutive targets. Each interval is routed around the links closed during it."""
    minutes = snapshot.timeline.clock.minutes
    closures = [closed_links(snapshot, interval) for interval in snapshot.timeline.interval[targets].tolist()]
    assignments = {closed: _assignment(snapshot.network, closed, minutes, settings) for closed in closures}
    reach = min(max(assignment.reach for assignment in assignments.values()), LONGEST_JOURNEY_MINUTES // minutes)
    trips = np.concatenate([_already_travelling(snapshot, np.arange(max(targets[0] - reach, 0), targets[0])), od])
    np.fmax(trips, 0, out=trips)  # a pair without a forecast adds nobody
    loads = {closed: assignment.loads(trips)[-len(targets) :] for closed, assignment in assignments.items()}
    sections = assignments[closures[0]].routes.sections
    passengers = np.stack([loads[closed][place] for place, closed in enumerate(closures)])
    capacities = hourly_capacities(snapshot.network, sections) * minutes / 60
    return SectionLoads(sections, passengers, passengers / capacities)


def closed_links(snapshot: Snapshot, interval: Interval) -> Closures:
    """Both directions of every link that is closed for the whole interval."""
    return frozenset(
        ends
        for event in snapshot.events
        if event.kind == EventKind.CLOSED and event.station is not None and event.to_station is not None
        if interval in event.covered
        for ends in ((event.station, event.to_station), (event.to_station, event.station))
    )


@lru_cache(maxsize=3)
def _assignment(network: Network, closed: Closures, minutes: int, settings: SectionSettings) -> Assignment:
    return Assignment(Routes(network, settings.change_minutes, closed), minutes, settings.boarding_minutes)


def _already_travelling(snapshot: Snapshot, earlier: np.ndarray) -> np.ndarray:
    """[T, N, N] the entries as counted, or else as usual, heading where those of that hour usually do.

    On a large network neighbouring intervals share one profile of destinations, which is the costly part.
    """
    stations = len(snapshot.network)
    trips = np.zeros((len(earlier), stations, stations), np.float32)
    usual = np.array([profile.station_profile(snapshot, t)[:, 0] for t in earlier]).reshape(-1, stations)
    counted = snapshot.settled_counts(earlier)[..., 0]
    entries = np.where(np.isnan(counted), usual, counted)
    blocks = min(len(earlier), math.ceil(PROFILE_CELLS / stations**2))
    for block in np.array_split(np.arange(len(earlier)), blocks) if blocks else ():
        typical = block[len(block) // 2]
        scale = np.divide(entries[block], usual[typical], out=np.ones_like(entries[block]), where=usual[typical] > 0)
        trips[block] = profile.od_profile(snapshot, earlier[typical]) * scale[..., None]
    is_open = snapshot.exists(earlier) & ~snapshot.closed(earlier)
    trips[~is_open] = trips.swapaxes(1, 2)[~is_open] = 0
    return trips
