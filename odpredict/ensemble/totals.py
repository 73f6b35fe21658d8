"""Bands for totals. Stations' errors partly cancel, so the sum of their bands is far too wide.

With half-widths h and a correlation r between the cells' errors, a total's half-width is
sqrt((1 - r) * sum(h ** 2) + r * sum(h) ** 2). The views of totals work that out; here r is measured for each level.
"""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from odpredict.domain.network import Network
from odpredict.domain.runs import Task
from odpredict.snapshot import Snapshot

HALF_WIDTH = 1.2816  # of a normal distribution's 80% band, in standard deviations
CANDIDATES = np.geomspace(1e-3, 1, 61)
PRIOR_SPREAD = 1.0  # of the logarithm of r around its typical value; it matters where there are few days


class Level(StrEnum):
    NETWORK_INTERVAL = "network interval"
    LINE_INTERVAL = "line interval"
    NETWORK_HOUR = "network hour"
    LINE_HOUR = "line hour"
    NETWORK_DAY = "network day"
    LINE_DAY = "line day"
    STATION_DAY = "station day"


TYPICAL = {
    Level.NETWORK_INTERVAL: 0.1,
    Level.LINE_INTERVAL: 0.12,
    Level.NETWORK_HOUR: 0.2,
    Level.LINE_HOUR: 0.25,
    Level.NETWORK_DAY: 0.1,
    Level.LINE_DAY: 0.12,
    Level.STATION_DAY: 0.3,
}


def calibrate(
    snapshot: Snapshot, task: Task, t: np.ndarray, errors: np.ndarray, half_widths: np.ndarray
) -> dict[Level, float]:
    """The likeliest correlations, from the `errors` and `half_widths` [len(t), N, 2] of forecasts for positions `t`."""
    known = ~np.isnan(errors + half_widths)
    cells = np.where(known, np.stack([errors, half_widths, half_widths**2]), 0)
    found = {}
    for level, periods, members in _levels(snapshot, task, t):
        sums = np.zeros((periods.max() + 1, len(members), 2, 3))
        np.add.at(sums, periods, np.moveaxis(members.astype(np.float32) @ cells, 0, -1))
        error, widths, squares = sums[sums[..., 1] > 0].T
        if len(error):
            variance = (np.outer(1 - CANDIDATES, squares) + np.outer(CANDIDATES, widths**2)) / HALF_WIDTH**2
            # Totals of one day go wrong together, so they count for little more than the number of days.
            evidence = min(len(error), 2 * len(np.unique(snapshot.timeline.day.take(t, mode="clip"))) * len(members))
            misfit = evidence * (np.log(variance) + error**2 / variance).mean(axis=1)
            found[level] = float(
                CANDIDATES[(misfit + (np.log(CANDIDATES / TYPICAL[level]) / PRIOR_SPREAD) ** 2).argmin()]
            )
    return found


def _levels(snapshot: Snapshot, task: Task, t: np.ndarray) -> Iterator[tuple[Level, np.ndarray, np.ndarray]]:
    """Each level, the number of the period of each of `t`, and which stations [totals, N] each total has."""
    timeline, stations = snapshot.timeline, len(snapshot.network)
    network, lines = np.ones((1, stations), bool), _line_members(snapshot.network)
    if task == Task.NEXT:
        yield Level.NETWORK_INTERVAL, np.arange(len(t)), network
        yield Level.LINE_INTERVAL, np.arange(len(t)), lines
        return
    day = np.unique(timeline.day[t], return_inverse=True)[1]
    hour = 24 * day + timeline.slot[t] * timeline.clock.minutes // 60
    yield from ((Level.NETWORK_HOUR, hour, network), (Level.LINE_HOUR, hour, lines))
    yield from ((Level.NETWORK_DAY, day, network), (Level.LINE_DAY, day, lines))
    yield Level.STATION_DAY, day, np.eye(stations, dtype=bool)


def _line_members(network: Network) -> np.ndarray:
    names = sorted({link.line for link in network.links if link.line})
    members = np.zeros((len(names), len(network)), bool)
    for link in network.links:
        if link.line:
            members[names.index(link.line), [link.from_key, link.to_key]] = True
    return members
