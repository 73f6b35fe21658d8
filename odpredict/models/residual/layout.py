"""Where a snapshot's stations lie, and which of them a trained version knows."""

from collections.abc import Sequence

import numpy as np

from odpredict.features.arrays import filled, ratio

NEAR_HOPS, NEAR_DECAY = 6, 0.6


class Layout:
    def __init__(self, hops: np.ndarray, keys: Sequence[int] | None = None) -> None:
        """`keys` are the stations' places in training; one past the last stands for any that is new."""
        self.hops = hops
        self.keys = np.arange(len(hops)) if keys is None else np.asarray(keys)
        self.near = _rows_to_one(NEAR_DECAY ** hops.astype(float) * (hops <= NEAR_HOPS))
        self.adjacent = _rows_to_one(hops == 1)


def _rows_to_one(weights: np.ndarray) -> np.ndarray:
    return filled(ratio(weights, weights.sum(axis=1, keepdims=True))).astype(np.float32)
