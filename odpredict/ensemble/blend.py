"""The `blend` version: each model's weight, and the width of the bands, for each target and horizon."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from odpredict.ensemble import bands
from odpredict.ensemble.targets import Target, by_target, from_targets
from odpredict.ensemble.totals import Level
from odpredict.errors import InputError
from odpredict.features.arrays import filled, ratio
from odpredict.models.base import Prediction, State
from odpredict.plugins import PROFILE

FORMAT = 1
LEAST_WEIGHT = 0.05  # less is not worth a model's time
DOUBT = 0.01  # a gain of this share of the squared error, on so few days, is half believed
LAST_RESORT = 1e-6  # so that the next best takes over where a model has no opinion
ROWS_SUFFIX = " by rows"


class Member(NamedTuple):
    model: str
    by_rows: bool = False  # the entries that the model's trips add up to, which are weighed on their own

    def __str__(self) -> str:
        return self.model + ROWS_SUFFIX * self.by_rows

    @classmethod
    def parse(cls, stored: str) -> Self:
        return cls(stored.removesuffix(ROWS_SUFFIX), stored.endswith(ROWS_SUFFIX))


THE_PROFILE = Member(PROFILE)
STATIONS = (Target.ENTRIES, Target.EXITS)


@dataclass(frozen=True)
class Blend:
    """The empty blend shares equally between whatever models there are."""

    weights: dict[Member, dict[Target, list[float]]] = field(default_factory=dict)  # each a list by horizon
    # By target; by horizon, and last for the profile; for workdays and for days off; by size.
    dispersions: dict[Target, list[list[list[float]]]] = field(default_factory=dict)
    correlations: dict[Level, float] = field(default_factory=dict)  # between the errors within a total

    def save(self) -> State:
        weights = {str(member): shares for member, shares in self.weights.items()}
        return State(config={"format": FORMAT, **vars(self), "weights": weights})

    @classmethod
    def load(cls, state: State) -> Self:
        if state.config.get("format") != FORMAT:
            raise InputError("This blend was stored by another release. Run `odpredict train` again.")
        weights = {Member.parse(member): shares for member, shares in state.config["weights"].items()}
        return cls(weights, state.config["dispersions"], state.config.get("correlations", {}))

    def needs(self, model: str) -> bool:
        shares = [each for member, own in self.weights.items() if member.model == model for each in own.values()]
        return Member(model) not in self.weights or any(map(any, shares))

    def weighted_models(self) -> set[str]:
        return {member.model for member in self.weights if self.needs(member.model)}

    def profile_share(self, members: Collection[Member], horizons: np.ndarray) -> np.ndarray:
        """[H, 1, 2] of the entries and the exits."""
        weights = np.array(
            [[self._weight(member, target, horizons, members) for target in STATIONS] for member in members]
        )
        return (weights[list(members).index(THE_PROFILE)] / weights.sum(axis=0)).T[:, None]

    def mix(self, predictions: Mapping[Member, Prediction], horizons: np.ndarray) -> Prediction:
        """The weighted mean of those that have a value. The profile must be among them."""
        if len(predictions) == 1:
            return from_targets(by_target(predictions[THE_PROFILE]))
        values = {member: by_target(prediction) for member, prediction in predictions.items()}
        return from_targets(
            {
                target: self.mean(
                    target, {member: own[target] for member, own in values.items() if target in own}, horizons
                )
                for target in values[THE_PROFILE]
            }
        )

    def mean(self, target: Target, values: Mapping[Member, np.ndarray], horizons: np.ndarray) -> np.ndarray:
        """Of one target's forecasts, whose rows have these `horizons`."""
        usual = values[THE_PROFILE]
        total, weights = np.zeros_like(usual), np.zeros_like(usual)
        for member, own in values.items():
            weight = self._weight(member, target, horizons, values).reshape(-1, *[1] * (usual.ndim - 1))
            total += weight * filled(own)
            weights += weight * ~np.isnan(own)
        return np.where(np.isnan(usual), usual, ratio(total, weights))

    def bounds(
        self, prediction: Prediction, days_off: np.ndarray, horizons: np.ndarray, *, like_profile: bool = False
    ) -> tuple[Prediction, Prediction]:
        """p10 and p90. With `like_profile`, or beyond the horizons measured, they follow the profile's errors."""
        low, high = {}, {}
        for target, mean in by_target(prediction).items():
            widths = self.dispersions.get(target, [[bands.UNMEASURED] * 2])[-1 if like_profile else 0 :]
            both = np.empty((2, *mean.shape), np.float32)
            for horizon, day_off in set(zip(horizons.tolist(), days_off.tolist(), strict=True)):
                rows = (horizons == horizon) & (days_off == day_off)
                both[:, rows] = bands.bounds(mean[rows], widths[min(horizon, len(widths) - 1)][day_off])
            low[target], high[target] = both
        return from_targets(low), from_targets(high)

    def _weight(self, member: Member, target: Target, horizons: np.ndarray, members: Collection[Member]) -> np.ndarray:
        if fitted := self.weights.get(member, {}).get(target):
            weight = np.take(fitted, horizons, mode="clip")
        elif member.by_rows:
            return np.zeros(len(horizons), np.float32)
        else:  # promoted by an operator, so it gets as much as an average member
            others = sum(not other.by_rows for other in members) - 2
            weight = np.full(len(horizons), (member != THE_PROFILE) / max(others, 1))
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
