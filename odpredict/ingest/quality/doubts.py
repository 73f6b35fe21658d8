"""Live counts that look like the beginning of a fault, before its pattern is sure.

Forecasts follow them, as they may be real, but say so. The evidence for a fault is a log-likelihood ratio: how much
likelier the counts are if it made them out of ordinary ones than if they are true. A series is a station or, last, the
whole network, so arrays of series are [T, N + 1, 2].
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.calendar import DayType
from odpredict.domain.verdicts import Reason
from odpredict.features.arrays import filled, log_ratio
from odpredict.features.profile import day_profile, day_weights, weightiest
from odpredict.ingest.quality.comparison import earlier, is_even, utc_shift
from odpredict.snapshot import Snapshot

# True counts: their log-ratio to the usual is a share of the last interval's, plus an innovation with Student's t
# distribution. Its spread is learned from like days, as a multiple of that of a steady station.
PSEUDOCOUNT = 3
PERSISTENCE, HALF_AS_PERSISTENT, MOST_PERSISTING = 0.8, 50, 1  # a share, passengers, and a log-ratio
DEGREES_OF_FREEDOM, PEAK_DENSITY = 7, 0.385
STEADY_SPREAD, LEAST_MULTIPLE, UNKNOWN_MULTIPLE, LARGEST_MULTIPLE = 0.05, 0.7, 4, 10
LIKE_DAYS, MOST_OF_PROFILE = 10, 0.8  # a day with more of its weight cannot be measured against it
POOLED_WEIGHT, UNKNOWN_WEIGHT = 4, 2  # in observations
FEWEST_FOR_MEDIAN = 4  # stations
# Or they surge, to anywhere within a wide range of log-ratios. That is a surprise when it begins, and then hardly any.
SURGE_RANGE, SURGE_BEGINS, SURGE_GOES_ON = 3, 7, 1

ORDINARY = 5  # spreads, within which the counts behind a fault must lie
LEAST_ERROR, LEAST_SHARE = 20, 0.1  # passengers, and of the count: a smaller error hardly moves a forecast
# The evidence that is needed, beyond what makes up for the many stations and times at which chance could give it.
NEEDED, MORE_IF_LATE = 2, 4
LEAST_MOVE = 0.001  # a log-ratio, beyond rounding
RULED_OUT = -1e4
WINDOW = 24  # intervals, in which any fault gives evidence enough
NAN = np.float32("nan")


class Doubt(NamedTuple):
    reason: Reason
    station: int | None  # None for the whole network
    start: Interval


class LikeDays(NamedTuple):
    spread: np.ndarray  # [slots, N + 1, 2] of the innovations
    has_odd_counts: np.ndarray  # [N, 2]: some sources round theirs
    exist: bool  # or the usual is that of other types of day, or of holidays, which differ


class Suspicion(NamedTuple):
    """Arrays of series."""

    evidence: np.ndarray
    error: np.ndarray  # the passengers by which each count would be wrong


def find_doubts(snapshot: Snapshot, t: np.ndarray) -> Iterator[Doubt]:
    """On the last of the positions `t`, which are a day's so far."""
    timeline = snapshot.timeline
    is_late = np.cumsum(timeline.in_service[t]) > 1
    t, lateness = t[-WINDOW:], is_late[-WINDOW:] * (np.log(timeline.clock.slots_per_day) + MORE_IF_LATE)
    counts = snapshot.settled_counts(t)
    for reason, suspicion in _suspicions(snapshot, t, counts).items():
        is_likely, starts = _likely(suspicion, _series(counts, counts)[-1], lateness)
        starts = timeline.interval[t[starts]].tolist()
        if is_likely[-1]:
            yield Doubt(reason, None, starts[-1])
        else:
            yield from (Doubt(reason, station, starts[station]) for station in np.flatnonzero(is_likely).tolist())


def _suspicions(snapshot: Snapshot, t: np.ndarray, counts: np.ndarray) -> dict[Reason, Suspicion]:
    timeline, day = snapshot.timeline, int(snapshot.timeline.day[t[-1]])
    spread, has_odd_counts, is_alike = snapshot.past.cached(("like days", day), partial(_like_days, snapshot, day))
    profile, slots = day_profile(snapshot, day), timeline.slot[t]
    usual, spread = np.where(snapshot.is_planned(t), NAN, profile[slots]), spread[slots]
    recorded, innovations = _series(counts, usual), _innovations(counts, usual)
    shared = _shared(innovations)
    is_surging = earlier(log_ratio(recorded, _series(usual, counts), PSEUDOCOUNT)) > MOST_PERSISTING
    as_surge = np.log(SURGE_RANGE * (recorded + PSEUDOCOUNT)) + np.where(is_surging, SURGE_GOES_ON, SURGE_BEGINS)
    as_true = np.minimum(_surprise(recorded, innovations - shared, spread), as_surge)

    def suspect(behind: np.ndarray, is_possible: np.ndarray, expected: np.ndarray = usual) -> Suspicion:
        """That the true counts are those `behind` the recorded ones, and belong to the time of `expected`."""
        true, own = _series(behind, expected), _innovations(behind, expected) - shared
        is_possible = is_possible & ~(abs(own) > ORDINARY * spread)
        evidence = np.where(is_possible, filled(as_true - _surprise(true, own, spread)), RULED_OUT)
        error = abs(recorded - true * _series(usual + 1, behind) / _series(expected + 1, behind))
        return Suspicion(evidence, filled(error))

    before = earlier(counts)
    steps = np.where(np.logical_or.accumulate(~np.isnan(before)), counts - before, counts)
    doubled = suspect(np.where(has_odd_counts, counts / 2, counts), _everywhere(is_even(filled(counts))))
    # The network's total has but one parity, and each further even count halves the chance of a coincidence.
    doubled.evidence[:, -1] += np.log(2) * (((counts > 2) & has_odd_counts).sum(axis=1) - 1).clip(0)
    # A value that repeats says nothing where the usual does too.
    is_repeated = _everywhere((counts == before) & has_odd_counts | np.isnan(counts))
    moves = abs(log_ratio(*(_series(each, counts) for each in (usual, earlier(usual))))) > LEAST_MOVE
    is_network = (np.arange(recorded.shape[1]) == counts.shape[1])[:, None] & is_alike
    in_utc = np.roll(profile, utc_shift(timeline.clock, timeline.interval[t[-1]]), axis=0)[slots] + 0 * usual
    swapped = suspect(counts[..., ::-1], is_network)
    swapped.evidence[:] = swapped.evidence.mean(axis=-1, keepdims=True)  # neither measure can be swapped alone
    return {
        Reason.CUMULATIVE: suspect(steps.clip(0), _everywhere(~(steps < 0))),
        Reason.DOUBLED: doubled,
        Reason.STUCK: Suspicion(np.where(is_repeated, filled(as_true) * moves, RULED_OUT), filled(recorded)),
        Reason.SWAPPED: swapped,
        Reason.TIME_SHIFTED: suspect(counts, is_network, in_utc),
    }


