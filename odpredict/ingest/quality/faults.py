"""Counts that cannot be true.

Size alone rarely tells a fault from a crowd, so most checks look for the fault's own pattern. Each goes by the
records up to the interval in which it notices the fault, so a live forecast and its backfill see the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from odpredict.domain.verdicts import Reason, Verdict
from odpredict.features.arrays import filled, ratio
from odpredict.ingest.quality.comparison import (
    Comparison,
    both_measures,
    earlier,
    is_even,
    later,
    run_sums,
    runs,
    utc_shift,
)

MOST_A_MINUTE = 5000  # passengers in one direction: more than any station takes
ERROR_CODES = (9999, 32767, 65535, 99999, 999999)
PSEUDOCOUNT = 5
FEWEST = 100  # passengers, for a pattern to be no coincidence
LEAP, SPIKE = 8, 50  # times the usual
ABOVE_PEAK = 2  # times the station's busiest usual interval
SHOULDER = 0.03  # a crowd gathers and fades: the intervals beside it have more than this share of its excess
CLOSE_FIT = 0.3  # the relative error within which a fault's pattern explains the counts
CLEARLY = 2.5  # times smaller than the error of the usual
RISING_HOURS, FEWEST_STEPS, STEPS_AFTER_A_FALL = 12, 3, 10
SURELY_IN_NETWORK, SURELY_AT_STATION = 1.5, 5  # the excess, as a multiple of the usual
DOUBLE, ROUGHLY_DOUBLE, DOUBLE_OF_OTHER_TYPE = (1.6, 2.5), (1.25, 3.2), (0.9, 3.2)  # times the usual
STUCK_HOURS, STUCK_INTERVALS, STUCK_LEAST = 3, 6, 20
MOVED_BY_OFFSET, MOVED_OTHERWISE = 0.03, 0.25  # of a usual day's passengers, before a time shift is believed
FIT_OF_OFFSET, FIT_OTHERWISE = 0.35, 0.2  # relative errors
SHIFTED_LEVEL = 0.6, 1.5


class Evens(NamedTuple):
    """How many even counts in a row show a doubling. Each one halves the chance of a coincidence."""

    at_double: int
    roughly: int


EVENS_IN_NETWORK, EVENS_IN_PART = Evens(10, 24), Evens(16, 30)


def find_faults(today: Comparison) -> list[Verdict]:
    """The most telling cause comes first."""
    checks = _cumulative, _impossible, _doubled, _time_shifted, _swapped, _stuck, _leaps
    return [fault for check in checks for fault in check(today)]


def _impossible(today: Comparison) -> Iterator[Verdict]:
    counts, limit = today.counts, MOST_A_MINUTE * today.minutes
    # A "station" may stand for a whole line or city, so what it usually counts is possible.
    too_many = counts > np.maximum(limit, filled(3 * today.peak, 2 * limit))
    is_code = np.isin(counts, ERROR_CODES) & (counts > ABOVE_PEAK * filled(today.peak, ERROR_CODES[0]))
    yield from _at_stations(today, Reason.IMPOSSIBLE, too_many | is_code, too_many | is_code)


def _leaps(today: Comparison) -> Iterator[Verdict]:
    """A count far above the station's peak, out of nowhere. It is a crowd if it lasts."""
    counts = today.counts
    if not (counts > ABOVE_PEAK * today.peak + FEWEST).any():
        return
    # Trains unload in bursts, which may move by an interval.
    usual = filled(np.fmax(today.usual, np.fmax(earlier(today.usual), later(today.usual))))
    excess, times = filled(counts - usual).clip(0), counts / (usual + PSEUDOCOUNT)
    arrived = (np.cumsum(excess, axis=0) - excess)[..., ::-1]  # those who left the trains earlier will enter again
    leaps = (times > LEAP) & (counts > ABOVE_PEAK * today.peak + FEWEST) & ~today.day.has_event[..., None]
    leaps &= (earlier(excess, 0) < SHOULDER * excess + usual / 4) & (arrived < excess / 2)
    ended = later(excess, 0) < SHOULDER * excess + usual / 4
    for t, station, measure in np.argwhere(leaps).tolist():
        span, cell = range(t, t + 1), (t, station, measure)
        yield today.verdict(Reason.MAYBE_SPIKE, station, span, t, measure=measure)
        if ended[cell]:
            reason = Reason.SPIKE if times[cell] > SPIKE else Reason.BLIP
            yield today.verdict(reason, station, span, t + 1, measure=measure)


