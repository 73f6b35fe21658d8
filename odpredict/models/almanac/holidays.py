"""The calendar's effect: holidays and the days around them, and last year's season.

It is a Bayesian regression on a day's `Traits`, solved as weights for the earlier days that share some.
"""

from datetime import date
from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.features.day_ahead import beyond, smoothed
from odpredict.models.almanac.days import Traits
from odpredict.models.almanac.level import at_recent_level
from odpredict.models.almanac.logbook import FIRST_DAYS, Logbook

# As log-ratios, before any such day has been seen. A holiday is measured against the quieter day of the weekend.
PRIOR = np.array(
    Traits(
        holiday=0.1,
        eve_of_holiday=-0.03,
        eve_of_long_weekend=-0.02,
        bridge_day=-0.1,
        long_weekend_start=-0.05,
        weekend_after_holiday=-0.08,
        between_holidays=-0.1,
        long_holiday=-0.25,
        year_end=-0.12,
        year_end_eve=-0.1,
        year_end_holiday=-0.35,
    )
)
# How much each trait's effect may differ from that, as a variance in units of SPREAD squared.
VARIANCE = np.array(
    Traits(
        holiday=1,
        holiday_before_day_off=0.4,
        eve_of_holiday=0.3,
        eve_of_long_weekend=0.1,
        back_to_work=0.1,
        bridge_day=0.3,
        short_week=0.1,
        long_weekend_start=0.2,
        long_weekend_end=0.2,
        weekend_before_holiday=0.3,
        weekend_after_holiday=0.5,
        between_holidays=0.4,
        long_holiday=1.5,
        year_end=1,
        year_end_eve=1.5,
        year_end_holiday=3,
    )
)
SPREAD = 0.15
ANNIVERSARY = 0.8  # of a day's own peculiarity returns on the same occasion in other years
SAME_BREAK, BREAK_DAYS = 0.15, 4  # a variance that days close together share
NETWORK_NOISE, STATION_NOISE = 1.3, 4.0
MOST_DAYS = 24
YEAR, SEASON_THRESHOLD, SEASON_RETURNS = 364, 0.04, 0.7


class Effect(NamedTuple):
    factor: np.ndarray  # broadcasts to [24, N, 2]
    doubt: float = 0  # its standard deviation, as a share


def calendar_effect(book: Logbook, day: int, as_of: int) -> Effect:
    if not book.days.is_special(day):
        change = _season(book, day, as_of)
        return Effect(np.exp(np.float32(change)), abs(change) / 2)
    earlier = np.array([other for other in special_days(book) if other < as_of], int)
    likeness = _covariance(book, [day], earlier.tolist())[0]
    order = np.argsort(-likeness, kind="stable")[:MOST_DAYS]
    days = earlier[order[likeness[order] > 0]].tolist()
    between, towards = _covariance(book, days, days), _covariance(book, [day], days)[0]
    noise = np.diag([_peculiarity(book, other) for other in days])
    for_network, for_stations = (np.linalg.solve(between + k * noise, towards) for k in (NETWORK_NOISE, STATION_NOISE))
    effect = np.full(book.shape, PRIOR @ book.days.traits(day), np.float32)
    for other, network_weight, station_weight in zip(days, for_network, for_stations, strict=True):
        network, stations = departure(book, other)
        effect += network_weight * (network - PRIOR @ book.days.traits(other)) + station_weight * stations
    variance = _covariance(book, [day], [day])[0, 0] - for_network @ towards + _peculiarity(book, day) / 2
    return Effect(np.exp(effect), SPREAD * float(np.sqrt(max(variance, 0))))


def special_days(book: Logbook) -> list[int]:
    """Those that can be learned from, the newest first."""
    days = {*book.dates[FIRST_DAYS:].tolist(), *(key for key in book.remembered if isinstance(key, int))}
    return sorted(filter(book.days.is_special, days), reverse=True)


def _covariance(book: Logbook, days: list[int], others: list[int]) -> np.ndarray:
    ours, theirs = (np.reshape([book.days.traits(day) for day in some], (-1, len(PRIOR))) for some in (days, others))
    returns = [_is_anniversary(book, day, other) * _peculiarity(book, day) for day in days for other in others]
    same_break = SAME_BREAK * np.exp(-np.abs(np.subtract.outer(days, others)) / BREAK_DAYS)
    return ours * VARIANCE @ theirs.T + ANNIVERSARY * np.reshape(returns, (len(days), len(others))) + same_break


def _is_anniversary(book: Logbook, day: int, other: int) -> bool:
    """The same date, or the same place among holidays that move by a few days from year to year."""
    first, second = date.fromordinal(day), date.fromordinal(other)
    if (first.month, first.day) == (second.month, second.day):
        return book.days.is_holiday(day) == book.days.is_holiday(other)
    years = round((day - other) / 365.25)
    return years != 0 and abs(day - other - 365.25 * years) < 7 and book.days.traits(day) == book.days.traits(other)


def _peculiarity(book: Logbook, day: int) -> float:
    """The variance of what its traits do not explain."""
    return float(VARIANCE @ np.square(book.days.traits(day)) / 3 + 0.05)


def departure(book: Logbook, day: int) -> tuple[np.ndarray, np.ndarray]:
    """Log-ratios of a day to what was expected without the calendar: the network's by hour, and the stations' to it."""
    return book.remembered.get(day) or book.cached(("special day", day), lambda: _departure(book, day))


def _departure(book: Logbook, day: int) -> tuple[np.ndarray, np.ndarray]:
    counts, expected = _compared(book, day, day)
    network = np.log((counts.sum(axis=1, keepdims=True) + 100) / (expected.sum(axis=1, keepdims=True) + 100))
    expected *= np.exp(network)
    all_day = np.log((counts.sum(axis=0) + 100) / (expected.sum(axis=0) + 100))
    expected *= np.exp(all_day)
    by_hour = np.log((counts + 0.3 * smoothed(counts) + 30) / (expected + 0.3 * smoothed(expected) + 30))
    return network.clip(-1.5, 1.5), all_day.clip(-1.5, 1.5) + by_hour.clip(-1, 1)


def _season(book: Logbook, day: int, as_of: int) -> float:
    """A clear change that the same days a year ago brought, such as the start of the school holidays."""
    days = [other for other in range(day - YEAR - 1, day - YEAR + 2) if book.has(other) and other < as_of]
    days = [other for other in days if not book.days.is_special(other)]
    if len(days) < 2 or len(book.before(as_of - YEAR, 14)) < 14:
        return 0
    totals = np.array([[values.sum() for values in _compared(book, other, as_of - YEAR)] for other in days]) + 100
    changes = beyond(np.log(totals[:, 0] / totals[:, 1]), SEASON_THRESHOLD)
    return SEASON_RETURNS * float(np.median([*changes, 0][:3]))  # a single odd day, such as a strike, does not return


def _compared(book: Logbook, day: int, as_of: int) -> tuple[np.ndarray, np.ndarray]:
    counts, expected = book.quiet([day])[0], at_recent_level(book, day, as_of)
    both = ~np.isnan(counts + expected)
    return filled(counts) * both, filled(expected) * both
