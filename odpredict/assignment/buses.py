"""Replacement buses: they follow the closed track, and call at all its stations."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from odpredict.assignment.supply import Supply
from odpredict.domain.lines import stops_passed, termini
from odpredict.domain.network import TRAIN_KMH, Section

LAYOVER_MINUTES = 5  # at each end of a route
FEWEST_PASSENGERS = 0.05  # in an interval, for a row


class BusRow(NamedTuple):
    is_route: bool  # a route from end to end at its busiest point, rather than where passengers board and alight
    from_key: int
    to_key: int
    passengers: float
    buses: int  # departures in the interval
    fleet: int  # the vehicles that keep those up, there and back


class BusNetwork:
    def __init__(self, supply: Supply) -> None:
        network, closures, self._assumptions = supply.network, supply.closures, supply.assumptions
        self._hops: dict[Section, float] = {}
        for link in supply.scheduled:
            is_cut = link in closures.links or not all(closures.calls_at(key, link.line) for key in link.section)
            if is_cut and frozenset(link.section) not in stops_passed(network):
                km = network.stations[link.from_key].km_to(network.stations[link.to_key])
                minutes = 60 * (km or TRAIN_KMH * network.running_minutes(link) / 60) / self._assumptions.bus_kmh
                self._hops[link.section] = self._hops[link.reversed().section] = max(minutes, 1)
        ends = np.array(list(self._hops), np.int32).reshape(-1, 2).T
        graph = sparse.csr_array((list(self._hops.values()), tuple(ends)), (len(network),) * 2, float)
        self.minutes, self._before = dijkstra(graph, return_predecessors=True)  # [N, N]; infinite without a bus
        np.fill_diagonal(self.minutes, np.inf)

    def rows(self, rides: np.ndarray, interval_minutes: int) -> list[list[BusRow]]:
        """For each interval of the `rides` [T, N, N]."""
        starts, ends = np.nonzero(rides.max(axis=0) >= FEWEST_PASSENGERS)
        ridden = {Section(*pair): rides[:, *pair] for pair in zip(starts.tolist(), ends.tolist(), strict=True)}
        on_board: dict[Section, np.ndarray] = defaultdict(lambda: np.zeros(len(rides)))
        for (start, end), passengers in ridden.items():
            while end != start:
                on_board[hop := Section(int(self._before[start, end]), end)] += passengers
                end = hop.from_key
        towards = termini(
            {section for start, end in on_board for section in (Section(start, end), Section(end, start))}
        )
        busiest: dict[Section, np.ndarray] = {}
        one_way: dict[Section, float] = defaultdict(float)
        for hop, terminus in towards.items():
            route = Section(towards[Section(hop.to_key, hop.from_key)], terminus)
            busiest[route] = np.maximum(busiest.get(route, 0), on_board[hop])
            one_way[route] += self._hops[hop]

        def row(is_route: bool, pair: Section, passengers: float) -> BusRow:
            busloads = round(passengers / self._assumptions.bus_seats, 4)
            round_trip = 2 * ((one_way[pair] if is_route else self.minutes[pair]) + LAYOVER_MINUTES)
            return BusRow(
                is_route, *pair, passengers, math.ceil(busloads), math.ceil(busloads * round_trip / interval_minutes)
            )

        return [
            [
                row(is_route, pair, float(passengers[place]))
                for is_route, table in ((False, ridden), (True, busiest))
                for pair, passengers in table.items()
                if passengers[place] >= FEWEST_PASSENGERS
            ]
            for place in range(len(rides))
        ]
