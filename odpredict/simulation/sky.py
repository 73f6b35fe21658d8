"""Made-up weather: any hour follows from the seed alone."""

import numpy as np

from odpredict.snapshot.weather import HOUR

WEATHER_STREAM = 1
SPELL_HOURS = 7


def weather(seed: int, hours: np.ndarray, utc_offset: float) -> np.ndarray:
    """[hours, FACTORS] for hours that start at these seconds since 1970. It rains in about one hour of seven."""
    wet, warm, dirty = _spells(seed, hours // HOUR).T
    rain = 5 * np.maximum(wet - 1.05, 0)
    local = (hours + utc_offset) / HOUR
    season, daytime = -np.cos(2 * np.pi * (local / 24 - 15) / 365.25), np.cos(2 * np.pi * (local - 15) / 24)
    temperature = 15 + 9 * season + 4 * daytime + 1.5 * warm - np.minimum(rain, 2)
    haze = np.exp(0.4 * dirty - 0.1 * rain)
    pollutants = haze[:, None] * [70, 21, 40, 8, 30, 55, 500]
    return np.column_stack([temperature, rain, pollutants]).round(1)


def _spells(seed: int, hours: np.ndarray) -> np.ndarray:
    """[hours, 3] standard normal values that change over some hours."""
    recent = hours[:, None] - np.arange(SPELL_HOURS)
    days, day = np.unique(recent // 24, return_inverse=True)
    noise = np.array([np.random.default_rng([seed, WEATHER_STREAM, number]).normal(size=(24, 3)) for number in days])
    return noise.reshape(-1, 24, 3)[day, recent % 24].sum(axis=1) / np.sqrt(SPELL_HOURS)
