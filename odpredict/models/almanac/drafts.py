"""A forecast before its correction: the sum of its parts, the terms of its regression, and how far it may be off."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from odpredict.features import day_ahead, day_so_far
from odpredict.features.arrays import filled, ratio
from odpredict.features.day_ahead import DayAhead, smoothed
from odpredict.features.day_so_far import DaySoFar
from odpredict.models.almanac.analogues import analogues
from odpredict.models.almanac.expectation import large_crowds
from odpredict.models.almanac.following import Load, crowd_load
from odpredict.models.almanac.holidays import calendar_effect
from odpredict.models.almanac.level import against_usual, at_recent_level
from odpredict.models.almanac.logbook import FIRST_DAYS, HOURS, Logbook
from odpredict.models.almanac.usual import usual_day

LIKE_DAYS_WINDOW, NEIGHBOURS = 28, 3
TOUCHED = 0.05  # a crowd touches the cells in which it may be this share of the counts
UNLISTED = 0.5  # a surge of this share of the counts is taken for a crowd
NOISE, COUNTING_NOISE = 0.05, 2  # a share of the counts, and a multiple of Poisson's variance
VISITORS_DOUBT = 0.15  # of a venue's unexplained arrivals, who may leave in any hour
CHANGE_DOUBT = 0.5  # of a change that is expected of the whole network
KNOWN_BY_NOW, STAYS_FRESH = 0.6, 0.6  # of the doubt about the day's level with the last hour's counts; an hour later
NEVER_OPEN = 0.05  # of the profile: a usual count below this is from days whose service had ended


class Regime(IntEnum):
    ORDINARY = 0
    HOLIDAY = 1  # or a day near one
    CROWD = 2


class Draft(NamedTuple):
    """[cells, N, 2] in passengers an hour."""

    start: np.ndarray  # what the regression corrects
    doubt: np.ndarray  # in proportion to the error's standard deviation
    regime: np.ndarray
    terms: np.ndarray  # [terms, cells, N, 2]


class Plain(NamedTuple):
    """A day without its crowds. [24, N, 2]"""

    usual: np.ndarray
    level: np.ndarray  # the usual at the last days' level
    baseline: np.ndarray  # with the calendar too
    noise: np.ndarray  # the standard deviation of like days
    level_doubt: float  # that of the whole day, as a share


def plain_day(book: Logbook, day: int, as_of: int) -> Plain:
    def compute() -> Plain:
        usual, level = usual_day(book, book.days.like(day), as_of), at_recent_level(book, day, as_of)
        if (stand_in := book.stand_in(day)) is not None:
            lacking = np.isnan(usual) | _is_new(book, as_of) | (usual < NEVER_OPEN * stand_in - 1)
            lacking &= ~np.isnan(stand_in)
            usual, level = np.where(lacking, stand_in, usual), np.where(lacking, stand_in, level)
        calendar = calendar_effect(book, day, as_of)
        baseline = level * calendar.factor
        spread = smoothed(_spread(book, book.days.is_off(day), as_of)) / (smoothed(filled(usual)) + 1)
        measured = 1.25 * spread * baseline  # from a mean absolute deviation to a standard one
        noise = np.sqrt((np.square(measured) + np.square(NOISE * baseline) + COUNTING_NOISE * baseline) / 2)
        network_change = abs(np.nansum(baseline) - np.nansum(usual)) / (np.nansum(baseline) + 1)
        return Plain(usual, level, baseline, noise, float(np.hypot(calendar.doubt, CHANGE_DOUBT * network_change)))

    return book.cached(("plain", day, as_of), compute)


def ahead(book: Logbook, day: int, as_of: int) -> Draft:
    """The day's 24 hours, from the days before `as_of`."""

    def compute() -> Draft:
        plain = plain_day(book, day, as_of)
        load = crowd_load(book, day, as_of, plain.baseline)
        context = DayAhead(filled(plain.baseline), filled(plain.baseline * (1 - ratio(plain.usual, plain.level))))
        variance = np.square(plain.noise) + np.square(plain.level_doubt * plain.baseline) + load.variance
        regime = regime_of(book, day, np.arange(HOURS), plain.baseline, load.mean + np.sqrt(load.variance))
        terms = np.stack([term.build(context) for term in day_ahead.TERMS.values()])
        return Draft(plain.baseline + load.mean, np.sqrt(variance), regime, terms)

    return book.cached(("ahead", day, as_of), compute)


