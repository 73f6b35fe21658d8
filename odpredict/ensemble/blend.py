"""The `blend` version: each model's weight, and the width of the bands, for each target and horizon."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy

from odpredict.ensemble import bands
from odpredict.ensemble.targets import PROFILE, ROWS, by_target, from_targets
from odpredict.errors import InputError
from odpredict.models.arrays import filled, ratio
from odpredict.models.base import Prediction, Version

NAME = "blend"
FORMAT = 1
LEAST_WEIGHT = 0.05  # less is not worth a model's time
DOUBT = 0.01  # a gain of this share of the squared error, on so few days, is half believed
LAST_RESORT = 1e-6  # so that the next best takes over where a model has no opinion


@dataclass(frozen=True)
class Blend:
    """The empty blend shares equally between whatever models there are."""

    weights: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by model, target and horizon
    # By target; by horizon, and last for the profile; for workdays and for days off; by size.
    dispersions: dict[str, list[list[list[float]]]] = field(default_factory=dict)

    def save(self) -> Version:
        return Version(NAME, safetensors.numpy.save({}), {"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, version: Version) -> Self:
        if version.config.get("format") != FORMAT:
            raise InputError("This blend was stored by another release. Run `odpredict train` again.")
        return cls(version.config["weights"], version.config["dispersions"])

    def needs(self, model: str) -> bool:
        shares = [*self.weights.get(model, {}).values(), *self.weights.get(model + ROWS, {}).values()]
        return model not in self.weights or any(map(any, shares))

    def mix(self, predictions: Mapping[str, Prediction]) -> Prediction:
        """The weighted mean of those that have a value. The profile must be among them."""
        values = {model: by_target(prediction) for model, prediction in predictions.items()}
        return from_targets(
            {
                target: self.mean(target, {model: own[target] for model, own in values.items() if target in own})
                for target in values[PROFILE]
            }
        )

    def mean(self, target: str, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of one target's forecasts by model, each with the horizon as its first axis."""
        usual = values[PROFILE]
        total, weights = np.zeros_like(usual), np.zeros_like(usual)
        for model, own in values.items():
            weight = self._weight(model, target, len(usual), values).reshape(-1, *[1] * (usual.ndim - 1))
            total += weight * filled(own)
            weights += weight * ~np.isnan(own)
        return np.where(np.isnan(usual), usual, ratio(total, weights))

    def bounds(
        self, prediction: Prediction, days_off: np.ndarray, *, like_profile: bool
    ) -> tuple[Prediction, Prediction]:
        """p10 and p90. With `like_profile`, or beyond the horizons measured, they follow the profile's errors."""
        low, high = {}, {}
        for target, mean in by_target(prediction).items():
            widths = self.dispersions.get(target, [[bands.UNMEASURED] * 2])[-1 if like_profile else 0 :]
            each = [
                bands.bounds(values, widths[min(place, len(widths) - 1)][int(days_off[place])])
                for place, values in enumerate(mean)
            ]
            low[target], high[target] = np.stack(each, axis=1)
        return from_targets(low), from_targets(high)

    def _weight(self, model: str, target: str, horizons: int, models: Collection[str]) -> np.ndarray:
        if fitted := self.weights.get(model, {}).get(target):
            weight = np.take(fitted, np.arange(horizons), mode="clip")
        elif model.endswith(ROWS):
            return np.zeros(horizons, np.float32)
        else:  # promoted by an operator, so it gets as much as an average member
            weight = np.full(
                horizons, (model != PROFILE) / max(sum(not other.endswith(ROWS) for other in models) - 2, 1)
            )
        return (weight + LAST_RESORT).astype(np.float32)


def best_weights(errors: np.ndarray) -> np.ndarray:
    """For `errors` [models, cells], weights that are not negative and sum to 1.

    They have the least squared error, but lean towards the best single model where mixing gains little.
    """
    from scipy.optimize import nnls  # forecasts do without its import time

    errors = errors[:, ~np.isnan(errors).any(axis=0)].astype(float)
    if not errors.any():
        return np.full(len(errors), 1 / len(errors))
    sizes = np.linalg.norm(errors, axis=1)
    best = np.eye(len(errors))[sizes.argmin()]
    if not sizes.min():
        return best
    errors /= sizes.min()
    # Asking for a sum near 1 gives the same direction as the constraint itself.
    weights = nnls(np.vstack([errors.T, np.ones(len(errors))]), np.append(np.zeros(errors.shape[1]), 1))[0]
    weights /= weights.sum()
    gain = max(1 - np.square(weights @ errors).sum(), 0)
    weights = best + gain / (gain + DOUBT) * (weights - best)
    weights[weights < LEAST_WEIGHT] = 0
    return weights / weights.sum()
