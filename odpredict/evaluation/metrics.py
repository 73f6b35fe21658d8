"""Error measures, kept as sums so that any cells can be pooled later."""

from dataclasses import dataclass, field

import numpy as np

BAND_FROM = 20  # a band of whole numbers cannot cover 80% of smaller counts exactly
SMAPE_GUARD = 1e-9
METRICS = (
    "rmse",
    "mae",
    "wmape",
    "mape",
    "smape",
    "bias",
    "coverage",
    "rmse_rounded",
    "mae_rounded",
    "smape_rounded",
    "pinball",
)
BAND_LEVELS = 0.1, 0.9
_SUMS = 15


@dataclass
class Errors:
    """Cells where the forecast or the actual is missing do not count.

    >>> Errors.of(np.array([3.0, 0.0, 9.0]), np.array([0.0, 4.0, np.nan])).metrics()["mae"]
    3.5
    """

    sums: np.ndarray = field(default_factory=lambda: np.zeros(_SUMS))

    @classmethod
    def of(
        cls, forecast: np.ndarray, actual: np.ndarray, p10: np.ndarray | None = None, p90: np.ndarray | None = None
    ) -> "Errors":
        return cls(row_sums(forecast[None], actual[None], p10, p90)[0])

    def __iadd__(self, other: "Errors") -> "Errors":
        self.sums = self.sums + other.sums
        return self

    @property
    def cells(self) -> int:
        return int(self.sums[0])

    def metrics(self) -> dict[str, float | None]:
        """None where a measure is undefined. MAPE is over the cells whose actual is not zero."""
        cells, total, signed, nonzero, relative, banded, covered, *rest = self.sums.tolist()
        squared, absolute, symmetric, squared_rounded, absolute_rounded, symmetric_rounded, with_band, pinball = rest
        ratios = (
            (squared, cells),
            (absolute, cells),
            (absolute, total),
            (relative, nonzero),
            (symmetric, cells),
            (signed, cells),
            (covered, banded),
            (squared_rounded, cells),
            (absolute_rounded, cells),
            (symmetric_rounded, cells),
            (pinball, with_band),
        )
        return {
            name: (part / whole) ** (0.5 if name.startswith("rmse") else 1) if whole else None
            for name, (part, whole) in zip(METRICS, ratios, strict=True)
        }


def row_sums(
    forecast: np.ndarray, actual: np.ndarray, p10: np.ndarray | None = None, p90: np.ndarray | None = None
) -> np.ndarray:
    """[rows, sums]: the `Errors.sums` of each entry of the first axis."""
    valid = ~np.isnan(forecast) & ~np.isnan(actual)
    forecast, actual = np.where(valid, np.maximum(forecast, 0), 0), np.where(valid, actual, 0)
    nonzero, banded = actual > 0, (forecast >= BAND_FROM) & (p10 is not None)
    covered = banded if p10 is None or p90 is None else banded & (p10 <= actual) & (actual <= p90)
    relative = np.abs(forecast - actual) * nonzero / np.where(nonzero, actual, 1)
    terms = [valid, actual, forecast - actual, nonzero, relative, banded, covered]
    for value in (forecast, np.rint(forecast)):  # PIANet's paper rounds before it scores
        absolute = np.abs(value - actual)
        terms += [absolute**2, absolute, absolute / ((value + actual) / 2 + SMAPE_GUARD)]
    terms += _pinball(valid, actual, p10, p90)
    return np.stack([term.reshape(len(term), -1).sum(axis=1, dtype=float) for term in terms], axis=1)


def _pinball(valid: np.ndarray, actual: np.ndarray, p10: np.ndarray | None, p90: np.ndarray | None) -> list[np.ndarray]:
    """The cells that have a band, and the mean of its two quantiles' losses."""
    if p10 is None or p90 is None:
        return [np.zeros_like(valid)] * 2
    low, high = ((actual - end) * (level - (actual < end)) for level, end in zip(BAND_LEVELS, (p10, p90), strict=True))
    with_band = valid & ~np.isnan(low + high)
    return [with_band, np.where(with_band, (low + high) / 2, 0)]
