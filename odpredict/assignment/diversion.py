"""What becomes of the trips that closures leave without a route by rail.

They walk from or to a closed station if an open one is near, and take a bus along the closed track otherwise.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from odpredict.assignment.buses import BusNetwork
from odpredict.assignment.delay import LONGEST_JOURNEY_MINUTES, Delay
from odpredict.assignment.legs import IDLE_WAIT, INSTANT
from odpredict.assignment.routes import Routes
from odpredict.assignment.supply import Supply
from odpredict.domain.network import Link

BUS_PENALTY = IDLE_WAIT / 3  # minutes: worse than any train that runs, and better than one that does not
NOWHERE = -1


class Stages(NamedTuple):
    """A row for each ride of each diverted pair, on a bus or by rail. A pair's rides are in reverse order."""

    pair: np.ndarray  # its place among the diverted
    start: np.ndarray
    end: np.ndarray
    by_bus: np.ndarray
    minutes: np.ndarray  # from the start of the journey


class Diversion:
    """Arrays without a shape have a value for each diverted pair of stations."""

    def __init__(self, supply: Supply, routes: Routes) -> None:
        self._supply, self._stations, self.buses = supply, len(supply.network), BusNetwork(supply)
        shut, keys = supply.shut, np.arange(self._stations)
        exists = ~np.isin(keys, list(supply.absent))
        rail = routes.cost if supply.network.links else np.where(shut[:, None] | shut, np.inf, INSTANT)
        is_cut = (supply.served & (rail >= IDLE_WAIT)) | shut[:, None] | shut
        self.origin, self.destination = np.nonzero(is_cut & exists[:, None] & exists)
        self.has_way, self._stages = self._find_ways(rail, routes.minutes)

        pair, start, end, by_bus, _ = self._stages
        self.by_bus = np.isin(np.arange(len(self.origin)), pair[by_bus])
        self.walks = self.has_way & ~self.by_bus & (shut[self.origin] | shut[self.destination])
        self.stays = np.where(self.by_bus | self.walks, 1 - supply.assumptions.give_up, 1).astype(np.float32)
        # The gates that they pass, if they still take a train. The last of several assignments to a cell holds.
        self.entry, self.exit = np.full((2, len(self.origin)), NOWHERE)
        self.entry[pair[~by_bus]], self.exit[pair[~by_bus][::-1]] = start[~by_bus], end[~by_bus][::-1]

    def without_those_who_give_up(self, od: np.ndarray) -> np.ndarray:
        """[..., N, N]"""
        journeys = od.copy()
        journeys[..., self.origin, self.destination] *= self.stays
        return journeys

    def between_gates(self, journeys: np.ndarray) -> np.ndarray:
        """[N, N] from where each journey first boards a train to where it last leaves one."""
        od, rides = journeys.copy(), self.entry != NOWHERE
        moved = np.nan_to_num(journeys[self.origin, self.destination])
        od[self.origin, self.destination] *= 0  # a pair without a forecast stays so
        np.add.at(od, (self.entry[rides], self.exit[rides]), moved[rides])
        return od

    def split(self, journeys: np.ndarray, interval_minutes: int) -> tuple[np.ndarray, np.ndarray]:
        """Consecutive `journeys` [T, N, N] as rides by rail and rides by bus, each by the interval of its start."""
        pair, start, end, by_bus, minutes = self._stages
        cells = self._stations**2
        steps = np.minimum(minutes + by_bus * self._supply.settings.boarding_minutes, LONGEST_JOURNEY_MINUTES)
        targets, target = np.unique(by_bus * cells + start * self._stations + end, return_inverse=True)
        delay = Delay(target, pair, np.ones(len(pair)), steps / interval_minutes, (len(targets), len(self.origin)))
        rides = np.zeros((len(journeys), 2, self._stations, self._stations), np.float32)
        rides[:, 0] = journeys
        rides[:, 0, self.origin, self.destination] = 0
        rides.reshape(len(rides), -1)[:, targets] += delay(journeys[:, self.origin, self.destination].T).T
        return rides[:, 0], rides[:, 1]

    def _find_ways(self, rail: np.ndarray, rail_minutes: np.ndarray) -> tuple[np.ndarray, Stages]:
        """The graph has each station three times, so that a walk can only begin or end a journey."""
        stations, walks, bus_minutes = self._stations, self._walks(), self.buses.minutes
        is_portal = np.isfinite(bus_minutes).any(axis=0) | np.isfinite(walks).any(axis=0)
        by_rail = np.where(is_portal[:, None] | is_portal, rail + INSTANT, np.inf)
        by_bus = bus_minutes + BUS_PENALTY
        stay = np.where(np.eye(stations, dtype=bool), INSTANT, np.inf)
        start, ride, end = (
            sparse.csr_array(np.where(np.isfinite(cost), cost, 0))
            for cost in (np.minimum(stay, walks), np.minimum(by_rail, by_bus), np.minimum(stay, walks.T))
        )
        empty = sparse.csr_array((stations, stations))
        graph = sparse.block_array([[empty, start, None], [None, ride, end], [empty, None, None]], format="csr")
        origins, row = np.unique(self.origin, return_inverse=True)
        cost, before = dijkstra(graph, indices=origins, return_predecessors=True)
        has_way = np.isfinite(cost[row, 2 * stations + self.destination]) & (self.origin != self.destination)

        pair = np.flatnonzero(has_way)
        node, elapsed = before[row[pair], 2 * stations + self.destination[pair]], np.zeros(len(row))
        found = [(pair[:0], node[:0], node[:0], has_way[:0], elapsed[:0])]
        while (rode := (earlier := before[row[pair], node]) >= stations).any():
            pair, ends, node = pair[rode], (earlier[rode] - stations, node[rode] - stations), earlier[rode]
            is_bus = by_bus[ends] < by_rail[ends]
            elapsed[pair] += np.where(
                is_bus, bus_minutes[ends] + self._supply.settings.change_minutes, rail_minutes[ends]
            )
            found.append((pair, *ends, is_bus, elapsed[pair]))
        pair, starts, ends_at, is_bus, remaining = map(np.concatenate, zip(*found, strict=True))
        return has_way, Stages(pair, starts, ends_at, is_bus, elapsed[pair] - remaining)

    def _walks(self) -> np.ndarray:
        """[N, N] the minutes from each closed station to the open ones within a walk; infinite for the others."""
        supply, network = self._supply, self._supply.network
        with_trains = (
            {key for link in supply.scheduled for key in link.section} if network.links else range(len(network))
        )
        still_open = {key for key in with_trains if not supply.shut[key] and key not in supply.absent}
        near = [
            Link(closed, key, walk=True)
            for closed in np.flatnonzero(supply.shut).tolist()
            for key in still_open
            if (km := network.stations[closed].km_to(network.stations[key])) is not None
            and 1000 * km <= supply.assumptions.walk_metres
        ]
        minutes = np.full((len(network), len(network)), np.inf)
        for link in (*near, *supply.walks):
            if supply.shut[link.from_key] and link.to_key in still_open and link not in supply.closures.links:
                minutes[link.section] = max(network.running_minutes(link), 2 * INSTANT)
        return minutes
