"""Flows that arrive elsewhere, and later."""

from itertools import pairwise

import numpy as np
from scipy import sparse

LONGEST_JOURNEY_MINUTES = 180


class Delay:
    """A sparse linear map on time series. Each entry passes a share of its source to its target, some steps later.

    A flow is even within a step, so a fraction of a step splits it between two.
    """

    def __init__(
        self, targets: np.ndarray, sources: np.ndarray, shares: np.ndarray, steps: np.ndarray, shape: tuple[int, int]
    ) -> None:
        self._targets, lag = shape[0], steps.astype(np.int32)
        late, row = (steps - lag) * shares, lag * self._targets + targets
        # A row for each lag and target that has anything. Each entry's two parts stand side by side.
        rows, weights = np.column_stack([row, row + self._targets]).ravel(), np.column_stack([shares - late, late])
        is_used = np.bincount(rows) > 0
        lags, self._rows = np.divmod(np.flatnonzero(is_used), max(self._targets, 1))
        cells = (np.cumsum(is_used, dtype=np.int32) - 1)[rows], np.repeat(sources.astype(np.int32), 2)
        self._matrix = sparse.coo_array((weights.astype(np.float32).ravel(), cells), (len(lags), shape[1]))
        self._first_of_lag = np.searchsorted(lags, np.arange(lags.max(initial=0) + 2))

    def __call__(self, flows: np.ndarray, split: int = 1) -> np.ndarray:
        """[targets, T × split] from `flows` [sources, T], each of whose periods is `split` steps long."""
        moved, length = (self._matrix @ flows).reshape(len(self._rows), flows.shape[1]), flows.shape[1] * split
        arriving = np.zeros((self._targets, length), np.float32)
        for lag, (first, end) in enumerate(pairwise(self._first_of_lag[: length + 1])):
            own = moved[first:end] if split == 1 else np.repeat(moved[first:end] / split, split, axis=1)
            arriving[self._rows[first:end], lag:] += own[:, : length - lag]
        return arriving
