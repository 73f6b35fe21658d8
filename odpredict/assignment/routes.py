"""Route choice: a logit over the reasonable routes between every two stations.

Routes are never listed. As in Dial's method, the trips from one origin that reach a station are split among the legs
that end there, by how much each adds to the quickest way. Those legs' starts are split in turn, back to the origin.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from odpredict.assignment.legs import INSTANT, REASONABLE, find_legs
from odpredict.assignment.supply import Supply

TIE_MINUTES = 0.5


class Choices(NamedTuple):
    """A row for each reasonable leg from each origin."""

    origin: np.ndarray
    leg: np.ndarray
    share: np.ndarray  # of the origin's trips that reach the leg's end


class Routes:
    def __init__(self, supply: Supply) -> None:
        self.stations, self.legs, self._spread = len(supply.network), find_legs(supply), supply.settings.spread_minutes
        stations, legs, keys = self.stations, self.legs, np.arange(self.stations)
        # The quickest single leg between two stations. The last of several assignments to a cell holds.
        order = np.argsort(-legs.cost)
        self._direct, direct_minutes = np.full((stations, stations), np.inf), np.zeros((stations, stations))
        self._direct[legs.start[order], legs.end[order]] = legs.cost[order]
        direct_minutes[legs.start[order], legs.end[order]] = legs.minutes[order]
        # Routes begin at copies of the stations, from which all legs leave. They go on only from where one can change.
        start, end = np.nonzero(np.isfinite(self._direct))
        onward, steps = legs.can_change[start], self._direct[start, end]
        arcs = np.append(start + stations, start[onward]).astype(np.int32), np.append(end, end[onward]).astype(np.int32)
        graph = sparse.csr_array((np.append(steps, steps[onward]), arcs), (2 * stations,) * 2)
        cost, before = (
            table[:, :stations] for table in dijkstra(graph, indices=keys + stations, return_predecessors=True)
        )
        cost[keys, keys], before[keys, keys] = 0, -1
        # All [origin, station], on the quickest route:
        self.cost = cost  # in minutes; infinite without a route
        self._boarded = np.where(before < 0, keys[:, None], before % stations)  # where its last leg began
        last_leg = np.where(before < 0, 0, direct_minutes[self._boarded, keys])
        self.minutes = last_leg  # from the first departure until another leg could begin
        while (self.minutes != (further := np.take_along_axis(self.minutes, self._boarded, axis=1) + last_leg)).any():
            self.minutes = further

    def choices(self) -> Choices:
        """Nested by the section of arrival, so that a way does not gain from having many places to change at."""
        legs, stations = self.legs, self.stations
        origin, leg, delay = self._reasonable()
        weight = np.exp(-delay / self._spread)
        nest, end = origin * (legs.arrival.max(initial=0) + 1) + legs.arrival[leg], origin * stations + legs.end[leg]
        nest_weight = np.zeros(nest.max(initial=0) + 1, weight.dtype)
        np.maximum.at(nest_weight, nest, weight)
        weight *= nest_weight[nest] / np.bincount(nest, weight)[nest]
        return Choices(origin, leg, weight / np.bincount(end, weight)[end])

    def _reasonable(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Origins and legs, and by how much each leg makes the way to its end slower than the quickest."""
        legs, most = self.legs, REASONABLE * self._spread
        first_delay = legs.cost - self.cost[legs.start, legs.end]
        first = np.flatnonzero(first_delay < most)

        onward = np.flatnonzero(legs.can_change[legs.start])
        cost = np.ascontiguousarray(np.where(self.cost > 0, self.cost, np.nan).T, np.float32)
        with np.errstate(invalid="ignore"):
            gain = cost[legs.end[onward]] - cost[legs.start[onward]]  # a leg must lead away from the origin
        is_near = gain > np.maximum(legs.cost[onward] - most, 0).astype(np.float32)[:, None]
        place, origin = np.divmod(np.flatnonzero(is_near), self.stations)
        leg = onward[place]
        start, end, delay = legs.start[leg], legs.end[leg], np.maximum(legs.cost[leg] - gain[is_near], 0)
        # Nobody changes where a through train from their last boarding would be as quick even if changes were free.
        boarded = self._boarded.take(origin * self.stations + start) * self.stations
        saved = self._direct.take(boarded + start) + legs.cost[leg] - self._direct.take(boarded + end)
        kept = (saved < legs.change_minutes - TIE_MINUTES) | (delay < INSTANT / 2)
        return (
            np.append(legs.start[first], origin[kept]),
            np.append(first, leg[kept]),
            np.append(first_delay[first], delay[kept]),
        )