def _cumulative(today: Comparison) -> Iterator[Verdict]:
    """Counts that never fall, and whose steps are the usual counts."""
    counts, usual = today.counts, filled(today.usual)
    steps = counts - earlier(counts)
    rising, known = steps >= 0, ~np.isnan(steps)
    # An evening peak rises as counters do, but after a fall.
    never_fell = np.logical_and.accumulate(rising | ~known)

    def times_too_many(counts: np.ndarray, steps: np.ndarray, usual: np.ndarray, rising: np.ndarray) -> np.ndarray:
        """The excess over the usual since they last fell, as a multiple of it; 0 if the steps do not explain it."""
        expected, misfit, excess = (
            run_sums(values, rising) for values in (usual, abs(steps - usual), (counts - usual).clip(0))
        )
        is_long = run_sums(steps > 0, rising) * today.minutes >= 60 * RISING_HOURS
        fits = (misfit < CLOSE_FIT * expected) & (excess > CLEARLY * misfit) | is_long & (excess > CLEARLY * expected)
        return np.where(fits & (expected >= FEWEST), ratio(excess, expected), 0)

    for measure in (0, 1):
        present = known[..., measure]
        all_rise = (rising[..., measure] == present).all(axis=1) & (present.sum(axis=1) >= FEWEST_STEPS)
        counted, stepped, expected = (
            values[..., measure].sum(axis=1, where=present) for values in (counts, steps, usual)
        )
        fits = times_too_many(counted, stepped, expected, all_rise) > SURELY_IN_NETWORK
        none_fell = never_fell[..., measure].all(axis=1)
        is_sure = fits & (run_sums(1, all_rise) >= np.where(none_fell, FEWEST_STEPS, STEPS_AFTER_A_FALL))
        yield from _in_network(today, Reason.CUMULATIVE, is_sure, all_rise, measure, lead=1)
    if (is_large := counts > 2 * usual + FEWEST).any():
        is_sure = is_large & (run_sums(steps > 0, rising) >= np.where(never_fell, FEWEST_STEPS, STEPS_AFTER_A_FALL))
        is_sure &= times_too_many(counts, steps, usual, rising) > SURELY_AT_STATION
        yield from _at_stations(today, Reason.CUMULATIVE, is_sure, rising, lead=1)


def _doubled(today: Comparison) -> Iterator[Verdict]:
    """Rows that were exported twice: every count is even, and about twice the usual."""
    known = ~np.isnan(today.counts + today.usual) & today.has_odd_counts
    counts, usual = np.where(known, today.counts, 0), np.where(known, today.usual, 0)
    is_odd, is_counted = ~is_even(counts), counts > 0
    is_new = is_counted & (counts != earlier(counts))  # a value that repeats is no further evidence
    series = counts, usual, is_counted, is_new

    def is_double(sums: list[np.ndarray], even: np.ndarray, needed: Evens) -> np.ndarray:
        counted, expected, cells, new_cells = (run_sums(values, even) for values in sums)
        level, (low, high) = ratio(counted, expected), ROUGHLY_DOUBLE if today.is_alike else DOUBLE_OF_OTHER_TYPE
        is_close = (DOUBLE[0] < level) & (level < DOUBLE[1]) & (cells >= needed.at_double) & today.is_alike
        return (is_close | (low < level) & (level < high) & (new_cells >= needed.roughly)) & (counted >= FEWEST)

    for measure in (None, 0, 1):
        some = np.s_[..., :] if measure is None else np.s_[..., measure : measure + 1]
        all_even, totals = is_odd[some].sum(axis=(1, 2)) == 0, [values[some].sum(axis=(1, 2)) for values in series]
        is_sure = is_double(totals, all_even, EVENS_IN_NETWORK if measure is None else EVENS_IN_PART)
        yield from _in_network(today, Reason.DOUBLED, is_sure, all_even, measure)
    for combined in (both_measures, np.asarray):  # a station's entries with its exits, and each alone
        even = combined(is_odd) == 0
        if (run_sums(combined(is_counted), even) >= EVENS_IN_PART.at_double).any():
            is_sure = is_double([combined(values) for values in series], even, EVENS_IN_PART)
            yield from _at_stations(today, Reason.DOUBLED, is_sure, even)


