"""Hourly weather and air quality, as it was known at different times."""

import numpy as np

FACTORS = ("temperature_c", "precipitation_mm", "aqi", "pm25", "pm10", "so2", "no2", "o3", "co")
HOUR = 3600


class Weather:
    def __init__(self, hours: np.ndarray, known_at: np.ndarray, values: np.ndarray) -> None:
        """One row for each value ever known: times in seconds since 1970, and `values` [rows, factors].

        Rows are sorted by hour and then from the least to the most trusted.
        """
        self._hours, first, counts = np.unique(hours, return_index=True, return_counts=True)
        place = np.repeat(np.arange(len(first)), counts), np.repeat(first + counts - 1, counts) - np.arange(len(hours))
        shape = len(first) + 1, counts.max(initial=1)  # the last hour stands for every hour without a row
        self._known_at = np.full(shape, np.inf)
        self._values = np.full((*shape, len(FACTORS)), np.nan, np.float32)
        self._known_at[place], self._values[place] = known_at, values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weather) and all(
            np.array_equal(table, vars(other)[name], equal_nan=True) for name, table in vars(self).items()
        )

    @classmethod
    def none(cls) -> "Weather":
        return cls(np.empty(0, np.int64), np.empty(0), np.empty((0, len(FACTORS))))

    def best(self, moments: np.ndarray, as_of: np.ndarray) -> np.ndarray:
        """[..., factors] for the hour that contains each moment, from what was known at `as_of`."""
        hour = np.searchsorted(self._hours, moments, side="right") - 1
        hour = np.where(moments < np.append(self._hours, 0)[hour] + HOUR, hour, -1)
        known = self._known_at[hour] <= as_of[..., None]
        values = np.where(known[..., None], self._values[hour], np.float32("nan"))
        most_trusted = np.isnan(values).argmin(axis=-2, keepdims=True)
        return np.take_along_axis(values, most_trusted, axis=-2).squeeze(-2)
