"""What training adds to a draft: a ridge regression and boosted trees for its error, and the width of its band."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import lightgbm
import numpy as np

from odpredict.features.day_so_far import TERMS
from odpredict.models.almanac.drafts import Draft, Regime
from odpredict.models.almanac.examples import Examples

PARAMETERS = {
    "objective": "huber",
    "min_data_in_leaf": 50,
    "lambda_l2": 20,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
FEWEST_ROWS = 1000
LEVELS, HALF_LIFE_DAYS = (0.1, 0.9), 30  # of the errors that measure an ordinary day's band
UNMEASURED = (-1.3, 1.3)  # the band, in doubts
UNMEASURED_DAYS = {Regime.ORDINARY: 4, Regime.HOLIDAY: 30, Regime.CROWD: 20}  # what that is worth in days of errors
RIDGE, LEAST_RIDGE = 0.3, 0.003  # as shares of a term's own sum of squares, and of the error's
HORIZONS = (1.5, 3.5)  # in hours: slopes and bands are measured up to each of these, and beyond
BUSY = 20  # passengers an hour; no band holds four fifths of smaller counts


class Recipe(NamedTuple):
    rows: int
    trees: int
    leaves: int
    learning_rate: float
    outlier: float  # the error, in standard deviations, beyond which it counts linearly
    trust: float  # the share of the trees' correction that is applied
    terms: int = 0  # how many of the last inputs get a slope


# Days ahead, most of the error is chance, and trees that are believed in full do worse than none.
DAYS_AHEAD = Recipe(rows=60_000, trees=80, leaves=20, learning_rate=0.06, outlier=2, trust=0.5)
DAY_SO_FAR = Recipe(rows=160_000, trees=120, leaves=31, learning_rate=0.07, outlier=3, trust=0.6, terms=len(TERMS))


class Corrected(NamedTuple):
    mean: np.ndarray
    below: np.ndarray  # the distance to p10
    above: np.ndarray  # and to p90


@dataclass(frozen=True, eq=False)
class Correction:
    """The empty one leaves a draft as it is."""

    trees: lightgbm.Booster | None = None
    trust: float = 0
    slopes: np.ndarray = field(default_factory=lambda: np.zeros((len(HORIZONS) + 1, 0)))  # [horizons, terms]
    # [horizons, regimes, 2] p10 and p90 of the error, in doubts.
    band: np.ndarray = field(default_factory=lambda: np.tile(UNMEASURED, (len(HORIZONS) + 1, len(Regime), 1)))

    @classmethod
    def fit(cls, examples: Examples | None, recipe: Recipe, seed: int) -> Self:
        if examples is None or len(examples.target) < FEWEST_ROWS:
            return cls()
        linear = cls(slopes=_slopes(examples, recipe.terms))
        target = examples.target - linear._change(examples.inputs, np.ones_like(examples.scale), examples.hours_ahead)
        weight = examples.weight / examples.weight.mean()
        deviation = np.sqrt(np.average(np.minimum(np.square(target), 1), weights=weight))
        own = {"num_leaves": recipe.leaves, "learning_rate": recipe.learning_rate, "seed": seed % 2**31}
        own["alpha"] = recipe.outlier * deviation + 1e-6
        trees = lightgbm.train(PARAMETERS | own, lightgbm.Dataset(examples.inputs, target, weight=weight), recipe.trees)
        fitted = replace(linear, trees=trees, trust=recipe.trust)
        some = Examples(*(column[:: len(weight) // 50_000 + 1] for column in examples))
        left = some.error - fitted._change(some.inputs, some.scale, some.hours_ahead)
        return replace(fitted, band=_measured_band(some, left / np.maximum(some.doubt, 1)))

    def apply(self, draft: Draft, hours_ahead: np.ndarray) -> Corrected:
        """`hours_ahead` is [cells]."""
        mean = np.maximum(draft.start + self._change(draft.inputs, draft.scale, hours_ahead[:, None, None]), 0)
        band = self.band[np.searchsorted(HORIZONS, hours_ahead)[:, None, None], draft.regime].astype(np.float32)
        return Corrected(mean, -band[..., 0] * draft.doubt, band[..., 1] * draft.doubt)

    def _change(self, inputs: np.ndarray, scale: np.ndarray, hours_ahead: np.ndarray) -> np.ndarray:
        slopes = self.slopes[np.searchsorted(HORIZONS, hours_ahead)].astype(np.float32)
        change, known = (slopes * inputs[..., inputs.shape[-1] - slopes.shape[-1] :]).sum(axis=-1), ~np.isnan(scale)
        if self.trees is not None and known.any():
            change[known] += self.trust * self.trees.predict(inputs[known], num_threads=1)
        return change * scale


def _slopes(examples: Examples, terms: int) -> np.ndarray:
    """By how much this site's coefficients differ from those that every site starts with."""
    slopes, horizon = np.zeros((len(HORIZONS) + 1, terms)), np.searchsorted(HORIZONS, examples.hours_ahead)
    for place in np.unique(horizon) if terms else ():
        rows = horizon == place
        unit = (examples.scale[rows] / np.sqrt(examples.chance[rows])).astype(float)
        inputs, errors = examples.inputs[rows, -terms:] * unit[:, None], examples.target[rows] * unit
        products = inputs.T @ inputs
        ridge = RIDGE * products.diagonal() + LEAST_RIDGE * errors @ errors + 1
        slopes[place] = np.linalg.solve(products + np.diag(ridge), inputs.T @ errors)
    return slopes


def _measured_band(examples: Examples, errors: np.ndarray) -> np.ndarray:
    """A regime that has been seen on few days keeps most of the unmeasured band."""
    band = Correction().band
    horizon = np.searchsorted(HORIZONS, examples.hours_ahead)
    for place, regime in np.ndindex(band.shape[:2]):
        own = (horizon == place) & (examples.regime == regime) & (examples.start >= BUSY)
        if days := len(np.unique(examples.day[own])):
            age = (examples.day[own].max() - examples.day[own]) * (regime == Regime.ORDINARY)
            weights = 0.5 ** (age / HALF_LIFE_DAYS) / examples.chance[own]
            measured = np.quantile(errors[own], LEVELS, weights=weights, method="inverted_cdf")
            band[place, regime] += days / (days + UNMEASURED_DAYS[Regime(regime)]) * (measured - band[place, regime])
    return np.stack([band[..., 0].clip(max=-0.3), band[..., 1].clip(min=0.3)], axis=-1)
