"""The named terms with which the almanac corrects a whole day, by the hour.

They split what the last days add to the usual counts, so training learns how much of each part lasts at this site.
"""

from dataclasses import dataclass

import numpy as np

from odpredict.features.catalogue import Catalogue, Group

CUSHION = 10  # passengers an hour, so that quiet hours do not give huge ratios


@dataclass(frozen=True)
class DayAhead:
    """[24, N, 2], and zero where there is no forecast."""

    baseline: np.ndarray
    recent: np.ndarray  # the last days' part of it

    def recent_over(self, *axes: int) -> np.ndarray:
        """`recent`, spread over these axes in proportion to the baseline."""
        return self.baseline * self.recent.sum(axes, keepdims=True) / (self.baseline.sum(axes, keepdims=True) + CUSHION)


def smoothed(values: np.ndarray) -> np.ndarray:
    """Each hour plus half of those beside it."""
    total = values.copy()
    total[1:] += values[:-1] / 2
    total[:-1] += values[1:] / 2
    return total


def beyond(values: np.ndarray, threshold: float) -> np.ndarray:
    """What exceeds a threshold in either direction."""
    return values - np.clip(values, -threshold, threshold)


TERMS = Catalogue[DayAhead]()
term = TERMS.feature(group=Group.RECENT_DAYS)


@term
def network_level(day: DayAhead) -> np.ndarray:
    return day.recent_over(0, 1, 2)


@term
def network_shape(day: DayAhead) -> np.ndarray:
    return day.recent_over(1) - network_level(day)


@term
def station_level(day: DayAhead) -> np.ndarray:
    return day.recent_over(0) - network_level(day)


@term
def station_shape(day: DayAhead) -> np.ndarray:
    return day.recent - network_level(day) - network_shape(day) - station_level(day)
