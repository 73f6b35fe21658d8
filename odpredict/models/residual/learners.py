"""How each of the two networks is fed, scored and trained."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.models.residual.examples import Example
from odpredict.models.residual.networks import PairNetwork, StationNetwork, hidden_weights
from odpredict.models.training import Outcome, Plan, Trainer

BATCH = 8
LARGEST_GRADIENT = 0.02  # nearly always reached, so that one odd day's batches count no more than others
CHECKED_ISSUES = 96
LATER_HORIZONS = 0.5  # their weight beside the first
PAIRS_A_STEP = 1000  # for each issue
Scored = tuple[Tensor, Tensor, Tensor, Tensor]  # forecast, actual, usual and weight


class Learner(ABC):
    """Errors are divided by a low power of the usual count: near the RMSE's equal weights, but steadier."""

    POWER: ClassVar[float]
    PSEUDOCOUNT: ClassVar[float]
    HUBER_DELTA: ClassVar[float]  # in typical errors of the profile
    # Learning rates and weight decays, which the members take in turn: a mean gains from some that fit more closely.
    RECIPES: ClassVar[tuple[tuple[float, float], ...]]
    MOST_EPOCHS: ClassVar[int]
    PACE: ClassVar[float] = 1.0  # its steps for each one in the settings

    def __init__(
        self, train: Sequence[Example], validation: Sequence[Example], prior: Tensor, device: torch.device
    ) -> None:
        self.examples, self._held_from, self.device = [*train, *validation], len(train), device
        self.prior, self.keys = prior.to(device), torch.arange(prior.shape[-1], device=device)
        errors = [(e["actual"] - e["usual"]) / (e["usual"] + self.PSEUDOCOUNT) ** self.POWER for e in train[::4]]
        self._typical = math.sqrt(np.nanmean(np.square(errors), dtype=float)) + 0.1

    @abstractmethod
    def network(self) -> nn.Module: ...

    @abstractmethod
    def score(self, network: nn.Module, examples: list[Example], random: np.random.Generator) -> Scored: ...

    def train(self, trainer: Trainer, steps: int, member: int) -> tuple[nn.Module, Outcome]:
        """A new network: the first is checked on the validation days, and the others are trained on them too."""
        network, count = self.network(), len(self.examples) if member else self._held_from
        learning_rate, weight_decay = self.RECIPES[member % len(self.RECIPES)]
        steps = min(math.ceil(self.PACE * steps), self.MOST_EPOCHS * math.ceil(count / BATCH))
        plan = Plan(
            steps,
            BATCH,
            learning_rate,
            weight_decay=weight_decay,
            checks=3,
            largest_gradient=LARGEST_GRADIENT,
            muon=hidden_weights(network),
        )
        checked = trainer.random.permutation(np.arange(count, len(self.examples)))[:CHECKED_ISSUES]

        def loss(chosen: np.ndarray) -> Tensor:
            forecast, actual, usual, weight = self.score(network, [self.examples[i] for i in chosen], trainer.random)
            error = (forecast - actual).nan_to_num() / (self._typical * (usual + self.PSEUDOCOUNT) ** self.POWER)
            return (weight * functional.huber_loss(error, 0 * usual, "none", self.HUBER_DELTA)).mean()

        def validate() -> Iterator[tuple[float, float]]:
            for start in range(0, len(checked), BATCH):
                examples = [self.examples[i] for i in checked[start : start + BATCH]]
                forecast, actual, _, weight = self.score(network, examples, np.random.default_rng(start))
                squares = weight * (forecast.clamp(0) - actual).square()
                yield float(squares.nansum()), float((weight * ~actual.isnan()).sum())

        return network, trainer.train(network, plan, count, loss, validate)

    def stacked(self, arrays: list[np.ndarray]) -> Tensor:
        values = torch.from_numpy(np.stack(arrays)).to(self.device)
        return values.float() if values.is_floating_point() else values


class StationLearner(Learner):
    POWER, PSEUDOCOUNT, HUBER_DELTA = 0.25, 20, 1.5
    RECIPES, MOST_EPOCHS = ((8e-3, 0.5), (4e-3, 0.15), (4e-3, 0.4)), 12

    def network(self) -> StationNetwork:
        stations, horizons, _ = self.examples[0]["usual"].shape
        return StationNetwork(self.examples[0]["features"].shape[1], stations, horizons)

    def score(self, network: nn.Module, examples: list[Example], random: np.random.Generator) -> Scored:
        inputs = {key: self.stacked([example[key] for example in examples]) for key in examples[0]}
        usual = inputs["usual"] = inputs["usual"].nan_to_num()
        weight = torch.full((usual.shape[2], 1), LATER_HORIZONS, device=self.device)
        weight[0] = 1
        return network(inputs, self.keys, self.prior), inputs["actual"], usual, weight


class PairLearner(Learner):
    POWER, PSEUDOCOUNT, HUBER_DELTA = 0.1, 2, 4.0
    RECIPES, MOST_EPOCHS = ((1e-2, 0.2),), 28
    PACE = 2.7

    def network(self) -> PairNetwork:
        example = self.examples[0]
        stations, features = example["features"].shape
        return PairNetwork(
            features, stations, len(example["usual"]), example["ahead"].shape[2] + example["now"].shape[1]
        )

    def score(self, network: nn.Module, examples: list[Example], random: np.random.Generator) -> Scored:
        """For each issue one horizon, most often the first, and one stretch of its shuffled pairs."""
        assert isinstance(network, PairNetwork)
        horizons, size = examples[0]["usual"].shape
        horizon = random.integers(horizons, size=len(examples)) * (random.random(len(examples)) < 0.6)
        start = random.integers(math.ceil(size / PAIRS_A_STEP)) * PAIRS_A_STEP
        some = slice(min(start, max(size - PAIRS_A_STEP, 0)), start + PAIRS_A_STEP)
        ahead, usual, actual = (
            self.stacked([example[key][h, some] for example, h in zip(examples, horizon, strict=True)]).flatten(0, 1)
            for key in ("ahead", "usual", "actual")
        )
        now, pairs, weight = (
            self.stacked([example[key][some] for example in examples]) for key in ("now", "pairs", "weights")
        )
        stations, issues = len(self.keys), torch.arange(len(examples), device=self.device)
        ends = network.stations(self.stacked([example["features"] for example in examples]), self.keys)
        origins, destinations = (
            end[issues, torch.from_numpy(horizon)]
            .flatten(0, 1)
            .index_select(0, (issues[:, None] * stations + key).flatten())
            for end, key in zip(ends, (pairs // stations, pairs % stations), strict=True)
        )
        usual = usual.nan_to_num()
        forecast = network(torch.cat([ahead, now.flatten(0, 1)], -1), usual, origins, destinations)
        return forecast, actual, usual, weight.flatten()
