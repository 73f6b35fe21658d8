"""A forecast before its correction: the sum of its parts, the inputs of the trees, and how far it may be off."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from odpredict.features import day_ahead, day_so_far
from odpredict.features.arrays import filled
from odpredict.features.day_ahead import DayAhead, LikeDays, smoothed, table
from odpredict.features.day_so_far import DaySoFar
from odpredict.models.almanac.analogues import analogues
from odpredict.models.almanac.crowds import large_crowds
from odpredict.models.almanac.following import Load, crowd_load
from odpredict.models.almanac.holidays import calendar_effect
from odpredict.models.almanac.level import against_usual, at_recent_level
from odpredict.models.almanac.logbook import FIRST_DAYS, HOURS, Logbook
from odpredict.models.almanac.usual import usual_day

LIKE_DAYS_WINDOW, NEIGHBOURS = 28, 3
TOUCHED = 0.05  # a crowd touches the cells in which it may be this share of the counts
NOISE, COUNTING_NOISE = 0.05, 2  # a share of the counts, and a multiple of Poisson's variance
CHANGE_DOUBT = 0.5  # of a change that is expected of the whole network
KNOWN_BY_NOW, STAYS_FRESH = 0.6, 0.6  # of the doubt about the day's level with the last hour's counts; an hour later
NEVER_OPEN = 0.05  # of the profile: a usual count below this is from days whose service had ended


class Regime(IntEnum):
    ORDINARY = 0
    HOLIDAY = 1  # or a day near one
    CROWD = 2


class Draft(NamedTuple):
    """[cells, N, 2] in passengers an hour."""

    start: np.ndarray  # what the trees correct
    crowd: np.ndarray  # its part of that
    scale: np.ndarray  # the unit of the correction
    doubt: np.ndarray  # in proportion to the error's standard deviation
    regime: np.ndarray
    inputs: np.ndarray  # [cells, N, 2, features]; for the rest of a day, the last are its terms in units of `scale`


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
            lacking = (np.isnan(usual) | _is_new(book, as_of) | (usual < NEVER_OPEN * stand_in - 1)) & ~np.isnan(
                stand_in
            )
            usual, level = np.where(lacking, stand_in, usual), np.where(lacking, stand_in, level)
        calendar = calendar_effect(book, day, as_of)
        baseline, like = level * calendar.factor, _like_days(book, day, as_of)
        measured = 1.25 * smoothed(like.spread) / (smoothed(filled(usual)) + 1) * baseline
        noise = np.sqrt((np.square(measured) + np.square(NOISE * baseline) + COUNTING_NOISE * baseline) / 2)
        network_change = abs(np.nansum(baseline) - np.nansum(usual)) / (np.nansum(baseline) + 1)
        return Plain(usual, level, baseline, noise, float(np.hypot(calendar.doubt, CHANGE_DOUBT * network_change)))

    return book.cached(("plain", day, as_of), compute)


def ahead(book: Logbook, day: int, as_of: int) -> Draft:
    """The day's 24 hours, from the days before `as_of`."""

    def compute() -> Draft:
        plain = plain_day(book, day, as_of)
        load = crowd_load(book, day, as_of, plain.baseline)
        context = DayAhead(
            *(plain.usual, plain.level, plain.baseline, load.mean, np.sqrt(load.variance)),
            like_days=_like_days(book, day, as_of),
            day_type=book.days.type(day),
            weekday=day % 7,
            lead_days=day - as_of,
        )
        variance = np.square(plain.noise) + np.square(plain.level_doubt * plain.baseline) + load.variance
        regime = _regime(book, day, plain.baseline, load.mean + context.crowd_doubt)
        inputs = table(day_ahead.FEATURES, context, book.shape)
        return Draft(plain.baseline + load.mean, load.mean, context.scale, np.sqrt(variance), regime, inputs)

    return book.cached(("ahead", day, as_of), compute)