def rest_of_day(
    book: Logbook, day: int, as_of: int, baseline: np.ndarray, counts: np.ndarray, load: Load, cells: np.ndarray
) -> Draft:
    """Some later `cells` of a day with the `baseline` [all cells, N, 2], from the `counts` of its first cells."""
    per_hour, seen = len(baseline) // HOURS, len(counts)
    plain, hours = plain_day(book, day, as_of), cells // per_hour
    excess = counts - baseline[:seen] - load.mean[:seen]
    counted_baseline, counted_crowd = (
        _hours_back(np.where(np.isnan(excess), 0, values[:seen]), per_hour) for values in (baseline, load.mean)
    )
    excess = _hours_back(filled(excess), per_hour)
    plain_share = (counted_baseline + 1) / (counted_baseline + counted_crowd + 1)
    today = DaySoFar(
        excess=excess,
        expected=counted_baseline + counted_crowd,
        plain=plain_share,
        baseline=per_hour * baseline[cells],
        crowd=per_hour * load.mean[cells],
        noise=filled(plain.noise[hours]),
        is_rare=book.days.is_special(day),
        analogues=analogues(book, day, as_of, excess * np.square(plain_share), seen / per_hour, hours),
        large_crowd=large_crowds(book, as_of),
        still_to_come=np.nansum(baseline[seen:], axis=0),
        hours_ahead=hours_ahead(cells, seen, per_hour)[:, None, None],
        neighbours=book.cached("neighbours", lambda: np.argsort(book.kilometres, kind="stable")[:, 1 : NEIGHBOURS + 1]),
    )
    fresh, crowd_doubt = STAYS_FRESH ** (today.hours_ahead - 1), per_hour * np.sqrt(load.variance[cells])
    variance = np.square(plain.noise[hours] / (plain.baseline[hours] + 1) * (today.baseline + 1))
    variance += np.square(plain.level_doubt * (1 - KNOWN_BY_NOW * fresh) * today.baseline)
    variance += np.square(crowd_doubt) + np.square(0.15 * today.crowd)
    variance += np.square(0.3 * fresh * today.excess[0]) + np.square(0.3 * (today.start - today.baseline - today.crowd))
    variance += np.square(VISITORS_DOUBT * today.travelling_back(today.excess).clip(0) * (today.large_crowd > 0))
    # An unlisted crowd counts too, but for shorter intervals, where other models see its turns sooner.
    unlisted = today.own.surge[0] * (today.own.surge[0] > UNLISTED * today.expected[0]) * (per_hour == 1)
    regime = regime_of(book, day, hours, today.baseline, today.crowd + crowd_doubt + fresh * unlisted)
    return Draft(today.start, np.sqrt(variance), regime, today.terms)


def hours_ahead(cells: np.ndarray, seen: int, per_hour: int) -> np.ndarray:
    """From the middle of the last hour that was counted to each cell's, and at least 1."""
    return np.maximum((cells - seen + 0.5) / per_hour + 0.5, 1).astype(np.float32)


def _is_new(book: Logbook, as_of: int) -> np.ndarray:
    """[N, 1] the stations that have counts for less than a week, while others have more."""
    counted = (~np.isnan(book.counts[book.rows(book.before(as_of, LIKE_DAYS_WINDOW))])).any(axis=(1, 3)).sum(axis=0)
    return (counted < min(FIRST_DAYS, counted.max() / 2))[:, None]


def _hours_back(values: np.ndarray, per_hour: int) -> np.ndarray:
    hours = max(-(-len(values) // per_hour), day_so_far.LEAST_HOURS)
    newest_first = np.zeros((hours * per_hour, *values.shape[1:]), np.float32)
    newest_first[: len(values)] = values[::-1]
    return newest_first.reshape(hours, per_hour, *values.shape[1:]).sum(axis=1)


def regime_of(book: Logbook, day: int, hours: np.ndarray, baseline: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    otherwise = Regime.HOLIDAY if book.days.is_special(day) else Regime.ORDINARY
    is_crowd = (crowd > TOUCHED * baseline + day_ahead.CUSHION) | book.around_crowds(day)[hours]
    return np.where(is_crowd, Regime.CROWD, otherwise).astype(np.int8)


def _spread(book: Logbook, day_off: bool, as_of: int) -> np.ndarray:
    """[24, N, 2] the mean distance from the usual of the last workdays, or days off."""

    def compute() -> np.ndarray:
        days = [other for other in book.before(as_of, LIKE_DAYS_WINDOW) if not book.days.is_holiday(other)]
        days = [other for other in days if book.days.is_off(other) == day_off] or days
        excess, usual = against_usual(book, days, as_of)
        return np.abs(excess).sum(axis=0) / ((usual > 0).sum(axis=0, dtype=np.float32).clip(2) - 1)

    return book.cached(("spread", day_off, as_of), compute)
