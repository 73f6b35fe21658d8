"""The OD matrix that goes with the stations' forecast: the profile's rows rescaled, and the crowds' own trips."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Position
from odpredict.features.arrays import filled
from odpredict.features.profile import od_profile, station_profile
from odpredict.models.almanac.logbook import ENTRIES, EXITS
from odpredict.snapshot import Snapshot

MOST_CROWDS = 8  # whose trips are looked at
PEAK_HOURS = {ENTRIES: (-0.5, 1.5), EXITS: (-2.5, 0)}  # when a crowd enters the network, from the end and the start
ENDS = {ENTRIES: ("origin", "destination"), EXITS: ("destination", "origin")}  # of a trip: the venue's, and the other
NETWORK_TRIPS, USUAL_TRIPS = 50, 300  # what the network's pattern and the station's usual one are worth
RIDE_MINUTES, RIDE_TRIPS = 25, 10  # before any has been seen; what the mean ride is worth for each station
LEAST_CROWD = 0.05  # passengers


class Homes(NamedTuple):
    """Where a venue's earlier crowds came from, or went."""

    shares: np.ndarray  # [N]
    ride: np.ndarray  # [N] in intervals

    def passing(self, at_venue: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """[..., N] each station's part of the counts `at_venue` [slots of the day], at its own fractional `slots`."""
        return self.shares * np.interp(slots, np.arange(len(at_venue)), at_venue)


def trips(snapshot: Snapshot, t: Position, entries: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """[N, N] from the `entries` [N] without crowds, and the venues' `crowd` [slots, N, 2] of the whole day."""
    usual, usual_entries = od_profile(snapshot, t), station_profile(snapshot, t)[:, ENTRIES]
    od, slot = usual * filled((entries + 1) / (usual_entries + 1), 1)[:, None], int(snapshot.timeline.slot[t])
    paired = min((np.nansum(usual) + 100) / (np.nansum(usual_entries) + 100), 1)  # of the passengers, make a trip
    for station, measure, homes in _venues(snapshot, crowd):
        if measure == ENTRIES:
            od[station] += paired * homes.shares * crowd[slot, station, ENTRIES]
        else:
            od[:, station] += paired * homes.passing(crowd[:, station, EXITS], slot + homes.ride)
    return od


def at_home(snapshot: Snapshot, crowd: np.ndarray) -> np.ndarray:
    """[cells of a day, N, 2] the venues' `crowd` at the other end of its trips, where the site has trips."""
    found, cells = np.zeros_like(crowd), np.arange(len(crowd))[:, None]
    for station, measure, homes in _venues(snapshot, crowd) if snapshot.past.has_od.any() else ():
        ride = homes.ride * len(crowd) / snapshot.timeline.clock.slots_per_day
        other_way, at_venue = (EXITS, cells - ride) if measure == ENTRIES else (ENTRIES, cells + ride)
        found[..., other_way] += homes.passing(crowd[:, station, measure], at_venue)
    return found


def _venues(snapshot: Snapshot, crowd: np.ndarray) -> Iterator[tuple[int, int, Homes]]:
    for station, measure in np.argwhere(crowd.max(axis=0) > LEAST_CROWD).tolist():
        homes = snapshot.past.cached(("homes", station, measure), partial(_homes, snapshot, station, measure))
        yield station, measure, homes


def _shares(values: np.ndarray, station: int) -> np.ndarray:
    values = np.where(np.arange(len(values)) == station, 0, values)
    return values / max(values.sum(), 1e-9)


def _homes(snapshot: Snapshot, station: int, measure: int) -> Homes:
    known, timeline = snapshot.at(snapshot.past.issue), snapshot.timeline
    clock, (venue, home) = timeline.clock, ENDS[measure]
    peaks = []
    for crowd in sorted(crowd[:2] for crowd in snapshot.crowds if crowd.station == station):
        anchor = crowd[1] if measure == ENTRIES else crowd[0]
        start, end = (clock.containing(int(anchor + 3600 * hours)) for hours in PEAK_HOURS[measure])
        t = np.arange(len(timeline))[timeline.between(start, end)]
        if len(t := t[snapshot.past.has_od[t]]):
            peaks.append(t)
    excess, lags, timed = np.zeros((3, len(snapshot.network)))
    for t in peaks[-MOST_CROWDS:]:
        cells = np.concatenate([own[own[venue] == station] for own in known.cells(t)])
        counts = cells["trips"].astype(float)
        usual = sum(filled(od_profile(snapshot, position)).take(station, axis=measure) for position in t)
        excess += np.bincount(cells[home], counts, len(excess)) - usual
        if cells["lag"].any():  # an OD table does not tell how long its trips took
            lags += np.bincount(cells[home], counts * cells["lag"], len(excess))
            timed += np.bincount(cells[home], counts, len(excess))
    mean_ride = (lags.sum() + USUAL_TRIPS * RIDE_MINUTES / clock.minutes) / (timed.sum() + USUAL_TRIPS)
    shares = _shares(excess.clip(0) + USUAL_TRIPS * _usual_shares(snapshot, station, measure), station)
    return Homes(shares, (lags + RIDE_TRIPS * mean_ride) / (timed + RIDE_TRIPS))


def _usual_shares(snapshot: Snapshot, station: int, measure: int) -> np.ndarray:
    """[N] where the station's trips went, or came from, on the newest day with any; or else the network's."""
    past = snapshot.past
    t = np.flatnonzero(past.has_od)[-past.timeline.clock.slots_per_day :]
    cells, (venue, home) = np.concatenate(past.cells(t)), ENDS[measure]
    everyone, own = (
        np.bincount(cells[home], cells["trips"] * wanted, len(past.network)) for wanted in (1, cells[venue] == station)
    )
    return _shares(own + NETWORK_TRIPS * _shares(everyone + 1e-3, station), station)
