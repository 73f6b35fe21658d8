"""p10 and p90 around an expected count.

They are quantiles of a negative binomial distribution, so they stay right for small counts. Its dispersion, the
variance over the mean, is measured for counts of several sizes.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import betainc

LEVELS = np.array([0.1, 0.9])
SIZES = np.array([0.25, 1, 4, 16, 64, 256, 1024])
SMALL = 10
UNMEASURED = (1.1, 1.2, 1.3, 1.7, 2.5, 5.0, 10.0)  # by size: typical of a profile's errors
CANDIDATES = np.geomspace(1.01, 300, 60)
FEWEST_CELLS, MOST_CELLS = 60, 4000  # for one size
MEANS = np.geomspace(0.01, 1e5, 400)


def bounds(mean: np.ndarray, dispersions: Sequence[float]) -> np.ndarray:
    """[2, ...] p10 and p90 as whole numbers. NaN where the mean is."""
    step = np.log(np.fmax(mean, np.float32(MEANS[0])) / np.float32(MEANS[0])) / np.float32(np.log(MEANS[1] / MEANS[0]))
    offsets = _offsets(tuple(dispersions)).take(np.rint(step).astype(np.intp), axis=1, mode="clip")
    return np.abs(np.rint(np.maximum(mean + offsets, 0)))


def calibrate(mean: np.ndarray, actual: np.ndarray) -> list[float]:
    """The dispersion for each of SIZES whose band comes nearest to holding four fifths of the counts.

    No band of whole numbers can do that for small counts, so theirs is the one with the least quantile loss.
    """
    size = np.digitize(mean, np.sqrt(SIZES[1:] * SIZES[:-1]))
    # Where p90 is zero whatever the dispersion, there is nothing to measure.
    telling = ~np.isnan(mean + actual) & (mean > 0.1)
    found = {}
    for index in range(len(SIZES)):
        cells = np.random.default_rng(0).permutation(np.flatnonzero(telling & (size == index)))[:MOST_CELLS]
        if len(cells) >= FEWEST_CELLS:
            errors = actual[cells] - np.stack([bounds(mean[cells], [value] * len(SIZES)) for value in CANDIDATES])
            if SIZES[index] < SMALL:
                losses = (errors * (LEVELS[:, None] - (errors < 0))).sum(axis=(1, 2))
            else:
                held = ((errors[:, 0] >= 0) & (errors[:, 1] <= 0)).mean(axis=1)
                # Beyond the peak the distribution piles up at zero, and passes four fifths again on its way down.
                losses = abs(held[: held.argmax() + 1] - np.diff(LEVELS))
            found[index] = np.log(CANDIDATES[losses.argmin()])
    if not found:
        return list(UNMEASURED)
    return np.exp(np.interp(np.arange(len(SIZES)), list(found), list(found.values()))).tolist()


@lru_cache(maxsize=512)
def _offsets(dispersions: tuple[float, ...]) -> np.ndarray:
    """[2, MEANS] each quantile less its mean, by bisection on the distribution function."""
    dispersion = np.exp(np.interp(np.log(MEANS), np.log(SIZES), np.log(dispersions)))
    reach = np.ceil(3 * np.sqrt(dispersion * MEANS)) + 1  # Cantelli's inequality keeps both quantiles within this
    below = np.tile(np.maximum(np.floor(MEANS) - reach, -1), (2, 1))
    above = np.tile(np.ceil(MEANS) + reach, (2, 1))
    while (above - below > 1).any():
        middle = np.ceil((below + above) / 2)
        reached = betainc(MEANS / (dispersion - 1), middle + 1, 1 / dispersion) >= LEVELS[:, None]
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return (above - MEANS).astype(np.float32)
