"""Expected counts with their 80% band."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """[..., N, N] or [..., N, 2]. NaN is no forecast: a station that does not exist, or exits never seen."""

    mean: np.ndarray
    p10: np.ndarray | None = None  # whole numbers for OD
    p90: np.ndarray | None = None

    def at(self, place: int) -> "Estimate":
        """One target of several."""
        return Estimate(*(part[place] for part in self if part is not None))