def _stuck(today: Comparison) -> Iterator[Verdict]:
    """A counter that repeats one value while the usual moves. Rounded counts do that too."""
    same = (today.counts == earlier(today.counts)) & (today.counts >= STUCK_LEAST) & today.has_odd_counts
    needed = max(STUCK_INTERVALS, STUCK_HOURS * 60 // today.minutes) - 1
    if (same.sum(axis=0) >= needed).any():
        moved = run_sums(filled(abs(today.usual - earlier(today.usual))), same)
        yield from _at_stations(today, Reason.STUCK, (run_sums(1, same) >= needed) & (moved > today.counts / 2), same)


def _swapped(today: Comparison) -> Iterator[Verdict]:
    """The network's entries are its usual exits, and the other way round."""
    known = ~np.isnan(both_measures(today.counts + today.usual))
    counts, usual = np.where(known, today.counts, 0), np.where(known, today.usual, 0)
    as_given, as_swapped = (abs(counts - other).sum(axis=(1, 2)) for other in (usual, usual[..., ::-1]))
    is_better = as_swapped <= as_given
    expected, as_given, as_swapped = (run_sums(each, is_better) for each in (usual.sum((1, 2)), as_given, as_swapped))
    is_sure = (expected >= 5 * FEWEST) & (as_swapped < CLOSE_FIT * expected) & (as_given > CLEARLY * as_swapped)
    yield from _in_network(today, Reason.SWAPPED, is_sure & today.is_alike, is_better)


def _time_shifted(today: Comparison) -> Iterator[Verdict]:
    """The network's curve is the usual one, hours early or late, and not the usual one at another level."""
    timeline, length = today.day.timeline, len(today.counts)
    known, usual = (~np.isnan(today.counts)).reshape(length, -1), filled(today.usual).reshape(length, -1)
    counted, a_day = np.nansum(today.counts, axis=(1, 2), dtype=float), float(usual.sum())
    unshifted = usual.sum(axis=1, where=known, dtype=float)
    if not today.is_alike or a_day < 5 * FEWEST or abs(counted - unshifted).sum() < MOVED_BY_OFFSET * a_day:
        return
    by_time = known.astype(np.float32) @ usual.T  # [T, T] the usual of any time, at the stations known at each
    t, an_hour = np.arange(length), 60 // today.minutes
    as_utc = utc_shift(timeline.clock, timeline.interval[length // 2])
    for shift in sorted({as_utc, -as_utc, *range(-11 * an_hour, 13 * an_hour, an_hour)} - {0}):
        is_offset = abs(shift) == abs(as_utc) and abs(shift) > 2 * an_hour  # less looks too much like a slow morning
        shifted, least = by_time[t, (t - shift) % length], (MOVED_BY_OFFSET if is_offset else MOVED_OTHERWISE) * a_day
        # Stamped early, the next day begins in this day's evening.
        opening = int(timeline.in_service.argmax())
        for start in {0, length + shift + opening} if is_offset and shift < 0 else {0}:
            is_sure = _is_shifted(
                counted[start:],
                unshifted[start:],
                shifted[start:],
                least,
                FIT_OF_OFFSET if is_offset else FIT_OTHERWISE,
            )
            if is_sure.any():
                is_sure &= _most_are_shifted(today, shift, start)
            if len(sure := start + np.flatnonzero(is_sure & known[start:].any(axis=1))):
                for span in runs(np.isin(t, sure)):
                    yield today.verdict(Reason.TIME_SHIFTED, None, range(start, span.stop), span.start)


def _is_shifted(
    counted: np.ndarray, usual: np.ndarray, shifted: np.ndarray, least_moved: float, fit: float
) -> np.ndarray:
    """[T] judged from the sums of squares up to each interval."""
    size, overlap, shifted_size = np.cumsum([counted**2, counted * shifted, shifted**2], axis=1)
    level = filled(ratio(overlap, shifted_size), 1).clip(*SHIFTED_LEVEL)
    as_shifted = size - 2 * level * overlap + level**2 * shifted_size
    as_scaled = size - filled(ratio(np.cumsum(counted * usual) ** 2, np.cumsum(usual**2)))
    fits = (as_shifted < fit**2 * size) & (as_scaled > np.maximum(CLEARLY**2 * as_shifted, size / 25))
    return fits & (np.cumsum(abs(counted - usual)) >= least_moved) & (np.cumsum(counted) >= FEWEST)


def _most_are_shifted(today: Comparison, shift: int, start: int) -> np.ndarray:
    """[T - start] whether most stations fit the shift better so far. A crowd at one can bend the network's curve."""
    as_usual, as_shifted = (
        np.cumsum(both_measures(filled(abs(today.counts - usual)))[start:, :, 0], axis=0)
        for usual in (filled(today.usual), np.roll(filled(today.usual), shift, axis=0))
    )
    return (as_shifted < as_usual).sum(axis=1) > 2 * (as_shifted > as_usual).sum(axis=1)


def _in_network(
    today: Comparison,
    reason: Reason,
    is_sure: np.ndarray,
    goes_on: np.ndarray,
    measure: int | None = None,
    lead: int = 0,
) -> Iterator[Verdict]:
    for span, noticed in _sure_runs(is_sure, goes_on, lead):
        yield today.verdict(reason, None, span, noticed, measure=measure)


def _at_stations(
    today: Comparison, reason: Reason, is_sure: np.ndarray, goes_on: np.ndarray, lead: int = 0
) -> Iterator[Verdict]:
    """The arrays are [T, N, 2], or [T, N, 1] for both measures."""
    for station, measure in np.argwhere(is_sure.any(axis=0)).tolist():
        for span, noticed in _sure_runs(is_sure[:, station, measure], goes_on[:, station, measure], lead):
            yield today.verdict(reason, station, span, noticed, measure=measure if is_sure.shape[2] > 1 else None)


def _sure_runs(is_sure: np.ndarray, goes_on: np.ndarray, lead: int) -> Iterator[tuple[range, int]]:
    """Each whole run of `goes_on` that becomes sure, with `lead` intervals before it, and when it does."""
    for run in runs(goes_on) if is_sure.any() else ():
        if is_sure[run].any():
            yield range(max(run.start - lead, 0), run.stop), run.start + int(is_sure[run].argmax())
