"""Bias correction: what the networks got wrong on the last days, they will tend to get wrong today.

Their forecasts for those days are made again, so the result does not depend on which issues were ever run.
"""

from collections.abc import Callable, Hashable

import numpy as np

from odpredict.domain.axes import Position
from odpredict.features import profile, reference
from odpredict.features.arrays import filled
from odpredict.snapshot import Snapshot
from odpredict.snapshot.cache import Value

DAY_WEIGHTS = (1.0, 0.6)  # the last day of today's kind, and the one before it
WIDTH = 2.0  # of the times of day that count, in intervals of half an hour; more of shorter ones
GAIN = 0.42  # the share of the recent relative error that is subtracted
LARGEST_ERROR = 0.3  # a larger one was rather that day's own trouble
MOST_REPLAYED_PAIRS = 5e5  # pairs times intervals
PAIR_PSEUDOCOUNT, STATION_PSEUDOCOUNT = 100, 300

Replay = Callable[[Position], np.ndarray]  # the forecast at horizon 1 of an earlier position


def replayed(snapshot: Snapshot, t: Position, key: Hashable, forecast: Callable[[Snapshot], Value]) -> Value:
    """The forecast of an earlier issue. It is kept with that issue's past, where those of every later day find it."""
    then = snapshot.replay(t)
    return then.past.cached((key, t), lambda: forecast(then))


class BiasCorrection:
    def __init__(self, snapshot: Snapshot, horizons: int) -> None:
        timeline, self._past = snapshot.timeline, snapshot.past
        day, width = timeline.day[snapshot.now], WIDTH * np.sqrt(30 / timeline.clock.minutes)
        like = profile.weightiest(reference.day_weights(snapshot, day)[0], len(timeline.days))
        days = np.sort(like[like < day])[:0:-1][: len(DAY_WEIGHTS)]  # the very first had no profile to start from
        targets = timeline.slot[snapshot.now] + np.arange(horizons)
        distances = (np.arange(timeline.clock.slots_per_day) - targets[:, None]) / width
        nearness = np.exp(-0.5 * distances**2) * (abs(distances) <= 2)
        t, weights = timeline.grid[days].ravel(), np.kron(DAY_WEIGHTS[: len(days)], nearness)
        used = weights.any(axis=0) & (t >= 0) & timeline.in_service[t] & self._past.has_counts[t]
        most_replays = len(DAY_WEIGHTS) * (4 * width + horizons)
        self.affords_trips = len(snapshot.network) ** 2 * most_replays <= MOST_REPLAYED_PAIRS
        self._t, self._weights = t[used], weights[:, used].astype(np.float32)

    def on_counts(self, replay: Replay) -> np.ndarray:
        """[H, N, 2] factors."""
        return _factors(self._sums(replay, self._past.counts(self._t)), STATION_PSEUDOCOUNT)

    def on_trips(self, replay: Replay) -> np.ndarray:
        """[H, N, N] factors: for the pair itself, for its origin and for its destination."""
        sums = self._sums(replay, self._past.od(self._t))
        ends = (_factors(sums.sum(axis, keepdims=True), STATION_PSEUDOCOUNT) for axis in (2, 3))
        return _factors(sums, PAIR_PSEUDOCOUNT) * np.multiply(*ends)

    def _sums(self, replay: Replay, actual: np.ndarray) -> np.ndarray:
        """[2, H, ...] the errors and the forecasts around each target."""
        forecasts = np.array([replay(t) for t in self._t.tolist()], np.float32).reshape(actual.shape)
        return np.stack(
            [np.tensordot(self._weights, filled(part), 1) for part in (actual - forecasts, forecasts + 0 * actual)]
        )


def _factors(sums: np.ndarray, pseudocount: float) -> np.ndarray:
    errors, forecasts = sums
    return 1 + GAIN * (errors / (forecasts + pseudocount)).clip(-LARGEST_ERROR, LARGEST_ERROR)
