"""How simulated passengers travel: by the quickest way, which is simpler than what forecasts assume."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from odpredict.domain.network import Network, Section

INSTANT = 1e-6  # every step must take some time, so that a node is always later than the one before it


class Routes:
    """A shortest-path tree from each station. Its nodes are the stations, then a platform for each line at each."""

    def __init__(self, network: Network, change_minutes: float) -> None:
        self.stations = len(network)
        self.sections = sorted({Section(link.from_key, link.to_key) for link in network.links})
        numbers = {section: number for number, section in enumerate(self.sections)}
        platforms: dict[tuple[int, str | None], int] = {}
        steps: dict[tuple[int, int], tuple[float, int]] = {}
        for link in network.links:
            ends = Section(link.from_key, link.to_key)
            start, end = (platforms.setdefault((key, link.line), self.stations + len(platforms)) for key in ends)
            steps[start, end] = max(network.running_minutes(link), INSTANT), numbers[ends]
        for (station, _), platform in platforms.items():
            steps[station, platform] = change_minutes + INSTANT, -1
            steps[platform, station] = INSTANT, -1
        nodes = self.stations + len(platforms)
        starts, ends_at = np.array(list(steps), np.int32).reshape(-1, 2).T
        costs, sections = np.array(list(steps.values())).reshape(-1, 2).T
        graph = sparse.csr_array((costs, (starts, ends_at)), (nodes, nodes))
        cost, before = dijkstra(graph, indices=np.arange(self.stations), return_predecessors=True)
        section_of = np.full((nodes + 1, nodes), -1, np.int32)
        section_of[starts, ends_at] = sections
        # All [origin, node].
        self.before = np.where(before < 0, nodes, before)  # one past the last node, where there is none
        self.section = section_of[self.before, np.arange(nodes)]  # the one ridden to get here, or -1
        self.minutes = np.maximum(cost - change_minutes, 0)  # from boarding the first train; infinite without a route
        self._farthest_first = np.argsort(-cost, axis=1)

    @cached_property
    def rides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every section in every tree: its row in `through`, its number, and the minutes until it is entered."""
        origin, node = np.nonzero(self.section >= 0)
        rows = origin * (self.before.shape[1] + 1) + node
        return rows, self.section[origin, node], self.minutes[origin, self.before[origin, node]]

    def through(self, od: np.ndarray) -> np.ndarray:
        """[origin × node, T] how many of the trips [T, N, N] pass each node of each tree."""
        width = self.before.shape[1] + 1
        passing = np.zeros((self.stations, width, len(od)), np.float32)
        passing[:, : self.stations] = od.transpose(1, 2, 0)
        passing = passing.reshape(-1, len(od))
        first_row = np.arange(self.stations)[:, None] * width
        earlier = np.take_along_axis(self.before, self._farthest_first, axis=1)
        for node, before in zip((first_row + self._farthest_first).T, (first_row + earlier).T, strict=True):
            passing[before] += passing[node]
        return passing
