"""From trips by entry interval to passengers on each link."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from odpredict.assignment.delay import LONGEST_JOURNEY_MINUTES, Delay
from odpredict.assignment.routes import Routes

STEP_MINUTES = 5  # every interval is a multiple of it


class Loads(NamedTuple):
    passengers: np.ndarray  # [T, tracks]
    changes: np.ndarray  # [T, N] of those who enter in each interval, how many change trains or walk on at a station
    # [tracks, N] where a link's passengers boarded and where they will alight, as shares over all the intervals
    boarded: np.ndarray
    alighting: np.ndarray


class Loader:
    """Passengers enter evenly through their interval, and count on a link when their train leaves its first stop."""

    def __init__(self, routes: Routes, tracks: int, boarding_minutes: float) -> None:
        self._legs = legs = routes.legs
        self._stations = stations = routes.stations
        origin, leg, share = routes.choices()
        start, end = (origin * stations + keys[leg] for keys in (legs.start, legs.end))  # as cells of an OD matrix
        is_onward = legs.start[leg] != origin
        is_change = np.zeros(stations**2, bool)
        is_change[start[is_onward]] = True
        self._changes = np.flatnonzero(is_change)
        entries = share[is_onward].astype(np.float32), ((np.cumsum(is_change) - 1)[start[is_onward]], end[is_onward])
        self._last_change = sparse.csr_array(entries, (len(self._changes), stations**2))
        self._changes_before = _in_order_of_dependence(self._last_change[:, self._changes])

        def steps(minutes: np.ndarray) -> np.ndarray:
            return np.minimum(minutes, LONGEST_JOURNEY_MINUTES) / STEP_MINUTES

        until_boarding, parts, count = routes.minutes.ravel()[start], legs.parts, len(legs.start)
        self._boarding = Delay(leg, end, share, steps(until_boarding), (count, stations**2))
        self._riding = Delay(
            parts.track, parts.leg, parts.share, steps(boarding_minutes + parts.minutes), (tracks, count)
        )
        self._uses = sparse.csr_array((parts.share, (parts.track, parts.leg)), (tracks, count))
        # For how long after their entry passengers can still be on their way.
        self.reach_minutes = boarding_minutes + float((until_boarding + legs.minutes[leg]).max(initial=0))

    def loads(self, od: np.ndarray, interval_minutes: int) -> Loads:
        """From the trips [T, N, N] of consecutive intervals, with nobody travelling before them."""
        reaching = np.empty((self._stations**2, len(od)), np.float32)
        for by_origin, trips in zip(np.split(reaching, self._stations), od.transpose(1, 2, 0), strict=True):
            by_origin[:] = trips  # in pieces that stay in the processor's cache
        changing = self._last_change @ reaching
        for changes, shares in self._changes_before:
            changing[changes] += shares @ changing
        reaching[self._changes] += changing
        on_legs = self._boarding(reaching, split := interval_minutes // STEP_MINUTES)
        passengers = self._riding(on_legs).reshape(-1, len(od), split).sum(axis=2)
        changes = self._by_station(self._changes % self._stations, np.ones(len(self._changes))).T @ changing
        totals = on_legs.sum(axis=1)
        ends = [(self._uses @ self._by_station(keys, totals)).toarray() for keys in (self._legs.start, self._legs.end)]
        return Loads(
            passengers.T, changes.T, *(each / np.maximum(each.sum(axis=1, keepdims=True), 1e-9) for each in ends)
        )

    def _by_station(self, keys: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, (np.arange(len(keys)), keys)), (len(keys), self._stations))


def _in_order_of_dependence(shares: sparse.csr_array) -> list[tuple[np.ndarray, sparse.csr_array]]:
    """Groups of rows, by their keys, that draw only on earlier groups. One pass then serves any number of changes."""
    depth, is_deeper = np.zeros(shares.shape[0], int), np.ones(shares.shape[0], bool)
    while (is_deeper := shares @ is_deeper > 0).any():
        depth += is_deeper
    groups = (np.flatnonzero(depth == level) for level in range(1, depth.max(initial=0) + 1))
    return [(rows, shares[rows]) for rows in groups]
