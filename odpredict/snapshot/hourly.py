"""Days by the hour: coarse enough that years of them fit in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import Day
from odpredict.snapshot.timeline import Timeline


class Hourly(NamedTuple):
    """Hours go by the wall clock, from the turn of the day. Days ascend, and some may be absent."""

    days: list[Day]
    counts: np.ndarray  # [D, 24, N, 2], crowds included; NaN where missing, closed, unreliable or excluded
    weather: np.ndarray  # [D, 24, FACTORS]

    @classmethod
    def joined(cls, parts: Sequence["Hourly"]) -> "Hourly":
        days = [day for part in parts for day in part.days]
        counts, weather = np.concatenate([part.counts for part in parts]), np.concatenate([p.weather for p in parts])
        return cls(days, counts, weather)


def hour_sums(timeline: Timeline, t: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[D, 24, N, 2] from the `counts` of the positions `t` [D, slots].

    An hour in which the service opens or closes is whole without its closed part, which many files leave out.
    """
    by_hour = len(t), 24, -1
    in_service = timeline.in_service[t].reshape(*by_hour, 1, 1)
    counts = counts.reshape(*by_hour, *counts.shape[2:])
    left_out = np.isnan(counts) & ~in_service & in_service.any(axis=2, keepdims=True)
    return counts.sum(axis=2, where=~left_out)
