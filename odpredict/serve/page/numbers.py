"""Adding up stations and intervals, and writing the results down."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from pydantic_core import to_json

from odpredict.ensemble.totals import Level
from odpredict.store.page.stations import Forecasts

Document = dict[str, Any]

MEASURES = ("entries", "exits")
ASSUMED_CORRELATION = 0.2  # as in the views of totals, for a run that stored none
MISSING_SHARE = 0.01  # of a total's expected passengers, that may be uncounted


def encoded(document: Document) -> bytes:
    return to_json(document, inf_nan_mode="null")


def short(values: Any) -> list[Any]:
    """To two decimals, yet so that each still rounds to the whole number that it would have."""
    values = np.asarray(values, float)
    whole, rounded = np.rint(values), values.round(2)
    return np.where(np.rint(rounded) == whole, rounded, (whole + 0.49 * np.sign(values - whole)).round(2)).tolist()


def by_measure(tables: Mapping[str, np.ndarray]) -> Document:
    """From arrays whose last axis is entries and exits."""
    return {
        measure: {name: short(table[..., place]) for name, table in tables.items()}
        for place, measure in enumerate(MEASURES)
    }


def in_seconds(row: Mapping[str, Any]) -> Document:
    """The scripts take times as seconds since 1970."""
    return {name: int(value.timestamp()) if isinstance(value, datetime) else value for name, value in row.items()}


def added(cells: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[periods, 2] from [T, stations, 2] and each period's first position. NaN where no cell has a value."""
    sums = np.add.reduceat(np.nansum(cells, axis=1, dtype=float), starts)
    return np.where(np.logical_or.reduceat(~np.isnan(cells).all(axis=1), starts), sums, np.nan)


def added_counts(counts: np.ndarray, expected: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """NaN where more than a trifle is missing, since the sum would look like a slump."""
    uncounted = np.nan_to_num(added(np.where(np.isnan(counts), expected, np.nan), starts))
    return np.where(uncounted > MISSING_SHARE * added(expected, starts), np.nan, added(counts, starts))


def totals(forecasts: Forecasts, keys: np.ndarray, starts: np.ndarray, level: Level) -> dict[str, np.ndarray]:
    """The sums over some stations, with the band that `total_forecast` and `total_outlook` give them."""
    mean, low, high, usual = (table[:, keys] for table in forecasts[:4])
    correlation = np.array([[forecasts.correlations[t].get(level, ASSUMED_CORRELATION)] for t in starts])

    def reach(widths: np.ndarray) -> np.ndarray:
        squares = added(widths.astype(float) ** 2, starts)
        return np.sqrt((1 - correlation) * squares + correlation * added(widths, starts) ** 2)

    total = added(mean, starts)
    band = {"low": np.maximum(total - reach(mean - low), 0), "high": total + reach(high - mean)}
    return {"mean": total, **band, "usual": added(usual, starts)}
