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
RIDE_MINUTES = 25
LEAST_CROWD = 0.05  # passengers


class Homes(NamedTuple):
    """Where a venue's earlier crowds came from, or went."""

    trips: np.ndarray  # [N] beyond the usual
    ride: float  # in intervals


def trips(snapshot: Snapshot, t: Position, entries: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """[N, N] from the `entries` [N] without crowds, and the `crowd` [slots, N, 2] of the position's whole day."""
    usual, usual_entries = od_profile(snapshot, t), station_profile(snapshot, t)[:, ENTRIES]
    od = usual * filled((entries + 1) / (usual_entries + 1), 1)[:, None]
    slot, everyone = int(snapshot.timeline.slot[t]), filled(usual)
    paired = min((everyone.sum() + 100) / (np.nansum(usual_entries) + 100), 1)  # of the passengers, make a trip
    for station, measure in np.argwhere(crowd[slot:].max(axis=0) > LEAST_CROWD).tolist():
        homes = snapshot.past.cached(("homes", station, measure), lambda: _homes(snapshot, station, measure))  # noqa: B023
        later = slot + homes.ride * (measure == EXITS)  # those who enter now leave the venue's station a ride later
        passengers = np.interp(later, np.arange(len(crowd)), crowd[:, station, measure])
        if passengers > LEAST_CROWD:
            matrix, pattern = (od, everyone) if measure == ENTRIES else (od.T, everyone.T)
            shares = _shares(pattern[station] + NETWORK_TRIPS * _shares(pattern.sum(axis=0) + 1e-3, station), station)
            matrix[station] += paired * passengers * _shares(homes.trips + USUAL_TRIPS * shares, station)
    return od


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
    excess, rides = np.zeros(len(snapshot.network)), np.array([USUAL_TRIPS * RIDE_MINUTES / clock.minutes, USUAL_TRIPS])
    for t in peaks[-MOST_CROWDS:]:
        cells = np.concatenate([own[own[venue] == station] for own in known.cells(t)])
        counts = cells["trips"].astype(float)
        usual = sum(filled(od_profile(snapshot, position)).take(station, axis=measure) for position in t)
        excess += np.bincount(cells[home], counts, len(excess)) - usual
        if cells["lag"].any():  # an OD table does not tell how long its trips took
            rides += counts @ cells["lag"], counts.sum()
    return Homes(excess.clip(0), rides[0] / rides[1])
