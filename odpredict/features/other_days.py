"""Each of the weightiest other days on its own, so that a network can choose which ones to follow.

A feature is [rows, DAYS, N, 2]: how a day departed from the usual, in units of the spread between days.
"""

import numpy as np

from odpredict.features import profile, reference
from odpredict.features.arrays import fading, filled
from odpredict.features.catalogue import LARGEST, Catalogue, Group, Scales
from odpredict.features.today import AROUND, Today

DAYS, LAGS = 10, 24
HALF_LIVES = (1, 8)  # intervals
AROUND_TARGETS, LIKENESS = 0, slice(5, 7)  # places among the rows. The last ones are those at the targets.

OTHER_DAYS = Catalogue[Today]()
feature = OTHER_DAYS.feature


def day_features(today: Today, scales: Scales) -> np.ndarray:
    """[F, DAYS, N, 2]"""
    return np.vstack(OTHER_DAYS.build(scales, today)).clip(-LARGEST, LARGEST).astype(np.float16, order="C")


def day_shares(today: Today) -> np.ndarray:
    """[DAYS, 3] each day's part in the usual, the lately and the weekly mean, about one for a typical day."""
    weights = reference.day_weights(today.snapshot, today.snapshot.timeline.day[today.snapshot.now])
    shares = weights[:, profile.weightiest(weights[0], DAYS)] / (weights.sum(axis=1, keepdims=True) + 1e-9)
    return np.pad(5 * shares.T, [(0, DAYS - shares.shape[1]), (0, 0)]).astype(np.float32)


@feature(scale=1.5, group=Group.RECENT_DAYS)
def departure_around_targets(today: Today) -> np.ndarray:
    return _onward(today).mean(axis=0, keepdims=True)


@feature(group=Group.RECENT_DAYS)
def departure_beside_first_target(today: Today) -> np.ndarray:
    """In the interval after it, and in the newest known one."""
    return np.stack([_onward(today)[AROUND + 1], today.other_departures[:DAYS, -1]])


@feature(scale=1.5, group=Group.RECENT_DAYS)
def departure_so_far(today: Today) -> np.ndarray:
    return _faded(today.other_departures)


@feature(group=Group.SIMILAR_DAYS)
def likeness_to_today(today: Today) -> np.ndarray:
    """Just now, over hours, and over hours in the other measure."""
    quick, slow = _faded(today.other_departures * filled(today.departures))
    return np.stack([quick, slow, slow[..., ::-1]])


@feature(scale=0.5, group=Group.RECENT_DAYS)
def oddness_so_far(today: Today) -> np.ndarray:
    return _faded(today.other_departures**2 - 1)


@feature(group=Group.RECENT_DAYS)
def departure_at_targets(today: Today) -> np.ndarray:
    return _onward(today)[today.targets]


def _onward(today: Today) -> np.ndarray:
    return (today.ahead.days[:DAYS] / today.ahead.spread).swapaxes(0, 1)


def _faded(values: np.ndarray) -> np.ndarray:
    """A mean over the lags for each half-life."""
    weights = fading(min(values.shape[1], LAGS), HALF_LIVES)
    return np.tensordot(weights / weights.sum(axis=1, keepdims=True), values[:DAYS, -LAGS:], (1, 1))