def rest_of_day(
    book: Logbook, day: int, as_of: int, baseline: np.ndarray, counts: np.ndarray, load: Load, cells: np.ndarray
) -> Draft:
    """Some later `cells` of a day with the `baseline` [all cells, N, 2], from the `counts` of its first cells."""
    per_hour, seen = len(baseline) // HOURS, len(counts)
    plain, morning, hours = plain_day(book, day, as_of), ahead(book, day, as_of), cells // per_hour
    excess = counts - baseline[:seen] - load.mean[:seen]
    counted_baseline, counted_crowd = (
        _hours_back(np.where(np.isnan(excess), 0, values[:seen]), per_hour) for values in (baseline, load.mean)
    )
    excess, plain_share = (
        _hours_back(filled(excess), per_hour),
        (counted_baseline + 1) / (counted_baseline + counted_crowd + 1),
    )
    today = DaySoFar(
        excess=excess,
        expected=counted_baseline + counted_crowd,
        plain=plain_share,
        baseline=per_hour * baseline[cells],
        crowd=per_hour * load.mean[cells],
        crowd_doubt=per_hour * np.sqrt(load.variance[cells]),
        analogues=analogues(book, day, as_of, excess * np.square(plain_share), seen / per_hour, hours),
        large_crowd=large_crowds(book, as_of),
        still_to_come=np.nansum(baseline[seen:], axis=0),
        hours_ahead=hours_ahead(cells, seen, per_hour)[:, None, None],
        neighbours=book.cached("neighbours", lambda: np.argsort(book.kilometres, kind="stable")[:, 1 : NEIGHBOURS + 1]),
    )
    fresh = STAYS_FRESH ** (today.hours_ahead - 1)
    variance = np.square(plain.noise[hours] / (plain.baseline[hours] + 1) * (today.baseline + 1))
    variance += np.square(plain.level_doubt * (1 - KNOWN_BY_NOW * fresh) * today.baseline)
    variance += np.square(today.crowd_doubt) + np.square(0.15 * today.crowd)
    variance += np.square(0.3 * fresh * today.excess[0]) + np.square(0.3 * (today.start - today.baseline - today.crowd))
    regime = _regime(book, day, today.baseline, today.crowd + today.crowd_doubt)
    own, terms = table(day_so_far.FEATURES, today, today.baseline.shape), np.moveaxis(today.terms / today.scale, 0, -1)
    inputs = np.concatenate([morning.inputs[hours], own, terms], axis=-1)
    return Draft(today.start, today.crowd, today.scale, np.sqrt(variance), regime, inputs)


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


def _regime(book: Logbook, day: int, baseline: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    otherwise = Regime.HOLIDAY if book.days.is_special(day) else Regime.ORDINARY
    return np.where(crowd > TOUCHED * baseline + day_ahead.CUSHION, Regime.CROWD, otherwise).astype(np.int8)


def _like_days(book: Logbook, day: int, as_of: int) -> LikeDays:
    def compute() -> LikeDays:
        days = [other for other in book.before(as_of, LIKE_DAYS_WINDOW) if not book.days.is_holiday(other)]
        if not (days := [other for other in days if book.days.is_off(other) == book.days.is_off(day)] or days):
            return LikeDays(*np.zeros((len(LikeDays._fields), *book.shape), np.float32))
        excess, usual = against_usual(book, days, as_of)
        same = [place for place, other in enumerate(days) if book.days.like(other) == book.days.like(day)] or [-1]
        ratios = excess[-3:] / (usual[-3:] + 2 * day_ahead.CUSHION)
        step = np.diff(ratios, axis=1, prepend=np.float32(0)).mean(axis=0)
        spread = np.abs(excess).sum(axis=0) / ((usual > 0).sum(axis=0, dtype=np.float32).clip(2) - 1)
        return LikeDays(excess[-1], np.median(excess[-5:], axis=0), excess[same[-1]], spread, step)

    return book.cached(("like days", book.days.like(day), as_of), compute)
