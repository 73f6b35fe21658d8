"""Today's counts beside the usual ones: the source of the features of stations, of other days and of pairs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.features import reference
from odpredict.features.arrays import PSEUDOCOUNT, fading, weighted_mean
from odpredict.features.augmentation import Augmentation
from odpredict.features.context import recent
from odpredict.features.neighbours import Neighbourhood
from odpredict.snapshot import Snapshot

LAGS, ANALOG_LAGS = 6, 30
HALF_LIVES = (2, 6, 60)  # intervals
AROUND = 3  # intervals on each side of the targets
FINE_STEPS = 6


class Series(NamedTuple):
    """Today's counts and their references, each [..., N, 2]. All are zero where today's are missing."""

    counts: np.ndarray
    usual: np.ndarray
    lately: np.ndarray
    weekly: np.ndarray


class Today:
    """The day so far, up to the newest interval that a feed should have delivered."""

    def __init__(self, snapshot: Snapshot, around: Neighbourhood, horizons: int, augmentation: Augmentation) -> None:
        self.snapshot, self.neighbourhood, self.horizons, self.augmentation = snapshot, around, horizons, augmentation
        timeline, newest = snapshot.timeline, int(recent(snapshot, 1)[0])
        opening = int(np.searchsorted(timeline.day, timeline.day[snapshot.now]))
        t = np.arange(min(opening, newest + 1 - LAGS), newest + 1)
        self.reference = so_far = reference.stations(snapshot, t if timeline.clock.round_the_clock else t.clip(opening))
        self.t = np.where((t >= opening) | timeline.clock.round_the_clock, t, -1)  # -1 before the day
        self.counts = snapshot.counts(self.t) * augmentation.on_counts(self.t, snapshot.now) + 0 * so_far.usual
        self.counts[max(len(t) - augmentation.hidden, 0) :, augmentation.hidden_stations] = np.nan
        # The reference around the targets, and their places in it.
        self.ahead = reference.stations(snapshot, snapshot.now + np.arange(-AROUND, horizons + AROUND))
        self.targets, self.from_last = slice(AROUND, AROUND + horizons), slice(AROUND - 1, AROUND + horizons)
        series = np.where(np.isnan(self.counts), 0, np.stack([self.counts, so_far.usual, so_far.lately, so_far.weekly]))
        self.series, self.lags = Series(*series), Series(*series[:, -LAGS:])
        self.totals = Series(*np.tensordot(fading(len(t), HALF_LIVES), series, (1, 1)).swapaxes(0, 1))
        # How today [lags, N, 2] and each other day [days, lags, N, 2] departed from the usual, in spreads between days.
        counts, usual, spread = (part[-ANALOG_LAGS:] for part in (self.counts, so_far.usual, so_far.spread))
        self.departures = ((counts - usual) / np.sqrt(usual + PSEUDOCOUNT) / spread).clip(-5, 5)
        self.other_departures = so_far.days[:, -ANALOG_LAGS:] / spread

    @cached_property
    def steps(self) -> Series:
        """The newest gate counts at their own resolution, where that is finer than the interval."""
        snapshot, timeline = self.snapshot, self.snapshot.timeline
        parts = max(parts for parts in range(1, FINE_STEPS + 1) if snapshot.parts % parts == 0)
        steps = np.zeros((4, FINE_STEPS + parts, *self.counts.shape[1:]), np.float32)
        for age in range(-(-FINE_STEPS // parts)) if parts > 1 else ():
            if (t := self.t[-1 - age]) >= 0:
                weights = reference.day_weights(snapshot, timeline.day[t])
                days, end = np.flatnonzero(weights[0]), len(steps[0]) - age * parts
                factors = self.augmentation.on_counts(np.array([t]), snapshot.now) + 0 * self.counts[-1 - age]
                steps[0, end - parts : end] = snapshot.steps(t, parts) * factors
                past = snapshot.past.steps(timeline.grid[days, timeline.slot[t]], parts)
                steps[1:, end - parts : end] = weighted_mean(weights[:, days], past)
        return Series(*np.where(np.isnan(steps[:3]).any(axis=0), 0, steps)[:, -FINE_STEPS:])
