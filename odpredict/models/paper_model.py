"""What the two published networks share: how they are scaled, trained, stored and asked."""

import inspect
import math
import tomllib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.errors import TooLittleHistory
from odpredict.features.arrays import filled, hide_wild_cells, log_ratio
from odpredict.features.catalogue import Scales
from odpredict.features.context import bounded
from odpredict.models.base import Model, State, Training
from odpredict.models.paper_settings import PaperSettings
from odpredict.models.training import Plan, Trainer, one_cycle
from odpredict.snapshot import Snapshot

PAPER_EPOCHS = 200
MOST_EPOCHS = 50  # of the one-cycle schedule, so that a short history is not learned by heart
MOST_BYTES = 400e6  # of prepared examples; a longer history is sampled
MOST_ISSUES, MOST_VALIDATION_ISSUES, MOST_CHECKED = 4000, 1000, 128
LARGEST_CORRECTION = 3.0

Example = dict[str, np.ndarray]  # one issue's inputs, its "usual" values and, for training, its "actual" ones
Batch = dict[str, Tensor]
Options = TypeVar("Options", bound=PaperSettings)


class Features(NamedTuple):
    context: Scales  # of features/context.py
    own: Scales  # of the inputs that the model puts together itself


class Standardiser(nn.Module):
    """Centres and scales each feature. One that training never saw vary is always zero: its weights mean nothing."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.zeros(features))

    def learn(self, values: Tensor) -> None:
        values = values.flatten(0, -2).double()
        mean = values.nanmean(0)
        spread = (values - mean).square().nanmean(0).sqrt()
        # Half the largest deviation keeps a rare flag or a downpour from dwarfing every other input.
        spread = spread.maximum((values - mean).abs().nan_to_num().amax(0) / 2)
        self.mean.copy_(mean.nan_to_num())
        self.scale.copy_(torch.where(spread > 1e-6, 1 / spread, 0))

    def forward(self, values: Tensor) -> Tensor:
        """Zero, the mean, where a value is missing."""
        return ((values - self.mean) * self.scale).nan_to_num().clamp(-3, 3)


class PaperModel(nn.Module, Model, Generic[Options]):
    """`forward` takes a batch of examples and returns expected counts in the shape of their "usual" values."""

    name: str
    options_type: type[Options]
    PSEUDOCOUNT: ClassVar[float]  # passengers added to both sides of a ratio
    HUBER_DELTA: ClassVar[float]
    WEIGHT_DECAY: ClassVar[float]
    HALF_PRECISION_ON_CPU: ClassVar[bool] = True
    FEATURES: ClassVar[Features]  # what it takes when it is trained today

    def __init__(self, options: Options, stations: Sequence[str], horizons: int, features: Features) -> None:
        super().__init__()
        self.options, self.stations, self.horizons = options, list(stations), horizons
        self.features, self.trained_on = features, "cpu"
        self.shortfall: str | None = None
        self._before_refit: list[Self] = []  # in a list, or it would become a layer
        # The largest count in training, and the unit of an output that is not relative.
        self.peak, self.unit = nn.Buffer(torch.ones(())), nn.Buffer(torch.ones(()))

    @abstractmethod
    def inputs(self, snapshot: Snapshot) -> Example: ...

    @abstractmethod
    def actual(self, training_targets: Snapshot, t: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        """Set what is taken from the training data and not learned by gradient."""

    def keep(self, example: Example, random: np.random.Generator) -> Example:
        """The part of an example that is held in memory."""
        return example

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        """An example as one training step sees it."""
        return example

    def paper_schedule(self, share: float) -> float:
        return 1.0

    # Scaling. The papers scale counts to [0, 1]; by default the networks see and give log-ratios to the profile.

    def encode(self, counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """A missing count reads as the usual one, never as zero."""
        if self.options.relative:
            return bounded(log_ratio(counts, usual, 4 * self.PSEUDOCOUNT))
        return filled(counts, filled(usual))

    def decode(self, output: Tensor, usual: Tensor) -> Tensor:
        if not self.options.relative:
            return output.float() * self.unit
        ratio = output.float().clamp(-LARGEST_CORRECTION, LARGEST_CORRECTION).exp()
        return (usual.nan_to_num() + self.PSEUDOCOUNT) * ratio - self.PSEUDOCOUNT

    # Training.

    @classmethod
    def fit(cls, training: Training) -> Self:
        snapshot, split, trainer = training.snapshot, training.split, Trainer(cls.name, training)
        model = cls(training.options, snapshot.network.ids, len(snapshot.targets), cls.FEATURES)
        training.progress(f"preparing {cls.name}", 0)
        random, effort = trainer.random, training.effort
        views = map(snapshot.training_view, random.permutation(split.train)[: math.ceil(effort * MOST_ISSUES)])
        examples = list(trainer.within(0.3, model.examples(snapshot, views, random, MOST_BYTES)))
        if not examples:
            raise TooLittleHistory(f"{cls.name} has no interval to learn from. Load more days, then train again.")
        issues = snapshot.timeline.interval[
            random.permutation(split.validation)[: math.ceil(effort**2 * MOST_VALIDATION_ISSUES)]
        ]
        newest = list(trainer.within(0.1, model.examples(snapshot, map(snapshot.at, issues), random, MOST_BYTES / 3)))
        hide_wild_cells(*([example[key] for example in examples + newest] for key in ("actual", "usual")))
        model.peak.fill_(max(1.0, *(float(np.nanmax(example["actual"])) for example in examples)))
        model.unit.copy_(model.peak)
        model.calibrate(snapshot, examples)
        model.trained_on = trainer.device.type
        plan = replace(model.plan(len(examples)), half_precision_on_cpu=cls.HALF_PRECISION_ON_CPU)
        plan = replace(plan, steps=math.ceil(effort * plan.steps), checks=math.ceil(effort * plan.checks))
        refit = model.options.refit and bool(newest) and effort == 1
        model._learn(trainer, replace(plan, budget_share=0.7 if refit else 1), examples, newest[:MOST_CHECKED])
        if refit:  # the validation days are the newest, and so say most about the days to come
            model._before_refit = [deepcopy(model)]
            trainer.name += " on the newest days"
            briefly = replace(plan, steps=math.ceil(plan.steps / 2), schedule=one_cycle, hurry=True)
            model._learn(trainer, replace(briefly, learning_rate=plan.learning_rate / 2), examples + newest, [])
        model.shortfall = trainer.shortfall()
        return model

    def as_challenger(self) -> Self:
        return next(iter(self._before_refit), self)

    def _learn(self, trainer: Trainer, plan: Plan, examples: list[Example], checks: list[Example]) -> None:
        trainer.train(
            self,
            plan,
            len(examples),
            lambda chosen: self.loss(self.batch([self.vary(examples[i], trainer.random) for i in chosen])),
            lambda: (self.errors(self.batch(checks[i : i + 4])) for i in range(0, len(checks), 4)),
        )

    def examples(
        self, known: Snapshot, issues: Iterator[Snapshot], random: np.random.Generator, room: float
    ) -> Iterator[Example]:
        """Those of the issues that have something to be scored against, until they fill `room` bytes."""
        for issue in issues:
            actual = self.actual(known.training_targets, issue.targets)
            actual[~known.timeline.in_service.take(issue.targets, mode="clip")] = np.nan
            if np.isnan(actual).all():
                continue
            example = self.inputs(issue)
            actual[np.isnan(example["usual"])] = np.nan
            example = self.keep(example | {"actual": actual}, random)
            if not np.isnan(example["actual"]).all():
                yield example
                room -= sum(values.nbytes for values in example.values())
                if room < 0:
                    return

    def plan(self, examples: int) -> Plan:
        size, rate = self.options.batch_size, self.options.learning_rate
        epoch = math.ceil(examples / size)
        if self.options.schedule == "paper":
            steps = PAPER_EPOCHS * epoch
            return Plan(steps, size, rate, self.paper_schedule, largest_gradient=None, checks=PAPER_EPOCHS, hurry=False)
        steps = min(self.options.steps, MOST_EPOCHS * epoch)
        return Plan(steps, size, rate, weight_decay=self.WEIGHT_DECAY, patience=6)

    def batch(self, examples: Sequence[Example]) -> Batch:
        return {key: stacked(examples, key).to(self.peak.device, torch.float32) for key in examples[0]}

    def loss(self, batch: Batch) -> Tensor:
        error = (self(batch) - batch["actual"]).nan_to_num()
        if self.options.loss == "squared":
            return (error / self.peak).square().mean()
        # Between Poisson weights, which favour quiet cells, and the RMSE's equal ones.
        error = error / (batch["usual"].nan_to_num() + 4 * self.PSEUDOCOUNT) ** 0.25
        return functional.huber_loss(error, torch.zeros_like(error), delta=self.HUBER_DELTA)

    def errors(self, batch: Batch) -> tuple[float, float]:
        scored = ~batch["actual"].isnan()
        return float((self(batch).clamp(0) - batch["actual"])[scored].square().sum()), float(scored.sum())

    # Forecasting and storing.

    def expected(self, example: Example) -> np.ndarray:
        """Never negative, and NaN where the history has nothing to go by."""
        with torch.inference_mode():
            counts = self(self.batch([example]))[0].clamp(0).numpy()
        return np.where(np.isnan(example["usual"]), np.float32("nan"), counts)

    def save(self) -> State:
        config = {"stations": self.stations, "horizons": self.horizons, "settings": self.options.model_dump()}
        config["features"] = {kind: [*scales.items()] for kind, scales in self.features._asdict().items()}
        config["shortfall"] = self.shortfall
        weights = safetensors.torch.save({key: value.contiguous() for key, value in self.state_dict().items()})
        return State(weights, config, self.trained_on)

    @classmethod
    def load(cls, state: State) -> Self:
        config = state.config
        features = Features(**{kind: dict(scales) for kind, scales in config["features"].items()})
        model = cls(cls.options_type(**config["settings"]), config["stations"], config["horizons"], features)
        model.load_state_dict(safetensors.torch.load(state.weights))
        model.trained_on = state.device
        return model.eval()

    @classmethod
    def upgrade(cls, state: State) -> State:
        """Format 2 did not name its features, and had no `unit`."""
        features = tomllib.loads(Path(inspect.getfile(cls)).with_name("format_2.toml").read_text())
        tensors = safetensors.torch.load(state.weights)
        tensors["unit"] = tensors.pop("spread", tensors["peak"].clone())
        return State(safetensors.torch.save(tensors), state.config | {"features": features}, state.device)


def stacked(examples: Sequence[Example], key: str) -> Tensor:
    return torch.from_numpy(np.stack([example[key] for example in examples]))
