"""What the two published networks share: how they are scaled, trained, stored and asked."""

import inspect
import math
import tomllib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.domain.axes import Position
from odpredict.errors import TooLittleHistory
from odpredict.features.arrays import filled, hide_wild_cells, log_ratio
from odpredict.features.catalogue import Scales
from odpredict.features.context import bounded
from odpredict.models.base import Model, State, Training
from odpredict.models.bias_correction import replayed
from odpredict.models.devices import one_thread
from odpredict.models.paper_examples import Example, Examples
from odpredict.models.paper_settings import PaperSettings
from odpredict.models.training import Plan, Trainer, one_cycle
from odpredict.snapshot import Snapshot

MOST_EPOCHS = 50  # of the one-cycle schedule, so that a short history is not learned by heart
MOST_BYTES = 400e6  # of prepared examples; a longer history is sampled or streamed
MOST_ISSUES, MOST_VALIDATION_ISSUES, MOST_CHECKED = 4000, 1000, 128
LARGEST_CORRECTION = 3.0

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
    """`forward` takes examples and one of the `networks`, and returns counts in the shape of their "usual" values."""

    name: str
    options_type: type[Options]
    PSEUDOCOUNT: ClassVar[float]  # passengers added to both sides of a ratio
    HUBER_DELTA: ClassVar[float]
    WEIGHT_DECAY: ClassVar[float]
    HALF_PRECISION_ON_CPU: ClassVar[bool] = True
    FEATURES: ClassVar[Features]  # what it takes when it is trained today
    FORMAT_2_SETTINGS: ClassVar[dict[str, object]]  # what that format did in place of the settings that it lacked
    networks: nn.ModuleList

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
    def has_targets(self, training_targets: Snapshot) -> np.ndarray:
        """[T] where `actual` may have a value."""

    @abstractmethod
    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        """Set what is taken from the training data and not learned by gradient."""

    def keep(self, example: Example, random: np.random.Generator) -> Example:
        """The part of an example that is held in memory."""
        return example

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        """An example as one training step sees it."""
        return example

    def paper_schedule(self, epochs: int, share: float) -> float:
        return 1.0

    def _threads(self) -> AbstractContextManager[None]:
        """Only the papers' own forms have operations that are large enough to share between threads."""
        return nullcontext() if self.options.literal else one_thread()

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
        options, effort, trainer = training.options, training.effort, Trainer(cls.name, training)
        model = cls(options, training.snapshot.network.ids, len(training.snapshot.targets), cls.FEATURES)
        examples, newest = model._prepare(training, trainer)
        model.trained_on = trainer.device.type
        plan = replace(model.plan(len(examples)), half_precision_on_cpu=cls.HALF_PRECISION_ON_CPU)
        plan = replace(plan, steps=math.ceil(effort * plan.steps), checks=math.ceil(effort * plan.checks))
        refit = options.refit and bool(newest) and effort == 1
        model._learn(trainer, replace(plan, budget_share=0.7 if refit else 1), examples, newest.held[:MOST_CHECKED])
        if refit:  # the validation days are the newest, and so say most about the days to come
            model._before_refit = [deepcopy(model)]
            trainer.name += " on the newest days"
            briefly = replace(plan, steps=math.ceil(plan.steps / 2), schedule=one_cycle, hurry=True)
            model._learn(trainer, replace(briefly, learning_rate=plan.learning_rate / 2), examples + newest, [])
        model.shortfall = trainer.shortfall()
        return model

    def as_challenger(self) -> Self:
        return next(iter(self._before_refit), self)

    def _prepare(self, training: Training, trainer: Trainer) -> tuple[Examples, Examples]:
        """The examples of the training days and of the validation days. The model is calibrated on the former."""
        snapshot, effort, random, stream = training.snapshot, training.effort, trainer.random, self.options.stream
        training.progress(f"preparing {self.name}", 0)

        def collect(t: np.ndarray, view: Callable[[Position], Snapshot], share: float, room: float) -> Examples:
            timely = t if stream else trainer.within(share, t)
            return Examples.of(timely, lambda one: self._example(snapshot, view(one), random), room, stream=stream)

        scored = self.has_targets(snapshot.training_targets) & snapshot.timeline.in_service
        reaches = scored.take(np.arange(len(scored))[:, None] + np.arange(self.horizons), mode="clip").any(axis=1)
        train, validation = (random.permutation(t[reaches[t]]) for t in training.split)
        train = train if stream else train[: math.ceil(effort * MOST_ISSUES)]
        validation = validation[: math.ceil(effort**2 * MOST_VALIDATION_ISSUES)]
        if not (examples := collect(train, snapshot.training_view, 0.3, MOST_BYTES)):
            raise TooLittleHistory(f"{self.name} has no interval to learn from. Load more days, then train again.")
        newest = collect(validation, lambda t: snapshot.at(snapshot.timeline.interval[t]), 0.1, MOST_BYTES / 3)
        hide_wild_cells(*([example[key] for example in (examples + newest).held] for key in ("actual", "usual")))
        self.peak.fill_(float(np.nanmax([1, *(np.fmax.reduce(one["actual"], None) for one in examples.held)])))
        self.calibrate(snapshot, examples.held)
        return examples, newest

    def _example(self, known: Snapshot, issue: Snapshot, random: np.random.Generator) -> Example:
        example, actual = self.inputs(issue), self.actual(known.training_targets, issue.targets)
        actual[~known.timeline.in_service.take(issue.targets, mode="clip")] = np.nan
        actual[np.isnan(example["usual"])] = np.nan
        return self.keep(example | {"actual": actual}, random)

    def _learn(self, trainer: Trainer, plan: Plan, examples: Examples, checks: list[Example]) -> None:
        def loss(network: nn.Module, chosen: np.ndarray) -> Tensor:
            return self.loss(self.batch([self.vary(examples[i], trainer.random) for i in chosen]), network)

        def validate(network: nn.Module) -> Iterator[tuple[float, float]]:
            return (self.errors(self.batch(checks[i : i + 4]), network) for i in range(0, len(checks), 4))

        self.to(trainer.device)
        for done, network in enumerate(self.networks):
            share = plan.budget_share / (len(self.networks) - done * plan.budget_share)  # an equal one for each
            own = replace(plan, budget_share=share, stage=(done, len(self.networks)))
            with self._threads():
                trainer.train(network, own, len(examples), partial(loss, network), partial(validate, network))
        self.cpu().eval()

    def plan(self, examples: int) -> Plan:
        size, rate = self.options.batch_size, self.options.learning_rate
        epoch = math.ceil(examples / size)
        steps = self.options.steps or self.options.epochs * epoch
        if self.options.schedule == "paper":
            epochs = math.ceil(steps / epoch)
            schedule = partial(self.paper_schedule, epochs)
            return Plan(steps, size, rate, schedule, largest_gradient=None, checks=epochs, hurry=False)
        return Plan(min(steps, MOST_EPOCHS * epoch), size, rate, weight_decay=self.WEIGHT_DECAY, patience=6)

    def batch(self, examples: Sequence[Example]) -> Batch:
        return {key: stacked(examples, key).to(self.peak.device, torch.float32) for key in examples[0]}

    def loss(self, batch: Batch, network: nn.Module) -> Tensor:
        error = (self(batch, network) - batch["actual"]).nan_to_num()
        if self.options.loss == "squared":
            return (error / self.peak).square().mean()
        # Between Poisson weights, which favour quiet cells, and the RMSE's equal ones.
        error = error / (batch["usual"].nan_to_num() + 4 * self.PSEUDOCOUNT) ** 0.25
        return functional.huber_loss(error, torch.zeros_like(error), delta=self.HUBER_DELTA)

    def errors(self, batch: Batch, network: nn.Module) -> tuple[float, float]:
        scored = ~batch["actual"].isnan()
        return float((self(batch, network).clamp(0) - batch["actual"])[scored].square().sum()), float(scored.sum())

    # Forecasting and storing.

    def expected(self, example: Example) -> np.ndarray:
        """Never negative, and NaN where the history has nothing to go by."""
        with torch.inference_mode(), self._threads():
            batch = self.batch([example])
            counts = torch.cat([self(batch, network) for network in self.networks]).mean(0).clamp(0).numpy()
        return np.where(np.isnan(example["usual"]), np.float32("nan"), counts)

    @abstractmethod
    def uncorrected(self, snapshot: Snapshot) -> np.ndarray:
        """The forecast of every horizon, for the snapshot's stations."""

    def replay(self, snapshot: Snapshot, t: Position) -> np.ndarray:
        return replayed(snapshot, t, self, lambda then: self.uncorrected(then)[0].copy())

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
        """Format 2 did not name its features, and had one network and no `unit`."""
        features = tomllib.loads(Path(inspect.getfile(cls)).with_name("format_2.toml").read_text())
        stored = safetensors.torch.load(state.weights)
        tensors = {key.replace("network.", "networks.0.", 1): value for key, value in stored.items()}
        tensors["unit"] = tensors.pop("spread", tensors["peak"].clone())
        settings = state.config["settings"] | {"bias_correction": False} | cls.FORMAT_2_SETTINGS
        config = state.config | {"features": features, "settings": settings}
        return State(safetensors.torch.save(cls._upgraded(tensors)), config, state.device)

    @classmethod
    def _upgraded(cls, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return tensors


def stacked(examples: Sequence[Example], key: str) -> Tensor:
    return torch.from_numpy(np.stack([example[key] for example in examples]))
