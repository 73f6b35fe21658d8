"""Expected counts with their 80% band."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """[..., N, N] or [..., N, 2]. NaN is no forecast: a station that does not exist, or exits never seen."""

    mean: np.ndarray
    p10: np.ndarray | None = None  # whole numbers for OD
    p90: np.ndarray | None = None

    def at(self, place: int | slice) -> "Estimate":
        """One target of several, or some."""
        return Estimate(*(part[place] for part in self if part is not None))

    def holding_the_mean(self) -> "Estimate":
        """A true p90 is 0 for a mean below 0.1, which reads like an error. Whole counts fall in the band as before."""
        assert self.p10 is not None and self.p90 is not None
        return Estimate(self.mean, np.minimum(self.p10, self.mean), np.maximum(self.p90, self.mean))
