"""The OD matrix that goes with the stations' forecast: the profile's rows rescaled, and the crowds' own trips."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Position
from odpredict.features.arrays import filled
from odpredict.features.profile import od_profile, station_profile
from odpredict.models.almanac.logbook import ENTRIES, EXITS
from odpredict.snapshot import Snapshot

MOST_CROWDS = 8  # whose trips are looked at
PEAK_HOURS = {ENTRIES: (-0.5, 1.5), EXITS: (-2.5, 0)}  # when a crowd enters the network, from the end and the start
NETWORK_TRIPS, USUAL_TRIPS = 50, 300  # what the network's pattern and the station's usual one are worth
RIDE_MINUTES, RIDE_TRIPS = 25, 10  # before any has been seen; what the mean ride is worth for each station
LEAST_CROWD = 0.05  # passengers


class Homes(NamedTuple):
    """Where a venue's earlier crowds came from, or went."""

    trips: np.ndarray  # [N] beyond the usual
    ride: np.ndarray  # [N] in intervals


class Trips(NamedTuple):
    od: np.ndarray  # [N, N]
    at_home: np.ndarray  # [N, 2] the crowds' passengers at the other end of their trips


def trips(snapshot: Snapshot, t: Position, entries: np.ndarray, crowd: np.ndarray) -> Trips:
    """From the `entries` [N] without crowds, and the `crowd` [slots, N, 2] of the position's whole day."""
    usual, usual_entries = od_profile(snapshot, t), station_profile(snapshot, t)[:, ENTRIES]
    od, at_home = usual * filled((entries + 1) / (usual_entries + 1), 1)[:, None], np.zeros_like(crowd[0])
    slot, slots, everyone = int(snapshot.timeline.slot[t]), np.arange(len(crowd)), filled(usual)
    paired = min((everyone.sum() + 100) / (np.nansum(usual_entries) + 100), 1)  # of the passengers, make a trip
    for station, measure in np.argwhere(crowd.max(axis=0) > LEAST_CROWD).tolist():
        homes = snapshot.past.cached(("homes", station, measure), lambda: _homes(snapshot, station, measure))  # noqa: B023
        pattern, at_venue = everyone if measure == ENTRIES else everyone.T, crowd[:, station, measure]
        shares = _shares(pattern[station] + NETWORK_TRIPS * _shares(pattern.sum(axis=0) + 1e-3, station), station)
        shares = _shares(homes.trips + USUAL_TRIPS * shares, station)
        if measure == ENTRIES:  # those who reach home now left the venue a ride ago
            od[station] += paired * shares * at_venue[slot]
            at_home[:, EXITS] += shares * np.interp(slot - homes.ride, slots, at_venue)
        else:
            setting_out = shares * np.interp(slot + homes.ride, slots, at_venue)
            od[:, station] += paired * setting_out
            at_home[:, ENTRIES] += setting_out
    return Trips(od, at_home)


def _shares(values: np.ndarray, station: int) -> np.ndarray:
    values = np.where(np.arange(len(values)) == station, 0, values)
    return values / max(values.sum(), 1e-9)


def _homes(snapshot: Snapshot, station: int, measure: int) -> Homes:
    known, timeline = snapshot.at(snapshot.past.issue), snapshot.timeline
    clock, (venue, home) = (
        timeline.clock,
        ("origin", "destination") if measure == ENTRIES else ("destination", "origin"),
    )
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
    return Homes(excess.clip(0), (lags + RIDE_TRIPS * mean_ride) / (timed + RIDE_TRIPS))
