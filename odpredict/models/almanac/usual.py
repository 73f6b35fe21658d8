"""The usual day: a robust, recency-weighted mean of like days, which neither crowds nor unlisted surges enter."""

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features.arrays import filled, ratio
from odpredict.models.almanac.days import Days, Like
from odpredict.models.almanac.logbook import Logbook

WINDOW, MOST_DAYS, NEGLIGIBLE = 112, 20, 0.004
DAILY_DECAY = 0.975
# What a day is worth beside one of the same weekday.
OTHER_MIDWEEK, OTHER_WEEK_START, OTHER_WEEK_END, OTHER_DAY_OFF, OTHER_TYPE = 0.15, 0.05, 0.02, 1e-3, 1e-6
NEAR_HOLIDAY = 0.2
CROWDED, SURGING = np.float32(0.01), np.float32(0.02)  # such hours count only where there are no others
MOSTLY = 0.7  # of the like days have a crowd in an hour, as with a fixture on every Saturday
SURGE_FACTOR, LOW_QUANTILE = 1.8, 0.4
OUTLIER_SHARE, REWEIGHTINGS = 0.12, 2  # a count this far from the mean starts to lose weight


def usual_day(book: Logbook, like: Like, as_of: int, stations: tuple[int, ...] | None = None) -> np.ndarray:
    """[24, N, 2] from the days before `as_of`. NaN where they have no counts."""
    last = book.before(as_of, 1)
    return book.cached(("usual", like, *last, stations), lambda: _usual_day(book, like, as_of, stations))


def _usual_day(book: Logbook, like: Like, as_of: int, stations: tuple[int, ...] | None) -> np.ndarray:
    some = slice(None) if stations is None else list(stations)
    if not (days := book.before(as_of, WINDOW)):
        return book.on(as_of)[:, some] * np.nan
    weights = np.array([_likeness(book.days, like, day) for day in days]) * DAILY_DECAY ** np.arange(len(days))[::-1]
    best = np.argsort(-weights, kind="stable")[:MOST_DAYS]
    best = best[weights[best] > NEGLIGIBLE * weights.max()]
    rows = book.rows([days[place] for place in best])
    counts, crowded = (np.stack([values[row][:, some] for row in rows]) for values in (book.counts, book.crowded))
    for place in np.flatnonzero((crowded.mean(axis=0) > MOSTLY).any(axis=(0, 2))).tolist():
        quiet = _without_crowds(book, like, days, stations[place] if stations else place)[best]
        counts[:, :, place] = np.where(
            crowded[:, :, place], np.minimum(counts[:, :, place], filled(quiet, np.inf)), counts[:, :, place]
        )
    by_day = (weights[best] / weights.max()).astype(np.float32)[:, None, None, None]
    by_cell = by_day * np.where(crowded, CROWDED, 1) * np.where(_is_surge(counts), SURGING, 1) * ~np.isnan(counts)
    return _robust_mean(filled(counts), by_cell)


def _without_crowds(book: Logbook, like: Like, days: list[int], station: int) -> np.ndarray:
    """[days, 24, 2] a venue's counts by the other stations', from its share on other days, or else in other hours."""
    rows = book.rows(days)
    own, crowded = book.counts[rows, :, station], book.crowded[rows, :, station]
    others = book.totals[rows] - filled(own) + 1
    same_type = np.array([book.days.is_off(day) for day in days]) == (like.type != DayType.WORKDAY)
    weights = np.where(same_type, 1, 0.05)[:, None, None] * ~crowded * ~np.isnan(own)
    above, below = ((weights * values).sum(axis=0) for values in (filled(own), others))
    return others * ratio(above + 1e-4 * above.sum(axis=0), below + 1e-4 * below.sum(axis=0))


def _likeness(days: Days, like: Like, day: int) -> float:
    other = days.like(day)
    if days.type(day) != like.type:
        return OTHER_DAY_OFF if days.is_off(day) and like.type != DayType.WORKDAY else OTHER_TYPE
    if other.weekday == like.weekday:
        likeness = 1.0
    elif other.ends_week or like.ends_week:
        likeness = OTHER_WEEK_END
    else:
        likeness = OTHER_WEEK_START if other.starts_week or like.starts_week else OTHER_MIDWEEK
    return likeness * (NEAR_HOLIDAY if days.is_special(day) else 1)


def _is_surge(counts: np.ndarray) -> np.ndarray:
    """Hours far above most other days, after allowing for a station that was busier all day."""
    known = ~np.isnan(counts)
    place = (LOW_QUANTILE * known.sum(axis=0, keepdims=True)).astype(int)
    low = filled(np.take_along_axis(np.sort(counts, axis=0), place, axis=0))
    log_ratios = filled(np.log((counts + 10) / (low + 10)))
    all_day = (log_ratios * low).sum(axis=1, keepdims=True) / ((low * known).sum(axis=1, keepdims=True) + 1)
    return counts > SURGE_FACTOR * low * np.exp(np.maximum(all_day, 0)) + 5 * np.sqrt(low) + 10


def _robust_mean(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = ratio((weights * counts).sum(axis=0), weights.sum(axis=0))
    for _ in range(REWEIGHTINGS):
        tolerance = OUTLIER_SHARE * mean + np.sqrt(mean) + 1
        trusted = weights / (1 + np.square((counts - mean) / tolerance))
        mean = ratio((trusted * counts).sum(axis=0), trusted.sum(axis=0))
    return mean
