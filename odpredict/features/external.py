"""Eleven external factors by hour: weather, air quality and holidays, as they were known at the issue."""

import math

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.snapshot import FACTORS, Snapshot

AIR = ("aqi", "pm25", "pm10", "so2", "no2", "o3", "co")
EXTERNAL_FACTORS = ("highest_temperature", "lowest_temperature", "rain", *AIR, "holiday")
HOURS_BACK = 2
STALE_HOURS = 3  # for how long the newest value stands in for one that is not known


def external_hours(snapshot: Snapshot, horizons: int) -> np.ndarray:
    """Positions an hour apart, from some hours ago to the hour of the last target or the next."""
    hour = 60 // snapshot.timeline.clock.minutes
    return snapshot.now + hour * np.arange(-HOURS_BACK, math.ceil((horizons - 1) / hour) + 1)


def external_factors(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), EXTERNAL_FACTORS], NaN where a factor is not known."""
    timeline = snapshot.timeline
    hour, day = 60 // timeline.clock.minutes, timeline.day.take(t, mode="clip")
    candidates = snapshot.weather(t[:, None] - hour * np.arange(STALE_HOURS + 1))
    newest = np.take_along_axis(candidates, np.isnan(candidates).argmin(axis=1, keepdims=True), axis=1)[:, 0]
    temperatures = snapshot.weather(timeline.grid[day, ::hour])[..., FACTORS.index("temperature_c")]
    return np.column_stack(
        [
            np.fmax.reduce(temperatures, axis=1),
            np.fmin.reduce(temperatures, axis=1),
            np.log1p(newest[:, FACTORS.index("precipitation_mm")].clip(0)),
            newest[:, [FACTORS.index(name) for name in AIR]],
            timeline.day_type[day] == DayType.HOLIDAY,
        ]
    ).astype(np.float32)
