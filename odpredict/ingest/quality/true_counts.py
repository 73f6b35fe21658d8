"""How likely counts are if they are true.

Their log-ratio to the usual is a share of the last interval's, plus an innovation with Student's t distribution. Its
spread is learned from like days, as a multiple of a steady station's. A series is a station or, last, the whole
network, so arrays of series are [T, N + 1, 2].
"""

from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features.arrays import filled, log_ratio
from odpredict.features.profile import day_profile, day_weights, weightiest
from odpredict.ingest.quality.comparison import earlier, is_even
from odpredict.snapshot import Snapshot

PSEUDOCOUNT = 3
PERSISTENCE, HALF_AS_PERSISTENT, MOST_PERSISTING = 0.8, 50, 1  # a share, passengers, and a log-ratio
DEGREES_OF_FREEDOM, PEAK_DENSITY = 7, 0.385
STEADY_SPREAD, LEAST_MULTIPLE, UNKNOWN_MULTIPLE, LARGEST_MULTIPLE = 0.05, 0.7, 4, 10
LIKE_DAYS, MOST_OF_PROFILE = 10, 0.8  # a day with more of its weight cannot be measured against it
POOLED_WEIGHT, UNKNOWN_WEIGHT = 4, 2  # in observations
FEWEST_FOR_MEDIAN = 4  # stations
# A surge may go anywhere within a wide range of log-ratios. It is a surprise when it begins, and then hardly any.
SURGE_RANGE, SURGE_BEGINS, SURGE_GOES_ON = 3, 7, 1
NAN = np.float32("nan")


class LikeDays(NamedTuple):
    spread: np.ndarray  # [slots, N + 1, 2] of the innovations
    has_odd_counts: np.ndarray  # [N, 2]: some sources round theirs
    exist: bool  # or the usual is that of other types of day, or of holidays, which differ


def like_days(snapshot: Snapshot, day: int) -> LikeDays:
    """Few days are known, so each station's spread leans on that of all stations at the same time of day."""
    past, timeline, usual = snapshot.past, snapshot.timeline, day_profile(snapshot, day)
    weights = day_weights(snapshot, day)
    days = weightiest(weights, LIKE_DAYS)
    counts, shares = past.counts(timeline.grid[days]), weights[days] / weights.sum()
    steady = np.sqrt(STEADY_SPREAD**2 + 1 / (series(usual, usual) + PSEUDOCOUNT))
    squares, known = np.zeros_like(steady), np.zeros_like(steady)
    for other, own, share in zip(days, counts, shares.tolist(), strict=True):
        if timeline.day_type[other] == timeline.day_type[day] != DayType.HOLIDAY and share < MOST_OF_PROFILE:
            innovations = innovations_of(own, usual)
            multiple = (
                abs(innovations - shared_part(innovations)) / steady / (1 - share)
            )  # as if left out of the profile
            squares += filled(np.square(multiple.clip(max=LARGEST_MULTIPLE)))
            known += ~np.isnan(multiple)
    pooled = squares.sum(axis=1, keepdims=True) + UNKNOWN_WEIGHT * UNKNOWN_MULTIPLE**2
    pooled /= known.sum(axis=1, keepdims=True) + UNKNOWN_WEIGHT
    multiple = np.sqrt((squares + POOLED_WEIGHT * pooled) / (known + POOLED_WEIGHT))
    has_odd_counts = np.logical_or.reduce(~is_even(filled(counts)), axis=(0, 1))
    return LikeDays(steady * multiple.clip(LEAST_MULTIPLE), has_odd_counts, bool(known.any()))


def series(values: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """With the network's total, of the stations that are known in both."""
    known = ~np.isnan(values + beside)
    total = values.sum(axis=1, where=known, keepdims=True)
    return np.concatenate([values, np.where(known.any(axis=1, keepdims=True), total, NAN)], axis=1)


def everywhere(marks: np.ndarray) -> np.ndarray:
    """With the network's, which holds where those of all stations do."""
    return np.concatenate([marks, marks.all(axis=1, keepdims=True)], axis=1)


def innovations_of(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    counts, usual = series(counts, usual), series(usual, counts)
    departure = log_ratio(counts, usual, PSEUDOCOUNT)
    persisting = filled(departure * usual / (usual + HALF_AS_PERSISTENT)).clip(-MOST_PERSISTING, MOST_PERSISTING)
    return departure - PERSISTENCE * earlier(persisting, 0)


def shared_part(innovations: np.ndarray) -> np.ndarray:
    """What most stations do at once, as when it begins to rain, is no station's own."""
    shared = np.zeros_like(innovations)
    if innovations.shape[1] > FEWEST_FOR_MEDIAN:
        shared[:, :-1] = np.median(filled(innovations[:, :-1]), axis=1, keepdims=True)
    return shared


def surprise(counts: np.ndarray, innovations: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The negative log-likelihood of each count."""
    tail = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(innovations / spread) / DEGREES_OF_FREEDOM)
    return tail + np.log(spread * (counts + PSEUDOCOUNT) / PEAK_DENSITY)


def surprise_of_surge(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """As `surprise`, if a crowd that nobody has listed made these series."""
    goes_on = earlier(log_ratio(counts, usual, PSEUDOCOUNT)) > MOST_PERSISTING
    return np.log(SURGE_RANGE * (counts + PSEUDOCOUNT)) + np.where(goes_on, SURGE_GOES_ON, SURGE_BEGINS)
