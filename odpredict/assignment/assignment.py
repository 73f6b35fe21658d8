"""All that is worked out for one supply, kept for the intervals and issues that share it."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np

from odpredict.assignment.diversion import Diversion
from odpredict.assignment.loads import Loader
from odpredict.assignment.routes import Routes
from odpredict.assignment.supply import Supply
from odpredict.domain.network import Network
from odpredict.domain.timetable import Routing
from odpredict.settings.routing import SectionSettings
from odpredict.snapshot import Snapshot


class Assignment:
    def __init__(self, supply: Supply) -> None:
        self.supply = supply

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.supply)

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.routes, len(self.supply.network.tracks), self.supply.settings.boarding_minutes)

    @cached_property
    def diversion(self) -> Diversion | None:
        return Diversion(self.supply, self.routes) if self.supply.closures else None

    @cached_property
    def has_route(self) -> np.ndarray:
        """[N, N] by train, bus or on foot. A trip that ends where it began needs none."""
        found = self.supply.served.copy()
        if diversion := self.diversion:
            found[diversion.origin, diversion.destination] = diversion.has_way
        np.fill_diagonal(found, True)
        return found


assignment_for = lru_cache(maxsize=6)(Assignment)


def assignments(snapshot: Snapshot, t: np.ndarray) -> Iterator[tuple[slice, Assignment]]:
    """The runs of the positions `t` that have one supply."""
    start = 0
    for supply, run in groupby(Supply.at(snapshot, position) for position in t):
        yield slice(start, start := start + len(list(run))), assignment_for(supply)


def travel_minutes(network: Network, settings: SectionSettings) -> np.ndarray:
    """[N, N] from the entry gate to the last stop by the quickest route, whatever the hour. Infinite without one."""
    routes = assignment_for(Supply.untimetabled(network, Routing(sections=settings))).routes
    riding = np.maximum(routes.minutes - routes.legs.change_minutes, 0)
    return np.where(np.isfinite(routes.cost), settings.boarding_minutes + riding, np.inf)
