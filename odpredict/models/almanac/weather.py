"""The weather's effect: a ridge regression of the whole network's hourly counts on rain, warmth and cold."""

import numpy as np

from odpredict.features.arrays import filled
from odpredict.features.day_ahead import smoothed
from odpredict.models.almanac import drafts
from odpredict.models.almanac.logbook import Logbook

NORMAL_DAYS = 14  # warm and cold are relative to these
DEGREES = 10
TERMS = 4
NO_EFFECT = np.zeros((2, TERMS))  # for workdays and for days off
RIDGE, SHARED_RIDGE = 1.0, 0.3  # in days
LARGEST = 0.4  # as a log-ratio


def fit_weather(book: Logbook, days: list[int]) -> np.ndarray:
    """The coefficients, from the weather that was observed."""
    products, moments = np.zeros((2, TERMS + 1, TERMS + 1)), np.zeros((2, TERMS + 1))
    for day in days:
        terms = _terms(book, day, book.weather[book.rows([day])[0]])
        if terms is not None and not book.days.is_special(day):
            counts, expected = book.quiet([day])[0], drafts.plain_day(book, day, day).baseline
            counts, expected = (
                np.nansum(values + 0 * counts + 0 * expected, axis=(1, 2)) for values in (counts, expected)
            )
            change = np.log((counts + 10) / (expected + 10)).clip(-LARGEST, LARGEST)
            terms = np.column_stack([terms, np.ones(len(terms))])  # a trend in ridership is no effect of the weather
            weighted = terms.T * expected / (expected.sum() + 1)
            products[int(book.days.is_off(day))] += weighted @ terms
            moments[int(book.days.is_off(day))] += weighted @ change
    identity = np.eye(TERMS + 1)
    shared = np.linalg.solve(products.sum(axis=0) + SHARED_RIDGE * identity, moments.sum(axis=0))
    return np.linalg.solve(products + RIDGE * identity, (moments + RIDGE * shared)[..., None])[:, :TERMS, 0]


def weather_factor(book: Logbook, coefficients: np.ndarray, day: int, weather: np.ndarray) -> np.ndarray:
    """[24] from the day's `weather` [24, 2]. A day without a forecast is left as it is."""
    if not coefficients.any() or (terms := _terms(book, day, weather)) is None:
        return np.ones(len(weather), np.float32)
    return np.exp((terms @ coefficients[int(book.days.is_off(day))]).clip(-LARGEST, LARGEST), dtype=np.float32)


def _terms(book: Logbook, day: int, weather: np.ndarray) -> np.ndarray | None:
    """[24, TERMS]"""
    if np.isnan(weather[-6:]).all() or np.isnan(weather).all(axis=1).mean() > 0.5:
        return None
    temperature, rain = weather[:, 0], filled(weather[:, 1]).clip(0)
    before = book.weather[book.rows(book.before(day, NORMAL_DAYS)), :, 0]
    differences = (temperature - before)[~np.isnan(temperature - before)]
    warmth = differences.mean() / DEGREES if len(differences) else 0
    all_day = [np.log1p(rain.mean()), max(warmth, 0), max(-warmth, 0)]
    return np.column_stack([np.log1p(smoothed(rain) / 2), np.tile(all_day, (len(rain), 1))])
