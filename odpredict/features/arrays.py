"""Arithmetic in which NaN is missing."""

from collections.abc import Sequence

import numpy as np

PSEUDOCOUNT = 5  # passengers added to both sides of a station's ratios
WILD = 20  # times a large departure from the usual
LARGE_QUANTILE, LEAST_LARGE = 0.98, 3  # of all departures, in Poisson standard deviations

Rows = np.ndarray | Sequence[np.ndarray]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN for 0 / 0, without a warning."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return above / below


def weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Over the last axis of `weights` and the first of `values`, leaving out what is missing."""
    weights, missing = weights.astype(np.float32), np.isnan(values)
    if len(values) and not missing.any():
        return np.tensordot(ratio(weights, weights.sum(axis=-1, keepdims=True)), values, 1)
    return ratio(np.tensordot(weights, np.where(missing, 0, values), 1), np.tensordot(weights, ~missing, 1))


def filled(values: np.ndarray, other: np.ndarray | float = 0) -> np.ndarray:
    return np.where(np.isnan(values), other, values)


def log_ratio(values: np.ndarray, usual: np.ndarray, pseudocount: float = PSEUDOCOUNT) -> np.ndarray:
    """The pseudocount is added to both sides, which keeps small counts tame."""
    return np.log((values + pseudocount) / (usual + pseudocount))


def hide_wild_cells(actual: Rows, usual: Rows) -> None:
    """Set to NaN each count that is so far from the usual that it alone would decide a sum of squared errors."""

    def deviations(row: int) -> np.ndarray:
        return abs(actual[row] - usual[row]) / np.sqrt(np.minimum(actual[row], usual[row]) + PSEUDOCOUNT)

    sample = np.concatenate(
        [[LEAST_LARGE], *(deviations(row).ravel() for row in range(0, len(actual), len(actual) // 200 + 1))]
    )
    limit = WILD * max(np.nanquantile(sample, LARGE_QUANTILE), LEAST_LARGE)
    for row in range(len(actual)):
        actual[row][deviations(row) > limit] = np.nan


def for_horizons(values: np.ndarray, horizons: int) -> np.ndarray:
    """A forecast cut to the horizons that are asked for, with NaN for those that it lacks."""
    lacking = np.full((max(horizons - len(values), 0), *values.shape[1:]), np.nan, values.dtype)
    return np.concatenate([values[:horizons], lacking])


def fading(length: int, half_lives: Sequence[float]) -> np.ndarray:
    """[half lives, length] weights that halve with age. The last is the newest."""
    return (0.5 ** (np.arange(length)[::-1] / np.array(half_lives)[:, None])).astype(np.float32)
