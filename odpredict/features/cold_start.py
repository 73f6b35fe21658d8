"""Cold start: a station with little or no history borrows from similar stations, its stand-ins."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features.arrays import filled, ratio, weighted_mean
from odpredict.features.neighbours import link_counts
from odpredict.snapshot import Snapshot

FARTHEST = 40  # hops; also between stations that no links join
ENOUGH_DAYS = 3  # from then on a station's own history stands alone
STAND_IN_DAYS = 0.5  # what the stand-in is worth beside the station's own days
PSEUDOCOUNT = 20
RECENT_DAYS = 14  # from which sizes are compared


class StandIns(NamedTuple):
    sources: np.ndarray  # [N, N] the stations from which each one borrows
    scale: np.ndarray  # [N, 2] its size beside theirs; NaN for a measure that the station does not report


def hops(snapshot: Snapshot) -> np.ndarray:
    """[N, N] the fewest links between stations, in either direction."""
    from scipy.sparse.csgraph import shortest_path  # most forecasts need neither it nor its import time

    return shortest_path(link_counts(snapshot), directed=False, unweighted=True).clip(max=FARTHEST).astype(np.uint8)


def complete_counts(past: Snapshot, usual: np.ndarray, days: np.ndarray) -> np.ndarray:
    """`usual` [slots, N, 2], where each value that rests on too few `days` leans on the station's stand-in."""
    trust = _trust(days, days.max(axis=1, keepdims=True))
    if not len(new := np.flatnonzero((trust < 1).any(axis=(0, 2)))):
        return usual
    sources, scale = _stand_ins(past)
    borrowed = weighted_mean(sources[new], usual.swapaxes(0, 1)).swapaxes(0, 1) * scale[new]
    usual[:, new] = _lean(usual[:, new], borrowed, trust[:, new])
    return usual


def complete_trips(past: Snapshot, usual: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The same for `usual` [N, N], with `days` [N]: first the rows of new stations, then their columns."""
    trust = _trust(days, days.max())
    if not len(new := np.flatnonzero(trust < 1)):
        return usual
    sources, scale = _stand_ins(past)
    sizes = filled(scale, filled(scale[:, :1], 1))
    for measure, matrix in enumerate((usual, usual.T)):
        borrowed = weighted_mean(sources[new], matrix) * sizes[new, measure, None]
        matrix[new] = _lean(matrix[new], borrowed, trust[new, None])
    return usual


def _trust(days: np.ndarray, most: np.ndarray) -> np.ndarray:
    return np.where(days >= np.minimum(most, ENOUGH_DAYS), 1, days / (days + STAND_IN_DAYS))


def _lean(own: np.ndarray, borrowed: np.ndarray, trust: np.ndarray) -> np.ndarray:
    return trust * filled(own, borrowed) + (1 - trust) * filled(borrowed, own)


def _stand_ins(past: Snapshot) -> StandIns:
    def compute() -> StandIns:
        known = np.flatnonzero(past.has_counts & past.timeline.in_service)
        counts = past.counts(known[-RECENT_DAYS * past.timeline.clock.slots_per_day :]).swapaxes(0, 1)
        seen = (~np.isnan(counts)).sum(axis=1)
        sources = _sources(past, seen.max(axis=1))
        both = np.stack([counts, weighted_mean(sources, counts)])
        own, theirs = both.sum(axis=2, where=~np.isnan(both).any(axis=0))
        unreported = (seen == 0) & seen.any(axis=1, keepdims=True)
        scale = (own + PSEUDOCOUNT * _planned_scale(past, sources)[:, None]) / (theirs + PSEUDOCOUNT)
        return StandIns(sources, np.where(unreported, np.nan, scale))

    return past.cached("stand-ins", compute)


def _planned_scale(past: Snapshot, sources: np.ndarray) -> np.ndarray:
    """[N] `daily_entries` over the entries of its stand-ins on a recent workday; 1 where there is no estimate."""
    timeline, planned = past.timeline, np.array([station.daily_entries for station in past.network.stations], float)
    if np.isnan(planned).all():
        return np.ones(len(planned))
    days = np.unique(timeline.day[past.has_counts])[-RECENT_DAYS:]
    is_workday = timeline.day_type[days] == DayType.WORKDAY
    t = timeline.grid[days[is_workday] if is_workday.any() else days]
    entries = np.where(timeline.in_service[t][..., None], past.counts(t)[..., 0], np.nan)
    a_day = np.nansum(weighted_mean(sources, weighted_mean(np.ones(len(t)), entries).T), axis=1)
    return filled(ratio(planned, np.where(a_day > 0, a_day, np.nan)), 1)


def _sources(past: Snapshot, seen: np.ndarray) -> np.ndarray:
    """The `like_station` if it has a history, or else the nearest stations that have one."""
    network, settled = past.network, 2 * seen >= seen.max()
    distance = np.where(settled & ~np.eye(len(network), dtype=bool), hops(past), np.inf)
    for key, station in enumerate(network.stations):
        like = network.keys.get(station.like_station or "")
        if like is not None and like != key and seen[like]:
            distance[key, like] = 0
    return np.isfinite(distance) & (distance == distance.min(axis=1, keepdims=True))
