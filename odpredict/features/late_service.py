"""The usual counts of a night on which the service runs later than on other days."""

import numpy as np

from odpredict.features.arrays import filled, weighted_mean
from odpredict.snapshot import Timeline

EVENING_MINUTES = 120  # the last ones of an ordinary day, from whose mean a night fades
HALF_LIFE_MINUTES, LOWEST = 80, 0.12


def with_late_service(
    timeline: Timeline, day: int, days: np.ndarray, counts: np.ndarray, weights: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """`usual` [slots, N, 2], whose late slots come from the `days` that ran as late, or else fade from the evening."""
    in_service = np.append(timeline.in_service, False)[timeline.grid]
    late, daytime = np.flatnonzero(in_service[day] & timeline.is_night), np.flatnonzero(~timeline.is_night)
    if not len(late) or not len(daytime):
        return usual
    clock = timeline.clock
    evening = daytime[-max(EVENING_MINUTES // clock.minutes, 1) :]
    minutes = (late - evening.mean()) % clock.slots_per_day * clock.minutes
    fading = np.maximum(0.5 ** (minutes / HALF_LIFE_MINUTES), LOWEST)[:, None, None]
    ran = np.where(in_service[days][:, late, None, None], counts[:, late], np.nan)
    usual[late] = filled(weighted_mean(weights, ran), fading * weighted_mean(np.ones(len(evening)), usual[evening]))
    return usual
