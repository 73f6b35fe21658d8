"""Trips as sorted cells, and the aggregate of an interval."""

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.ingest.records import MOST, firsts
from odpredict.snapshot.feeds import CELL
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.packing import FRACTION, UNITS, cell_trips

NO_CELLS = np.empty(0, CELL)
NO_EXIT = MOST  # as a lag in the aggregates of trips


def cell_keys(origins: np.ndarray, destinations: np.ndarray, lags: np.ndarray | int) -> np.ndarray:
    return origins.astype(np.int64) << 32 | destinations.astype(np.int64) << 16 | lags


def sum_by_key(keys: np.ndarray, trips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(keys) and (trips == 1).all():
        keys = np.sort(keys)
    else:
        order = np.argsort(keys)
        keys, trips = keys[order], trips[order]
    starts = np.flatnonzero(firsts(keys))
    return keys[starts], np.add.reduceat(trips.astype(np.int64), starts)


def make_cells(keys: np.ndarray, trips: np.ndarray) -> np.ndarray:
    """One cell for each key, in order, or several where one cannot hold its trips."""
    keys, trips = sum_by_key(keys, trips)
    if len(keys) and (trips.min() == 0 or trips.max() > MOST):
        pieces = -(-trips // MOST)
        keys, last = np.repeat(keys, pieces), np.cumsum(pieces)[pieces > 0] - 1
        remainders, trips = (trips[pieces > 0] - 1) % MOST + 1, np.full(len(keys), MOST)
        trips[last] = remainders
    return (keys >> 32 | keys & 0xFFFF0000 | (keys & MOST) << 32 | trips << 48).astype("<i8", copy=False).view(CELL)


def cells_with_fractions(keys: np.ndarray, trips: np.ndarray) -> np.ndarray:
    """As `make_cells`. What is left of a key's trips after the whole ones gets a cell of its own."""
    keys, units = sum_by_key(keys, np.rint(trips * UNITS))
    whole, rest = np.divmod(units, UNITS)
    return make_cells(np.append(keys, keys[rest > 0] | FRACTION << 16), np.append(whole, rest[rest > 0]))


def keys_of(cells: np.ndarray) -> np.ndarray:
    return cell_keys(cells["origin"], cells["destination"], cells["lag"])


def station_sums(stations: np.ndarray, is_exit: np.ndarray | int, passengers: np.ndarray) -> np.ndarray:
    """[stations, 2], up to the last station that has any."""
    size = 2 * int(stations.max(initial=0)) + 2
    return np.bincount(2 * stations.astype(np.intp) + is_exit, passengers, size).astype("<i4").reshape(-1, 2)


def filled_by(clock: Clock, interval: Interval, seconds: np.ndarray) -> float:
    """How far into the interval these times go. One that is rounded to the minute stands for that whole minute."""
    into = int(seconds.max()) - clock.epoch(interval)
    return (into + (1 if into % 60 else 60)) / clock.seconds


def make_aggregate(
    interval: Interval, counts: np.ndarray, cells: np.ndarray, filled: float = 1, reach: int = 0
) -> Aggregate:
    entries, exits = counts.sum(axis=0).tolist()
    trips = round(cell_trips(cells).sum())
    return Aggregate(interval, interval + reach, entries, exits, trips, filled, counts.tobytes(), cells.tobytes())
