"""Registers that only rise, as the passengers from each reading to the next."""

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.records import firsts

FASTEST_GATE = 1.0  # passengers a second
MOST_TIMES_USUAL = 100  # a register of a whole station may run faster than a gate, but not this much above its median
ROLLS_OVER_AT = np.sort([*(10.0 ** np.arange(3, 16)), 2.0**15, 2.0**16, 2.0**24, 2.0**31, 2.0**32, np.inf])
LATENESS = 0.1  # of a step, by which a reading may miss its boundary


def between_readings(
    rows: Rows, series: np.ndarray, seconds: np.ndarray, readings: np.ndarray, is_about: np.ndarray, clock: Clock
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row the start, the length and the counts of the period that its reading begins."""
    order = _in_order(rows, series, seconds, readings)
    keys, at = series[order], seconds[order]
    rises = np.column_stack([_rises(keys, at, register) for register in readings[order].T])
    passed, doubts = np.cumsum(np.nan_to_num(rises), axis=0), np.cumsum(np.isnan(rises), axis=0)

    step = 60 * (rows.layout.interval_minutes or clock.minutes)
    step = step if clock.seconds % step == 0 else clock.seconds
    boundary = at + step // 2 - (at + step // 2 - clock.epoch(clock.containing(at))) % step
    on_time = _nearest(keys, boundary, np.abs(at - boundary), LATENESS * step)
    is_pair = keys[on_time[:-1]] == keys[on_time[1:]]
    begin, end = on_time[:-1][is_pair], on_time[1:][is_pair]
    spans = boundary[end] - boundary[begin]
    counts = np.where(doubts[end] > doubts[begin], np.nan, passed[end] - passed[begin])
    if len(order) and (not len(spans) or np.median(spans) > clock.seconds):
        raise InputError(_why_unusable(keys, at, clock))

    is_gap = spans > clock.seconds
    if lost := np.nansum(counts[is_gap]):
        rows.account.note(f"Passengers in gaps between readings: {lost:,.0f}. Those intervals are missing.")
    is_read = ~np.isnan(readings[order[begin]] + readings[order[end]]) & is_about[order[begin]]
    if (has_jumped := (np.isnan(counts) & is_read).any(axis=1)).any():
        first_row = rows.numbers[order[end[has_jumped]]].min()
        rows.account.note(f"Jumps of a register: {has_jumped.sum():,}, first in row {first_row}. They are missing.")
    counts[is_gap] = np.where(counts[is_gap] == 0, 0, np.nan)
    spans[is_gap] = step

    starts, lengths, values = seconds.copy(), np.zeros(len(seconds), int), np.full(readings.shape, np.nan)
    starts[order[begin]], lengths[order[begin]], values[order[begin]] = boundary[begin], spans, counts
    rows.skip(lengths == 0)  # a register's last reading, and those between two boundaries
    return starts, lengths, values


def _in_order(rows: Rows, series: np.ndarray, seconds: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The good rows, by register and time."""
    order = np.flatnonzero(rows.ok)
    order = order[np.lexsort((seconds[order], series[order]))]
    differs = (np.diff(np.nan_to_num(readings[order]), axis=0) != 0).any(axis=1)
    is_contradicted = np.zeros(len(series), bool)
    is_contradicted[order[:-1]] = differs & ~firsts(series[order], seconds[order])[1:]
    rows.reject(is_contradicted, "a later row has another reading for the same time. Name the gate as `device`")
    return order[rows.ok[order]]


def _rises(keys: np.ndarray, at: np.ndarray, register: np.ndarray) -> np.ndarray:
    """The passengers since the reading before: 0 for a register's first, and NaN across a jump or a blank."""
    is_first = firsts(keys)
    number, before = np.cumsum(is_first) - 1, np.roll(register, 1)
    change, seconds = np.where(is_first, 0, register - before), np.maximum(at - np.roll(at, 1), 60)
    falls, climbs = (np.bincount(number, moves) for moves in (change < 0, change > 0))
    change *= np.where((falls > 2) & (falls > 3 * climbs), -1, 1)[number]  # some registers count down
    most = seconds * np.maximum(FASTEST_GATE, MOST_TIMES_USUAL * _usual(number, change / seconds))[number]
    top = ROLLS_OVER_AT[np.searchsorted(ROLLS_OVER_AT[:-1], np.nan_to_num(before), side="right")]
    has_rolled_over = (change < 0) & (top + change <= np.minimum(most, top / 4))
    was_reset = (change < 0) & ~has_rolled_over & (register < before / 2)
    rises = np.where(has_rolled_over, top + change, np.where(was_reset, register, change))
    is_jump = (rises < 0) | (rises > most)
    is_jump[:-1] |= was_reset[:-1] & is_jump[1:]  # one false reading of zero, and no reset
    return np.where(is_jump, np.nan, rises)


def _usual(number: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Each register's lower median rate while it moves, or 0 if it has too few readings to tell."""
    moving = np.flatnonzero(rates > 0)
    ranked = np.append(rates[moving[np.lexsort((rates[moving], number[moving]))]], 0)
    sizes = np.bincount(number[moving], minlength=number.max(initial=0) + 1)
    return np.where(sizes > 1, ranked[np.cumsum(sizes) - sizes + np.maximum(sizes - 1, 0) // 2], 0)


def _nearest(keys: np.ndarray, boundary: np.ndarray, distance: np.ndarray, furthest: float) -> np.ndarray:
    """The places of the readings that stand for a boundary."""
    near = np.flatnonzero(distance <= furthest)
    near = near[np.lexsort((distance[near], boundary[near], keys[near]))]
    return near[firsts(keys[near], boundary[near])]


def _why_unusable(keys: np.ndarray, at: np.ndarray, clock: Clock) -> str:
    gaps = np.diff(at)[~firsts(keys)[1:]]
    site = f"the site's intervals of {clock.minutes} minutes"
    if not gaps.any():
        return (
            "its cumulative registers have one reading each. Begin each file with the last reading of the one before."
        )
    if (minutes := round(np.median(gaps) / 60)) > clock.minutes:
        advice = ", or raise interval_minutes" if minutes <= 60 else ", an hour apart at most"
        problem = f"its cumulative registers are read every {minutes} minutes, which is coarser than {site}."
        return f"{problem} Get finer readings{advice}."
    return f"its cumulative registers are not read at the boundaries of {site}. Get readings that are."
