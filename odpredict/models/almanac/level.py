"""How the last days ran against the usual, and how much of that is expected to last."""

from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.features.day_ahead import beyond, smoothed
from odpredict.models.almanac.logbook import Logbook
from odpredict.models.almanac.usual import DAILY_DECAY, usual_day

RECENT_DAYS, DRIFT_DAYS = 15, 50
HOLIDAY_WEIGHT, NEAR_HOLIDAY_WEIGHT = 0.01, 0.35
ODD_DAY, ODD_HOUR = 0.03, 0.25  # how far one day may move the network's level, and one hour a station's
CLEAR_CHANGE, CLEAR_CHANGE_LASTS = 0.04, 0.25  # more lasts of a station's change beyond this share
DRIFT_LASTS, MOST_DRIFT = 0.25, 0.3
LASTING_DAYS, LASTING_LASTS = 3, 0.6  # a surge or a slump on each of the last days is a new level
FADING = 0.85  # of the last days' part, for each further day of lead
LOWEST = 0.05
TODAY_LASTS, TODAY_FOR_OTHER_TYPE = 0.65, 0.3
FAR_OUT = 0.4  # a share of the usual: little lasts of a day that is this far off, such as a strike
NETWORK_CUSHION, STATION_CUSHION = 0.005, 0.1  # as shares of a day, since its first hour says little


class Departure(NamedTuple):
    """Shares of the usual, from the broadest to the narrowest. Each is what the ones before it leave."""

    network: np.ndarray  # []
    network_hour: np.ndarray  # [24, 1, 2]
    station: np.ndarray  # [N, 2]
    station_hour: np.ndarray  # [24, N, 2]
    surge: np.ndarray  # [24, N, 2] in passengers


class Memory(NamedTuple):
    half_life: float  # days
    other_type: float  # a day off's weight for a workday, and the reverse
    lasts: tuple[float, ...]  # of each part of a `Departure`, by least squares over three cities


LAST_DAYS = Memory(half_life=1, other_type=0.5, lasts=(0.25, 0.35, 0.55, 0.45, 0.12))
LAST_WEEKS = Memory(half_life=4, other_type=0.05, lasts=(0.65, 0.7, 0.35, 0.7, 0.06))


def at_recent_level(book: Logbook, day: int, as_of: int) -> np.ndarray:
    """[24, N, 2] the day's usual counts, moved by what the days before `as_of` say."""
    usual, day_off = usual_day(book, book.days.like(day), as_of), book.days.is_off(day)
    change = DRIFT_LASTS * usual * book.cached(("drift", as_of), lambda: _drift(book, as_of)) if day_off else 0 * usual
    for memory, kept in ((LAST_DAYS, FADING ** max(day - as_of - 1, 0)), (LAST_WEEKS, 1)):
        *shares, surge = (
            lasts * part for lasts, part in zip(memory.lasts, departure(book, as_of, day_off, memory), strict=True)
        )
        change += kept * (sum(shares) * usual + surge)
    change += LASTING_LASTS * book.cached(("lasting", as_of, day_off), lambda: _lasting(book, as_of, day_off))
    clear = beyond(departure(book, as_of, day_off, LAST_DAYS).station, CLEAR_CHANGE)
    return np.maximum(usual + change + CLEAR_CHANGE_LASTS * clear * usual, LOWEST * usual)


