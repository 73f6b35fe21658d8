"""The crowds of one day, followed through its counts.

Those who arrived tell how many will leave, and hours in which nobody has left yet move the peak to a later curve.
"""

from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.models.almanac import crowds, curves
from odpredict.models.almanac.expectation import Expected, expect
from odpredict.models.almanac.logbook import ENTRIES, EXITS, HOURS, Crowd, Logbook

CUSHION = 200  # passengers, in the ratio of arrivals to what was expected, which carries over to departures
TURNOUT_DOUBT = 0.5  # of the variance between events: the rest is events that were not what the file says
MISFIT_OF_CURVE, MISFIT_OF_EXCESS = 0.03, 0.09
FREEDOM, REWEIGHTINGS = 4, 3  # errors follow Student's t, as an unlisted event may fill an hour beside this one


class Load(NamedTuple):
    """[cells, N, 2] passengers on top of the day's own."""

    mean: np.ndarray
    variance: np.ndarray


def crowd_load(book: Logbook, day: int, as_of: int, baseline: np.ndarray, counts: np.ndarray | None = None) -> Load:
    """For the day's equal cells, from its `baseline` [cells, N, 2] and the `counts` of its first cells."""
    load = Load(np.zeros_like(baseline), np.zeros_like(baseline))
    edges = HOURS * day + np.linspace(0, HOURS, len(baseline) + 1)
    turnout: dict[Crowd, float] = {}
    for measure in (EXITS, ENTRIES):
        for crowd in crowds.during(book, measure, edges[0], edges[-1]):
            if np.isnan(baseline[:, crowd.station, measure]).all():
                continue
            expected = expect(book, crowd, measure, as_of)
            expected = expected._replace(passengers=expected.passengers * turnout.get(crowd, 1))
            shares, own_part = book.cached(
                ("curves", crowd, measure, day, len(edges)),
                lambda: (curves.shares(crowd, measure, edges), crowds.own_part(book, crowd, measure, edges)),  # noqa: B023
            )
            timing, heights, variances = expected.timing, np.array(expected.passengers), np.array(expected.variance)
            rest = np.diff(np.interp(edges, curves.anchor(crowd, measure) + curves.MARKS, expected.rest))
            if counts is not None:
                seen = len(counts)
                usual = baseline[:seen, crowd.station, measure]
                excess = (counts[:, crowd.station, measure] - usual) * own_part[:seen] - rest[:seen]
                noise = crowds.noise(book, crowd, filled(usual), hours := HOURS / len(baseline))
                timing, heights, variances = _updated(expected, shares[:, :seen], excess, noise, hours)
                turnout[crowd] = (timing @ heights + CUSHION) / (expected.passengers + CUSHION)
            mean = (timing * heights) @ shares
            variance = ((timing * (np.square(heights) + variances)) @ np.square(shares) - np.square(mean)).clip(0)
            stations = list(crowds.nearby(book, crowd))
            load.mean[:, stations, measure] += np.outer((mean + rest).clip(0), expected.spill)
            load.variance[:, stations, measure] += np.outer(variance, np.square(expected.spill))
    return load


def _updated(
    expected: Expected, shares: np.ndarray, excess: np.ndarray, noise: np.ndarray, hours: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bayes' rule: each curve's probability, and the mean and variance of its height."""
    known = ~np.isnan(excess) & shares.any(axis=0)
    shares, excess, height = shares[:, known], excess[known], expected.passengers
    variance = noise[known] + (MISFIT_OF_CURVE * height) ** 2 * shares * (1 + shares / hours)
    variance += np.square(MISFIT_OF_EXCESS * excess) / hours
    prior_precision, trust = 1 / (TURNOUT_DOUBT * expected.variance + 1), 1 / variance
    for _ in range(REWEIGHTINGS):
        precision = (trust * np.square(shares)).sum(axis=1) + prior_precision
        heights = (((trust * shares) @ excess + height * prior_precision) / precision).clip(0)
        squares = np.square(excess - heights[:, None] * shares) / variance
        trust = (FREEDOM + 1) / (FREEDOM + squares) / variance
    misfit = ((FREEDOM + 1) * np.log1p(squares / FREEDOM) + np.log(variance)).sum(axis=1)
    misfit += prior_precision * np.square(heights - height) + np.log(precision)
    return crowds.normalised(np.log(expected.timing + 1e-12) - misfit / 2), heights, 1 / precision
