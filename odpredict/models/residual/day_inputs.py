"""Each of the weightiest other days on its own, so that the station network can choose which ones to follow."""

import numpy as np

from odpredict.features import profile
from odpredict.features.arrays import filled
from odpredict.models.residual import reference
from odpredict.models.residual.reference import PSEUDOCOUNT
from odpredict.models.residual.station_inputs import AROUND, LARGEST, Today, fading
from odpredict.snapshot import Snapshot

DAYS = 10
LAGS = 24
HALF_LIVES = np.array([1.0, 8])  # intervals
FEATURES, WEIGHTS = 10, 3
AROUND_TARGETS, LIKENESS = 0, slice(5, 7)  # places among the features


def day_inputs(snapshot: Snapshot, today: Today, horizons: int) -> dict[str, np.ndarray]:
    """How each day departed from the usual and how much today resembles it, in units of the spread between days.

    "days" is [N, 2, DAYS, FEATURES + H], ending with the departures at the targets. "day_weights" is [DAYS, WEIGHTS].
    """
    ahead, so_far = reference.stations(snapshot, snapshot.now + np.arange(-AROUND, horizons + AROUND)), today.reference
    usual, spread = so_far.usual[-LAGS:], so_far.spread[-LAGS:]
    onward, before = ahead.days[:DAYS] / ahead.spread, so_far.days[:DAYS, -LAGS:] / spread
    own = filled((today.counts[-LAGS:] - usual) / np.sqrt(usual + PSEUDOCOUNT) / spread).clip(-5, 5)
    weights = fading(len(own), HALF_LIVES)
    weights /= weights.sum(axis=1, keepdims=True)
    level, likeness, oddness = (
        np.tensordot(weights, values, (1, 1)) for values in (1.5 * before, before * own, (before**2 - 1) / 2)
    )
    features = [
        1.5 * onward.mean(axis=1),
        onward[:, AROUND + 1],
        before[:, -1],
        *level,
        *likeness,
        likeness[1, ..., ::-1],
        *oddness,
        *onward[:, AROUND : AROUND + horizons].swapaxes(0, 1),
    ]
    day_weights = reference.day_weights(snapshot, snapshot.timeline.day[snapshot.now])
    shares = day_weights[:, profile.weightiest(day_weights[0], DAYS)] / (day_weights.sum(axis=1, keepdims=True) + 1e-9)
    return {
        "days": np.stack(features).clip(-LARGEST, LARGEST).transpose(2, 3, 1, 0).astype(np.float16, order="C"),
        "day_weights": np.pad(5 * shares.T, [(0, DAYS - shares.shape[1]), (0, 0)]).astype(np.float32),
    }