def carried_over(book: Logbook, day: int, today: int, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """[N, 2] the factor for a later `day`, from the `counts` of the first cells of `today`, which is not over."""
    whole_day, excess = np.nansum(expected, axis=0), counts - expected[: len(counts)]
    excess, so_far = filled(excess).sum(axis=0), np.where(np.isnan(excess), 0, expected[: len(counts)]).sum(axis=0)
    network = excess.sum() / (so_far.sum() + NETWORK_CUSHION * whole_day.sum() + 100)
    station = (excess - network * so_far) / (so_far + STATION_CUSHION * whole_day + 100)
    lasts = TODAY_LASTS * FADING ** (day - today - 1) * (not book.days.is_holiday(today))
    lasts *= 1 if book.days.is_off(day) == book.days.is_off(today) else TODAY_FOR_OTHER_TYPE
    network, station = (share * np.exp(-np.square(share / FAR_OUT)) for share in (network, station))
    return (1 + lasts * (network + station)).astype(np.float32)


def against_usual(book: Logbook, days: list[int], as_of: int) -> tuple[np.ndarray, np.ndarray]:
    """[days, 24, N, 2] the counts less the usual, and the usual. Both are zero without counts, or with a crowd."""
    usual = np.array([usual_day(book, book.days.like(day), as_of) for day in days], np.float32).reshape(-1, *book.shape)
    excess = book.quiet(days) - usual
    return filled(excess), np.where(np.isnan(excess), 0, usual)


def departure(book: Logbook, as_of: int, day_off: bool, memory: Memory) -> Departure:
    """Of the days before `as_of`, as it bears on a workday or on a day off."""
    return book.cached(("departure", as_of, day_off, memory), lambda: _departure(book, as_of, day_off, memory))


def _departure(book: Logbook, as_of: int, day_off: bool, memory: Memory) -> Departure:
    days = book.before(as_of, RECENT_DAYS)
    by_day, ordinary, surges, usual = _recent(book, as_of)
    weights = np.array([_weight(book, day, day_off, memory) for day in days], np.float32)
    weights *= 0.5 ** (np.arange(len(days), dtype=np.float32)[::-1] / memory.half_life)
    weights /= weights.sum() + 0.05
    order = np.argsort(by_day)
    median = by_day[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)] if days else 0
    network = weights @ np.clip(by_day, median - ODD_DAY, median + ODD_DAY)
    left, usual, surge = (np.tensordot(weights, values, 1) for values in (ordinary, usual, surges))
    network_hour = left.sum(axis=1, keepdims=True) / (usual.sum(axis=1, keepdims=True) + 500)
    left -= network_hour * usual
    station = left.sum(axis=0) / (usual.sum(axis=0) + 200)
    left -= station * usual
    return Departure(np.asarray(network), network_hour, station, smoothed(left) / (smoothed(usual) + 100), surge)


def _recent(book: Logbook, as_of: int) -> tuple[np.ndarray, ...]:
    return book.cached(("recent", as_of), lambda: _split(*against_usual(book, book.before(as_of, RECENT_DAYS), as_of)))


def _lasting(book: Logbook, as_of: int, day_off: bool) -> np.ndarray:
    """[24, N, 2] the least of the last like days' surges, if all went the same way."""
    days, (_, _, surges, _) = book.before(as_of, RECENT_DAYS), _recent(book, as_of)
    like = [place for place, day in enumerate(days) if book.days.is_off(day) == day_off][-LASTING_DAYS:]
    if len(like) < LASTING_DAYS:
        return np.zeros(book.shape, np.float32)
    return surges[like].min(axis=0).clip(0) + surges[like].max(axis=0).clip(max=0)


def _split(excess: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each day's departure for the whole network, and what is left as ordinary noise and as surges."""
    by_day = excess.sum(axis=(1, 2, 3)) / (usual.sum(axis=(1, 2, 3)) + 1)
    left, limit = excess - by_day[:, None, None, None] * usual, ODD_HOUR * usual + 3 * np.sqrt(usual)
    ordinary = np.clip(left, -limit, limit)
    return by_day, ordinary, left - ordinary, usual


def _weight(book: Logbook, day: int, day_off: bool, memory: Memory) -> float:
    weight = HOLIDAY_WEIGHT if book.days.is_holiday(day) else NEAR_HOLIDAY_WEIGHT if book.days.is_special(day) else 1
    return weight * (1 if book.days.is_off(day) == day_off else memory.other_type)


def _drift(book: Logbook, as_of: int) -> np.ndarray:
    """[N, 2] how workdays have grown since the weeks from which a usual day off comes."""
    days = [day for day in book.before(as_of, 2 * DRIFT_DAYS) if not book.days.is_off(day)]
    if not (days := [day for day in days if not book.days.is_special(day)][-DRIFT_DAYS:]):
        return np.zeros(book.shape[1:], np.float32)
    excess, usual = (values.sum(axis=1) for values in against_usual(book, days, as_of))
    weights = DAILY_DECAY ** (days[-1] - np.array(days, np.float32))
    then = np.log1p(excess / (usual + 50)).clip(-MOST_DRIFT, MOST_DRIFT)
    return -np.tensordot(weights / weights.sum(), then, 1)
