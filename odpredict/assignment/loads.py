"""From trips by entry interval to passengers on each section."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from odpredict.assignment.routes import Routes
from odpredict.domain.network import Network, Section


class Assignment:
    """Passengers enter evenly through their interval, and count on a section when their train leaves its first stop."""

    def __init__(self, routes: Routes, interval_minutes: int, boarding_minutes: float) -> None:
        self.routes = routes
        rows, sections, minutes = routes.rides
        lag, late = np.divmod((boarding_minutes + minutes) / interval_minutes, 1)
        self.reach = int(lag.max(initial=0)) + 1  # how many intervals after their entry passengers can still count
        count = len(routes.sections)
        first = lag.astype(np.int64) * count + sections
        self._spread = sparse.coo_array(
            (np.append(1 - late, late).astype(np.float32), (np.append(first, first + count), np.append(rows, rows))),
            ((self.reach + 1) * count, routes.before.size + routes.stations),
        ).tocsr()

    def loads(self, od: np.ndarray) -> np.ndarray:
        """[T, sections] from the trips [T, N, N] of consecutive intervals, with nobody travelling before them."""
        by_lag = (self._spread @ self.routes.through(od)).reshape(self.reach + 1, -1, len(od))
        loads = np.zeros(by_lag.shape[1:], np.float32)
        for lag, entered in enumerate(by_lag[: len(od)]):
            loads[:, lag:] += entered[:, : len(od) - lag]
        return loads.T


def hourly_capacities(network: Network, sections: list[Section]) -> np.ndarray:
    """The sum over the lines that share each section. NaN unless all of them have one."""
    capacities: dict[tuple[int, int], float] = defaultdict(float)
    for link in set(network.links):
        capacities[link.from_key, link.to_key] += link.capacity or np.nan
    return np.array([capacities[section] for section in sections], np.float32)
