"""What training adds to a draft: a ridge regression of its error on its terms, and the width of its band."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from odpredict.models.almanac.drafts import Draft, Regime
from odpredict.models.almanac.examples import Examples

FEWEST_ROWS = 1000
# What the coefficients that every site starts with are worth, in days. Changes of level are rare, and teach slowly.
DAY_SO_FAR_PRIOR, DAYS_AHEAD_PRIOR = 100, 700
LEAST_RIDGE = 0.003  # of the squared error, so that a rare term stays put
LEVELS, HALF_LIFE_DAYS = (0.1, 0.9), 30  # of the errors that measure an ordinary day's band
UNMEASURED = (-1.1, 1.2)  # the band, in doubts
UNMEASURED_DAYS = {Regime.ORDINARY: 4, Regime.HOLIDAY: 30, Regime.CROWD: 40}  # what that is worth in days of errors
HORIZONS = (1.5, 3.5)  # in hours: slopes and bands are measured up to each of these, and beyond
BUSY = 20  # passengers an hour; no band holds four fifths of smaller counts


class Corrected(NamedTuple):
    mean: np.ndarray
    below: np.ndarray  # the distance to p10
    above: np.ndarray  # and to p90


@dataclass(frozen=True, eq=False)
class Correction:
    """The empty one leaves a draft as it is."""

    # [horizons, regimes, 2] p10 and p90 of the error, in doubts.
    band: np.ndarray = field(default_factory=lambda: np.tile(UNMEASURED, (len(HORIZONS) + 1, len(Regime), 1)))
    slopes: np.ndarray = field(default_factory=lambda: np.zeros((len(HORIZONS) + 1, 0)))  # [horizons, terms]

    @classmethod
    def fit(cls, examples: Examples | None, prior_days: int) -> Self:
        if examples is None or len(examples.error) < FEWEST_ROWS:
            return cls()
        horizon = np.searchsorted(HORIZONS, examples.hours_ahead)
        slopes = np.stack([_slopes(examples, horizon == place, prior_days) for place in range(len(HORIZONS) + 1)])
        left = examples.error - (examples.terms * slopes[horizon]).sum(axis=-1)
        return cls(_measured_band(examples, horizon, left / np.maximum(examples.doubt, 1)), slopes)

    def apply(self, draft: Draft, hours_ahead: np.ndarray) -> Corrected:
        """`hours_ahead` is [cells]."""
        horizon, mean = np.searchsorted(HORIZONS, hours_ahead), draft.start
        if self.slopes.size:
            mean = np.maximum(mean + np.einsum("ck,kcnm->cnm", self.slopes[horizon].astype(np.float32), draft.terms), 0)
        band = self.band.astype(np.float32)[horizon[:, None, None], draft.regime]
        return Corrected(mean, -band[..., 0] * draft.doubt, band[..., 1] * draft.doubt)


def _slopes(examples: Examples, rows: np.ndarray, prior_days: int) -> np.ndarray:
    """By how much this site's coefficients differ from those that every site starts with."""
    unit = 1 / np.sqrt(examples.chance[rows], dtype=float)
    terms, errors = examples.terms[rows] * unit[:, None], examples.error[rows] * unit
    products, days = terms.T @ terms, len(np.unique(examples.day[rows]))
    ridge = prior_days / max(days, 1) * products.diagonal() + LEAST_RIDGE * errors @ errors + 1
    return np.linalg.solve(products + np.diag(ridge), terms.T @ errors)


def _measured_band(examples: Examples, horizon: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A regime that has been seen on few days keeps most of the unmeasured band."""
    band = Correction().band
    for place, regime in np.ndindex(band.shape[:2]):
        own = (horizon == place) & (examples.regime == regime) & (examples.start >= BUSY)
        if days := len(np.unique(examples.day[own])):
            age = (examples.day[own].max() - examples.day[own]) * (regime == Regime.ORDINARY)
            weights = 0.5 ** (age / HALF_LIFE_DAYS) / examples.chance[own]
            measured = np.quantile(errors[own], LEVELS, weights=weights, method="inverted_cdf")
            band[place, regime] += days / (days + UNMEASURED_DAYS[Regime(regime)]) * (measured - band[place, regime])
    return np.stack([band[..., 0].clip(max=-0.3), band[..., 1].clip(min=0.3)], axis=-1)
