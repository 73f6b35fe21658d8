"""The network as passengers find it in one interval."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from odpredict.assignment.service import service_at
from odpredict.domain.axes import Position
from odpredict.domain.closures import Closures
from odpredict.domain.network import Link, Network
from odpredict.domain.timetable import Routing
from odpredict.settings.routing import ClosureSettings, SectionSettings
from odpredict.snapshot import Snapshot


@dataclass(frozen=True)
class Supply:
    """Intervals with equal supplies have the same routes, so it is the key under which those are kept."""

    network: Network
    trains: tuple[float | None, ...]  # an hour, on each of the network's `tracks`; None without a timetable
    running: tuple[bool, ...]  # as `Service.runs`
    absent: frozenset[int] = frozenset()  # stations that are yet to open, or have closed for good
    closures: Closures = Closures()  # noqa: RUF009 - it is frozen
    settings: SectionSettings = field(default_factory=SectionSettings, hash=False)
    assumptions: ClosureSettings = field(default_factory=ClosureSettings, hash=False)

    @classmethod
    def untimetabled(cls, network: Network, routing: Routing, closures: Closures | None = None) -> "Supply":
        unknown, running = (None,) * len(network.tracks), (True,) * len(network.tracks)
        return cls(network, unknown, running, frozenset(), closures or Closures(), routing.sections, routing.closures)

    @classmethod
    def at(cls, snapshot: Snapshot, t: Position) -> "Supply":
        network, routing, service = snapshot.network, snapshot.routing, service_at(snapshot, t)
        day = snapshot.timeline.days[snapshot.timeline.day[t]].date
        absent = (key for key, station in enumerate(network.stations) if not station.is_open(day))
        return cls(
            network,
            tuple(np.where(np.isnan(service.trains), None, service.trains).tolist()),  # type: ignore[call-overload]
            tuple(service.runs.tolist()),
            snapshot.cached(("absent stations", day), lambda: frozenset(absent)),
            snapshot.closures(t),
            routing.sections,
            routing.closures,
        )

    def is_built(self, link: Link) -> bool:
        return link.from_key not in self.absent and link.to_key not in self.absent

    @cached_property
    def is_open(self) -> np.ndarray:
        """[tracks] whether trains can run on each."""
        return np.array([self.is_built(link) and link not in self.closures.links for link in self.network.tracks], bool)

    @cached_property
    def scheduled(self) -> list[Link]:
        """The tracks that would have trains, but for closures."""
        return [
            link for link, runs in zip(self.network.tracks, self.running, strict=True) if runs and self.is_built(link)
        ]

    @cached_property
    def walks(self) -> list[Link]:
        return [link for link in self.network.links if link.walk and self.is_built(link)]

    @cached_property
    def shut(self) -> np.ndarray:
        """[N] the stations that closures leave without trains."""
        keys = self.closures.stations(self.scheduled) - self.absent if self.closures else ()
        return np.isin(np.arange(len(self.network)), list(keys))

    @property
    def served(self) -> np.ndarray:
        """[N, N] the pairs that have a route, but for closures. A site without links is taken to serve all."""
        return _served(Supply(self.network, (), self.running, self.absent))


@lru_cache(maxsize=16)
def _served(supply: Supply) -> np.ndarray:
    stations = len(supply.network)
    if not supply.network.links:
        return np.ones((stations, stations), bool)
    starts, ends = np.array([link.section for link in (*supply.scheduled, *supply.walks)], np.int32).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(starts)), (starts, ends)), (stations, stations))
    count, part = connected_components(graph, connection="strong")
    reached = np.zeros((count, stations), bool)
    for own, station in zip(reached, np.unique(part, return_index=True)[1], strict=True):
        own[breadth_first_order(graph, station, return_predecessors=False)] = True
    return reached[part]
