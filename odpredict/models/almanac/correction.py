"""What training adds to a draft: boosted trees for its error, and the width of its band."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import lightgbm
import numpy as np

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
LEVELS = (0.09, 0.91)  # a little beyond p10 and p90, as the trees have seen the errors that are measured
UNMEASURED = (-1.3, 1.3)  # the band, in doubts
UNMEASURED_DAYS = {Regime.ORDINARY: 4, Regime.HOLIDAY: 30, Regime.CROWD: 20}  # what that is worth in days of errors
HORIZONS = (1, 3)  # in hours: bands are measured up to each of these, and beyond
BUSY = 20  # passengers an hour; no band holds four fifths of smaller counts


class Recipe(NamedTuple):
    rows: int
    trees: int
    leaves: int
    learning_rate: float
    outlier: float  # the error, in standard deviations, beyond which it counts linearly
    trust: float  # the share of the trees' correction that is applied


# Days ahead, most of the error is chance, and trees that are believed in full do worse than none.
DAYS_AHEAD = Recipe(rows=60_000, trees=80, leaves=20, learning_rate=0.06, outlier=2, trust=0.5)
DAY_SO_FAR = Recipe(rows=160_000, trees=200, leaves=31, learning_rate=0.07, outlier=3, trust=1)


class Corrected(NamedTuple):
    mean: np.ndarray
    below: np.ndarray  # the distance to p10
    above: np.ndarray  # and to p90


@dataclass(frozen=True, eq=False)
class Correction:
    """The empty one leaves a draft as it is."""

    trees: lightgbm.Booster | None = None
    trust: float = 0
    # [horizons, regimes, 2] p10 and p90 of the error, in doubts.
    band: np.ndarray = field(default_factory=lambda: np.tile(UNMEASURED, (len(HORIZONS) + 1, len(Regime), 1)))

    @classmethod
    def fit(cls, examples: Examples | None, recipe: Recipe, seed: int) -> Self:
        if examples is None or len(examples.target) < FEWEST_ROWS:
            return cls()
        weight = examples.weight / examples.weight.mean()
        deviation = np.sqrt(np.average(np.minimum(np.square(examples.target), 1), weights=weight))
        own = {"num_leaves": recipe.leaves, "learning_rate": recipe.learning_rate, "seed": seed % 2**31}
        own["alpha"] = recipe.outlier * deviation + 1e-6
        data = lightgbm.Dataset(examples.inputs, examples.target, weight=weight)
        trees = lightgbm.train(PARAMETERS | own, data, recipe.trees)
        some = Examples(*(column[:: len(weight) // 50_000 + 1] for column in examples))
        left = some.error - cls(trees, recipe.trust)._change(some.inputs, some.scale)
        return cls(trees, recipe.trust, _measured_band(some, left / np.maximum(some.doubt, 1)))

    def apply(self, draft: Draft, hours_ahead: np.ndarray) -> Corrected:
        """`hours_ahead` is [cells]."""
        mean = np.maximum(draft.start + self._change(draft.inputs, draft.scale), 0)
        band = self.band[np.searchsorted(HORIZONS, hours_ahead)[:, None, None], draft.regime].astype(np.float32)
        return Corrected(mean, -band[..., 0] * draft.doubt, band[..., 1] * draft.doubt)

    def _change(self, inputs: np.ndarray, scale: np.ndarray) -> np.ndarray:
        change, known = np.zeros_like(scale), ~np.isnan(scale)
        if self.trees is not None and known.any():
            change[known] = self.trees.predict(inputs[known], num_threads=1)
        return self.trust * change * scale


def _measured_band(examples: Examples, errors: np.ndarray) -> np.ndarray:
    """A regime that has been seen on few days keeps most of the unmeasured band."""
    band = Correction().band
    horizon = np.searchsorted(HORIZONS, examples.hours_ahead)
    for place, regime in np.ndindex(band.shape[:2]):
        own = (horizon == place) & (examples.regime == regime) & (examples.start >= BUSY)
        if days := len(np.unique(examples.day[own])):
            measured = np.quantile(errors[own], LEVELS, weights=1 / examples.chance[own], method="inverted_cdf")
            band[place, regime] += days / (days + UNMEASURED_DAYS[Regime(regime)]) * (measured - band[place, regime])
    return np.stack([band[..., 0].clip(max=-0.3), band[..., 1].clip(min=0.3)], axis=-1)
