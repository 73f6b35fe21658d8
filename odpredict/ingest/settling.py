"""One interval of one file, from its rows to the records that are stored."""

import numpy as np

from odpredict.ingest import records
from odpredict.ingest.account import Account
from odpredict.ingest.records import ANONYMOUS, PERIOD

# `part` tells apart rows of one series that are parts of a sum, and `row` is the line in the file.
READ_PERIOD = np.dtype([*PERIOD.descr, ("part", "<u8"), ("row", "<u4")])
CONTRADICTED = (
    "a later row has other counts for the same time and place. If they are parts of a sum, name the column "
    "that tells them apart as `device`"
)


def settle(kind: str, held: np.ndarray, account: Account) -> np.ndarray:
    if kind == "taps":
        return _with_made_up_cards(held)
    if kind == "trips":
        return held
    when = held["minute"].astype(np.uint16) << 8 | held["minutes"]
    order = np.lexsort((held["series"], when))
    if records.firsts(when.take(order), held["series"].take(order)).all():
        return _as_stored(held.take(order))
    return _summed(_without_repeats(held, account))


def _with_made_up_cards(taps: np.ndarray) -> np.ndarray:
    """Each blank or shared card becomes one that pairs with nothing: the same in any file, for the nth like tap."""
    anonymous = np.flatnonzero(taps["event"] & ANONYMOUS)
    if not len(anonymous):
        return taps
    taps = taps.copy()
    taps["event"] &= ~ANONYMOUS
    cards = records.mix(taps["card"][anonymous], taps["event"][anonymous])
    occurrence = records.occurrences(cards)
    taps["card"][anonymous] = np.where(occurrence > 0, records.mix(cards, occurrence), cards)
    return taps


def _without_repeats(periods: np.ndarray, account: Account) -> np.ndarray:
    """Of the rows for one key and measure the last counts. An earlier one is a duplicate, or contradicts it."""
    lacks = periods["values"] < 0
    when = periods["minute"].astype(np.uint16) << 8 | periods["minutes"] << 2 | lacks[:, 0] << 1 | lacks[:, 1]
    order = len(periods) - 1 - np.lexsort((periods["part"][::-1], periods["series"][::-1], when[::-1]))
    periods, when = periods.take(order), when.take(order)
    last = records.firsts(when, periods["series"], periods["part"])
    if last.all():
        return periods
    differs = (periods["values"] != periods["values"][last][np.cumsum(last) - 1]).any(axis=1)
    account.skipped += int((~last & ~differs).sum())
    account.reject(periods["row"][differs], CONTRADICTED)
    return periods.compress(last)


def _summed(periods: np.ndarray) -> np.ndarray:
    """One row for each series and time, from the rows of its measures and parts."""
    when = periods["minute"].astype(np.uint16) << 8 | periods["minutes"]
    order = np.lexsort((periods["part"], periods["series"], when))
    periods, when = periods.take(order), when.take(order)
    values = periods["values"]
    for keys, combine in (([periods["part"]], _last_given), ([], _sum_of_given)):
        marks = records.firsts(when, periods["series"], *keys)
        if not marks.all():
            values = combine(values, np.flatnonzero(marks), periods["row"])
            periods, when = periods.compress(marks), when.compress(marks)
    periods["values"] = values
    return _as_stored(periods)


def _as_stored(periods: np.ndarray) -> np.ndarray:
    """Without the last fields."""
    return periods.view(np.uint8).reshape(len(periods), -1)[:, : PERIOD.itemsize].copy().view(PERIOD).ravel()


def _last_given(values: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    lines = np.where(values >= 0, rows[:, None].astype(np.int64), -1)
    is_last = lines == np.repeat(np.maximum.reduceat(lines, starts), np.diff(starts, append=len(values)), axis=0)
    return np.minimum.reduceat(np.where(is_last, values, np.inf), starts)


def _sum_of_given(values: np.ndarray, starts: np.ndarray, _: np.ndarray) -> np.ndarray:
    is_given = np.maximum.reduceat(values, starts) >= 0
    return np.where(is_given, np.add.reduceat(np.maximum(values, 0), starts), np.minimum.reduceat(values, starts))
