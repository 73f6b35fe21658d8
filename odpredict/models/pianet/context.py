"""Inputs that PIANet's paper does not have."""

import numpy as np

from odpredict.features import profile
from odpredict.features.arrays import filled, weighted_mean
from odpredict.models.paper_inputs import log_ratio, on_timeline, recent
from odpredict.snapshot import Snapshot

SMOOTHING_INTERVALS = 1.3


def smoothing(usual: np.ndarray, margin: int) -> np.ndarray:
    """[T - 2 * margin, N, N] from [T, N, N]: the log-ratio of a less noisy profile to the profile.

    Each pair keeps its origin's and its destination's totals, but its share of them is averaged over nearby intervals.
    """
    usual, t = filled(usual), np.arange(len(usual))
    suggested = usual.sum(2, keepdims=True) * usual.sum(1, keepdims=True) / (usual.sum((1, 2), keepdims=True) + 1e-3)
    inner = slice(margin, len(usual) - margin)
    nearness = np.exp(-0.5 * ((t - t[inner, None]) / SMOOTHING_INTERVALS) ** 2, dtype=np.float32)
    share = np.tensordot(nearness, usual, 1) / (np.tensordot(nearness, suggested, 1) + 1e-3)
    return log_ratio(suggested[inner] * share, usual[inner], 1)


def newest_step(snapshot: Snapshot) -> np.ndarray:
    """[N, 2] the log-ratio of the newest gate counts to the usual ones, at the feed's own resolution."""
    timeline, t = snapshot.timeline, on_timeline(snapshot, recent(snapshot, 1))[0]
    other_days = snapshot.past.steps(timeline.grid[:, timeline.slot[t]], snapshot.parts)[:, -1]
    usual = weighted_mean(profile.day_weights(snapshot, timeline.day[t]), other_days)
    return log_ratio(snapshot.steps(t, snapshot.parts)[-1], usual, 10)
