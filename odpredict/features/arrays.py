"""Arithmetic in which NaN is missing."""

import numpy as np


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