def _likely(suspicion: Suspicion, newest: np.ndarray, lateness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N + 1] whether the fault is likely to spoil the `newest` counts, and the place in the day where it began.

    It may hold for entries, for exits or for both, and from any interval on. Most faults begin with the day, so a later
    beginning needs more evidence: `lateness` [T].
    """
    evidence, error, newest = (
        np.concatenate([each, each.sum(axis=-1, keepdims=True)], axis=-1) for each in (*suspicion, filled(newest))
    )
    from_each = np.cumsum(evidence[::-1], axis=0, dtype=np.float64)[::-1] - lateness[:, None, None]
    from_each[:, :-1] -= np.log(len(newest) - 1)
    from_each[:, error[-1] < np.maximum(LEAST_ERROR, LEAST_SHARE * newest)] = RULED_OUT
    best = from_each.max(axis=2)
    first = np.maximum(best.argmax(axis=0), (error[..., 2] > 0).argmax(axis=0))
    return best.max(axis=0) > NEEDED, first


def _like_days(snapshot: Snapshot, day: int) -> LikeDays:
    """Few days are known, so each station's spread leans on that of all stations at the same time of day."""
    past, timeline, usual = snapshot.past, snapshot.timeline, day_profile(snapshot, day)
    weights = day_weights(snapshot, day)
    days = weightiest(weights, LIKE_DAYS)
    counts, shares = past.counts(timeline.grid[days]), weights[days] / weights.sum()
    steady = np.sqrt(STEADY_SPREAD**2 + 1 / (_series(usual, usual) + PSEUDOCOUNT))
    squares, known = np.zeros_like(steady), np.zeros_like(steady)
    for other, own, share in zip(days, counts, shares.tolist(), strict=True):
        if timeline.day_type[other] == timeline.day_type[day] != DayType.HOLIDAY and share < MOST_OF_PROFILE:
            innovations = _innovations(own, usual)
            multiple = abs(innovations - _shared(innovations)) / steady / (1 - share)  # as if left out of the profile
            squares += filled(np.square(multiple.clip(max=LARGEST_MULTIPLE)))
            known += ~np.isnan(multiple)
    pooled = squares.sum(axis=1, keepdims=True) + UNKNOWN_WEIGHT * UNKNOWN_MULTIPLE**2
    pooled /= known.sum(axis=1, keepdims=True) + UNKNOWN_WEIGHT
    multiple = np.sqrt((squares + POOLED_WEIGHT * pooled) / (known + POOLED_WEIGHT))
    return LikeDays(
        steady * multiple.clip(LEAST_MULTIPLE), ~is_even(filled(counts)).all(axis=(0, 1)), bool(known.any())
    )


def _series(values: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """With the network's total, of the stations that are known in both."""
    known = ~np.isnan(values + beside)
    total = values.sum(axis=1, where=known, keepdims=True)
    return np.concatenate([values, np.where(known.any(axis=1, keepdims=True), total, NAN)], axis=1)


def _everywhere(marks: np.ndarray) -> np.ndarray:
    """With the network's, which holds where those of all stations do."""
    return np.concatenate([marks, marks.all(axis=1, keepdims=True)], axis=1)


def _innovations(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    counts, usual = _series(counts, usual), _series(usual, counts)
    departure = log_ratio(counts, usual, PSEUDOCOUNT)
    persisting = filled(departure * usual / (usual + HALF_AS_PERSISTENT)).clip(-MOST_PERSISTING, MOST_PERSISTING)
    return departure - PERSISTENCE * earlier(persisting, 0)


def _shared(innovations: np.ndarray) -> np.ndarray:
    """What most stations do at once, as when it begins to rain, is no station's own."""
    shared = np.zeros_like(innovations)
    if innovations.shape[1] > FEWEST_FOR_MEDIAN:
        shared[:, :-1] = np.median(filled(innovations[:, :-1]), axis=1, keepdims=True)
    return shared


def _surprise(counts: np.ndarray, innovations: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The negative log-likelihood of each count."""
    tail = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(innovations / spread) / DEGREES_OF_FREEDOM)
    return tail + np.log(spread * (counts + PSEUDOCOUNT) / PEAK_DENSITY)
