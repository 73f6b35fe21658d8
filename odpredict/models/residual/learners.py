"""How each of the two networks is fed, scored and trained."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.features.arrays import hide_wild_cells
from odpredict.models.residual.inputs import Example
from odpredict.models.residual.networks import PairNetwork, StationNetwork, hidden_weights
from odpredict.models.training import Ending, Outcome, Plan, Trainer, one_cycle

BATCH = 8
LARGEST_GRADIENT = 0.02  # nearly always reached, so that one odd day's batches count no more than others
CHECKED_ISSUES = 96
LATER_HORIZONS = 0.5  # their weight beside the first
PAIRS_A_STEP = 1000  # for each issue

Network = TypeVar("Network", bound=nn.Module)


class Scored(NamedTuple):
    forecast: Tensor
    actual: Tensor
    usual: Tensor
    weight: Tensor


class Learner(ABC, Generic[Network]):
    """Errors are divided by a low power of the usual count: near the RMSE's equal weights, but steadier."""

    POWER: ClassVar[float]
    PSEUDOCOUNT: ClassVar[float]
    HUBER_DELTA: ClassVar[float]  # in typical errors of the profile
    # Learning rates and weight decays, which the members take in turn: a mean gains from some that fit more closely.
    RECIPES: ClassVar[tuple[tuple[float, float], ...]]
    MOST_EPOCHS: ClassVar[int]
    PACE: ClassVar[float] = 1.0  # its steps for each one in the settings

    def __init__(self, train: list[Example], validation: list[Example], prior: Tensor, device: torch.device) -> None:
        self.networks, self._seconds = list[Network](), 0.0  # those that are trained, and the time that the last took
        self.examples, self._held_from, self.device = [*train, *validation], len(train), device
        self.prior, self.keys = prior.to(device), torch.arange(prior.shape[-1], device=device)
        hide_wild_cells([e["actual"] for e in self.examples], [e["usual"] for e in self.examples])
        errors = [(e["actual"] - e["usual"]) / (e["usual"] + self.PSEUDOCOUNT) ** self.POWER for e in train[::4]]
        self._typical = math.sqrt(np.nanmean(np.square(errors), dtype=float)) + 0.1

    @abstractmethod
    def network(self) -> Network: ...

    @abstractmethod
    def score(self, network: Network, examples: list[Example], random: np.random.Generator) -> Scored: ...

    def add_network(self, trainer: Trainer, steps: int, budget_share: float, stage: tuple[int, int]) -> None:
        """The first is checked on the validation days. The others learn from them too, if there is time to finish."""
        member, seconds_left = len(self.networks), trainer.seconds_left()
        if member and seconds_left < 1.5 * self._seconds:
            trainer.leave_out("some of its networks")
            return
        network, count = self.network(), len(self.examples) if member else self._held_from
        rate, decay = self.RECIPES[member % len(self.RECIPES)]
        steps = min(math.ceil(self.PACE * steps), self.MOST_EPOCHS * math.ceil(count / BATCH))
        plan = Plan(
            steps,
            BATCH,
            rate,
            one_cycle,
            decay,
            LARGEST_GRADIENT,
            checks=3,
            budget_share=budget_share,
            stage=stage,
            muon=hidden_weights(network),
        )
        if self._train(network, trainer, plan, count).ending == Ending.PLAN or not member:
            self.networks.append(network)
        self._seconds = seconds_left - trainer.seconds_left()

    def _train(self, network: Network, trainer: Trainer, plan: Plan, count: int) -> Outcome:
        """On the first `count` examples, and checked on the rest."""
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

        return trainer.train(network, plan, count, loss, validate)

    def stacked(self, arrays: list[np.ndarray]) -> Tensor:
        values = torch.from_numpy(np.stack(arrays)).to(self.device)
        return values.float() if values.is_floating_point() else values


class StationLearner(Learner[StationNetwork]):
    POWER, PSEUDOCOUNT, HUBER_DELTA = 0.25, 20, 1.5
    RECIPES, MOST_EPOCHS = ((8e-3, 0.5), (4e-3, 0.15), (4e-3, 0.4)), 12

    def network(self) -> StationNetwork:
        features, usual, days = (self.examples[0][key].shape for key in ("features", "usual", "days"))
        return StationNetwork(features[-1], len(self.keys), usual[1], days[0])

    def score(self, network: StationNetwork, examples: list[Example], random: np.random.Generator) -> Scored:
        inputs = {
            key: self.stacked([example[key] for example in examples]) for key in examples[0] if key != "residuals"
        }
        usual = inputs["usual"] = inputs["usual"].nan_to_num()
        weight = torch.full((usual.shape[2], 1), LATER_HORIZONS, device=self.device)
        weight[0] = 1
        return Scored(network(inputs, self.keys, self.prior), inputs["actual"], usual, weight)


class PairLearner(Learner[PairNetwork]):
    POWER, PSEUDOCOUNT, HUBER_DELTA = 0.1, 2, 4.0
    RECIPES, MOST_EPOCHS = ((1e-2, 0.2),), 28
    PACE = 3.0

    def network(self) -> PairNetwork:
        features, ahead, now = (self.examples[0][key].shape for key in ("features", "ahead", "now"))
        return PairNetwork(features[-1], len(self.keys), ahead[0], ahead[-1] + now[-1])

    def score(self, network: PairNetwork, examples: list[Example], random: np.random.Generator) -> Scored:
        """For each issue one horizon, most often the first, and one stretch of its shuffled pairs."""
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
        return Scored(forecast, actual, usual, weight.flatten())
