"""The trips of one day, passenger by passenger."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from odpredict.domain.calendar import Day, DayType
from odpredict.domain.clock import Clock
from odpredict.simulation.city import City

STEP = 300  # seconds
TRIP_STREAM, MOOD_STREAM = 2, 3
WORK, OUTING, ERRAND = range(3)
RETURNING = np.array([0.92, 0.85, 0], np.float32)
# First trips of each purpose, as shares of all trips on a workday.
VOLUME = {
    DayType.WORKDAY: (0.30, 0.13, 0.185),
    DayType.WEEKEND_START: (0.06, 0.24, 0.17),
    DayType.WEEKEND_END: (0.04, 0.21, 0.15),
    DayType.HOLIDAY: (0.03, 0.22, 0.13),
}
# For each purpose, its peaks as (hour, width, height), and a floor that lasts all night.
PEAKS: tuple[list[tuple[float, float, float]], ...] = (
    [(8.0, 0.7, 1), (9.5, 1.6, 0.12)],
    [(10.8, 1.8, 1), (14.5, 2, 0.8), (18.8, 1.2, 0.7)],
    [(14.5, 4.5, 1)],
)
FLOOR = (0.002, 0.03, 0.2)
DOWNPOUR_LOSS = np.array([0.2, 0.5, 0.4], np.float32)  # the share of each purpose that stays away in heavy rain


class Trips(NamedTuple):
    """Times are seconds since 1970."""

    card: np.ndarray
    origin: np.ndarray
    destination: np.ndarray
    taste: np.ndarray  # which of the city's sets of routes the passenger follows
    entered: np.ndarray
    boarded: np.ndarray
    exited: np.ndarray

    def where(self, chosen: np.ndarray) -> "Trips":
        return Trips(*(column[chosen] for column in self))

    @staticmethod
    def joined(parts: list["Trips"]) -> "Trips":
        return Trips(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


def tally(times: np.ndarray, keys: np.ndarray, first: int, step: int, shape: tuple[int, int]) -> np.ndarray:
    """[steps, keys] how many of `times` fall into each step from `first` on."""
    row = (times - first) // step
    inside = (row >= 0) & (row < shape[0])
    return np.bincount(row[inside] * shape[1] + keys[inside], minlength=shape[0] * shape[1]).reshape(shape)


def day_steps(clock: Clock, day: Day) -> np.ndarray:
    """When each step of a whole service day starts."""
    span = clock.whole_day(day.date)
    return np.arange(clock.epoch(span.start), clock.epoch(span.stop), STEP)


def day_trips(city: City, clock: Clock, day: Day, trips_per_day: int, rain: np.ndarray, seed: int) -> Trips:
    """`rain` has the millimetres an hour for each of `day_steps`."""
    rng = np.random.default_rng([seed, TRIP_STREAM, day.date.toordinal()])
    steps, stations = day_steps(clock, day), len(city.network)
    hours = _wall_hours(clock, steps)
    level, allure = _mood(city, day, seed)
    shares = city.shares * allure
    timing = _timing(hours - rng.normal(0, 0.06)) * (trips_per_day * np.array(VOLUME[day.type]))[:, None]
    rates = (shares.sum(axis=2) * level)[..., None] * timing[:, None] * _swings(city, len(steps), rng)
    cell = np.repeat(np.arange(rates.size, dtype=np.int32), rng.poisson(rates).ravel())
    row, step = np.divmod(cell, len(steps))
    purpose, origin = np.divmod(row, stations)
    # One search draws every destination: the cumulative shares of row r run from r to r + 1.
    cumulative = shares.cumsum(axis=2).reshape(-1, stations)
    cumulative = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]
    destination = np.searchsorted(cumulative.ravel(), row + rng.uniform(1e-9, 1 - 1e-9, len(row))) - row * stations
    card = np.arange(len(row), dtype=np.int32) * 2 + day.date.toordinal() % 2  # never in use on two days running
    out = travel(city, card, origin, destination, steps[step] + rng.integers(STEP, size=len(row)), rng)

    returns = rng.random(len(row), np.float32) < RETURNING[purpose]
    there, why = out.where(returns), purpose[returns]
    evening = steps[hours.searchsorted(17)] + rng.normal(0, 400) + 1800 * rng.standard_gamma(2.6, len(why))
    stay = there.exited + 600 + 3600 * rng.standard_gamma(2.5, len(why))
    leaves = np.where((why == WORK) & (evening > there.exited + 3600), evening, stay).astype(np.int64)
    back = travel(city, there.card, there.destination, there.origin, leaves, rng)

    trips, purpose = Trips.joined([out, back]), np.concatenate([purpose, why])
    wetness = (1 - np.exp(-rain / 1.5)).astype(np.float32).take((trips.entered - steps[0]) // STEP, mode="clip")
    return trips.where(rng.random(len(purpose), np.float32) >= DOWNPOUR_LOSS[purpose] * wetness)


def _wall_hours(clock: Clock, steps: np.ndarray) -> np.ndarray:
    """The local time of each step in hours, going on past 24."""
    starts = map(clock.start, (clock.containing(steps)).tolist())
    hours = np.array([start.hour + start.minute / 60 for start in starts])
    return np.unwrap(hours + (steps - clock.epoch(clock.containing(steps))) / 3600, period=24)


def _timing(hours: np.ndarray) -> np.ndarray:
    """[purpose, step] the share of a day's first trips."""
    curves = [
        floor + sum(height * np.exp(-0.5 * (((hours - at + 12) % 24 - 12) / width) ** 2) for at, width, height in peaks)
        for peaks, floor in zip(PEAKS, FLOOR, strict=True)
    ]
    return np.array(curves) / np.sum(curves, axis=1, keepdims=True)


def _mood(city: City, day: Day, seed: int) -> np.ndarray:
    """[2, N] how much more than usual each station sends and attracts today. Some lingers from earlier days."""
    noise = np.zeros((2, len(city.network)))
    for age, weight in enumerate((0.8, 0.5, 0.33)):
        rng = np.random.default_rng([seed, MOOD_STREAM, day.date.toordinal() - age])
        noise += weight * (rng.normal(0, 0.025) + rng.normal(0, 0.06, noise.shape))
    return np.exp(noise)


def _swings(city: City, steps: int, rng: np.random.Generator) -> np.ndarray:
    """[N, step] surges and lulls of an hour or two: of the whole network, of each line and of each station."""
    width = 3600 / STEP
    noise = gaussian_filter1d(rng.normal(size=(2 * len(city.line) + 1, steps)), width, mode="wrap")
    noise *= np.sqrt(2 * np.sqrt(np.pi) * width)
    return np.exp(0.04 * noise[-1] + 0.05 * noise[len(city.line) + city.line] + 0.07 * noise[: len(city.line)])


def travel(
    city: City,
    card: np.ndarray,
    origin: np.ndarray,
    destination: np.ndarray,
    entered: np.ndarray,
    rng: np.random.Generator,
) -> Trips:
    taste = (card // 2 % len(city.routes)).astype(np.int8)
    boarded = entered + rng.integers(45, 315, len(card))
    exited = (
        boarded
        + (60 * city.ride_minutes[taste, origin, destination]).astype(np.int64)
        + rng.integers(30, 150, len(card))
    )
    return Trips(card, origin.astype(np.int16), destination.astype(np.int16), taste, entered, boarded, exited)
