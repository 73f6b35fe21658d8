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
        self._count = max(shape[0], 1)
        self._targets = shape[0]
        lag = steps.astype(np.int32)
        late, rows = (steps - lag) * shares, lag * self._count + targets
        is_late = late > 0
        self.reach = int(lag.max(initial=0)) + 1  # the most steps by which anything is delayed
        matrix = sparse.csr_array(
            (
                np.append(shares - late, late[is_late]).astype(np.float32),
                (np.append(rows, rows[is_late] + self._count), np.append(sources, sources[is_late])),
            ),
            ((self.reach + 1) * self._count, shape[1]),
        )
        used = np.flatnonzero(np.diff(matrix.indptr))
        self._matrix, self._rows = matrix[used], used % self._count
        self._first_of_lag = np.searchsorted(used, np.arange(self.reach + 2) * self._count)

    def __call__(self, flows: np.ndarray, split: int = 1) -> np.ndarray:
        """[targets, T × split] from `flows` [sources, T], each of whose periods is `split` steps long."""
        moved, length = self._matrix @ flows, flows.shape[1] * split
        arriving = np.zeros((self._targets, length), np.float32)
        for lag, (first, end) in enumerate(pairwise(self._first_of_lag[: length + 1])):
            own = moved[first:end] if split == 1 else np.repeat(moved[first:end] / split, split, axis=1)
            arriving[self._rows[first:end], lag:] += own[:, : length - lag]
        return arriving
