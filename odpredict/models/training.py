"""The one training loop: on CUDA when there is one, seeded, stopping early, and within a wall-clock budget."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from odpredict.models.base import Training
from odpredict.models.devices import half_precision, training_device
from odpredict.models.muon import Muon

log = logging.getLogger(__name__)

WARM_UP = 0.05
CHECKS = 10
VALIDATION_SHARE = 0.03  # of the budget, for one pass
SLACK = 0.1  # how far behind the plan the loop may fall before the clock drives the schedule


def one_cycle(share: float) -> float:
    """The learning rate's factor once this share of the training is done: briefly up, then down to zero."""
    return min(0.02 + share / WARM_UP, (1 - share) / (1 - WARM_UP))


@dataclass(frozen=True)
class Plan:
    steps: int
    batch_size: int
    learning_rate: float
    schedule: Callable[[float], float] = one_cycle
    weight_decay: float = 0.0
    largest_gradient: float | None = 1.0
    checks: int = CHECKS  # validation passes, evenly spread
    patience: int = 10  # checks without a gain that end the training
    budget_share: float = 1.0  # of the time that is left
    stage: tuple[int, int] = (0, 1)  # for the progress shown: its place among so many trainings
    hurry: bool = True  # run through the whole schedule even if the budget allows fewer steps
    half_precision_on_cpu: bool = True
    muon: Sequence[nn.Parameter] = ()  # matrices that Muon updates; AdamW has the rest


class Ending(StrEnum):
    PLAN = auto()
    PATIENCE = auto()
    BUDGET = auto()


@dataclass(frozen=True)
class Outcome:
    validation_rmse: float
    steps: int
    ending: Ending


@dataclass
class _Standing:
    """How far a training has come."""

    best: Tensor  # the sums of the best validation pass, by piece
    best_state: dict[str, Tensor]
    steps: int = 0
    checked: int = 0
    stale: int = 0  # checks without a gain


class Stepper:
    """One update of a network's weights at a time, in mixed precision."""

    def __init__(self, network: nn.Module, plan: Plan, device: torch.device) -> None:
        self.network, self.plan, self.device, self.parameters = network, plan, device, list(network.parameters())
        self.dtype = half_precision(device) if plan.half_precision_on_cpu or device.type != "cpu" else None
        others = [weights for weights in self.parameters if not any(weights is matrix for matrix in plan.muon)]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, weight_decay=plan.weight_decay, fused=True)
        ]
        if plan.muon:
            precision = torch.bfloat16 if self.dtype == torch.bfloat16 else torch.float32
            self.optimisers.append(Muon(plan.muon, plan.weight_decay, precision))
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

    def step(self, loss: Callable[[], Tensor], share: float) -> None:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None):
            value = loss()
        if not value.isfinite():  # one such batch would ruin every weight
            return
        self.scaler.scale(value).backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self.plan.learning_rate * self.plan.schedule(share)
            self.scaler.unscale_(optimiser)
        if self.plan.largest_gradient:
            nn.utils.clip_grad_norm_(self.parameters, self.plan.largest_gradient, foreach=True)
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, own in zip(self._parts(), state, strict=True):
            part.load_state_dict(own)

    def _parts(self) -> list[Any]:
        return [self.network, self.scaler, *self.optimisers]


class Trainer:
    """Make one before anything else in `fit`: it starts the budget and sets the seed.

    On a CPU the same seed, data and machine give the same result, unless the budget cuts the work short.
    """

    def __init__(self, name: str, training: Training, clock: Callable[[], float] = time.monotonic) -> None:
        self.name, self._progress, self._clock = name, training.progress, clock
        self._budget = 60 * training.max_minutes
        self._deadline = clock() + self._budget
        self.device, self._device_fault = training_device()
        self._planned_steps = self._lost_steps = 0
        self._left_out: list[str] = []
        self._checkpoints = (
            training.checkpoints and training.checkpoints / f"{name}-{number}.pt" for number in count()
        )
        self.random = np.random.default_rng(training.seed)
        torch.manual_seed(training.seed)

    def within(self, share: float, items: Iterable) -> Iterator:
        """The items until this share of the budget has passed, and at least one: for preparing examples."""
        deadline, items = self._clock() + share * self._budget, iter(items)
        yield from self._until(deadline, items)
        if next(items, None) is not None:
            self.leave_out("some of the history")

    def seconds_left(self) -> float:
        return self._deadline - self._clock()

    def leave_out(self, what: str) -> None:
        """Note something that the budget had no room for."""
        self._left_out.append(what)

    def shortfall(self) -> str | None:
        """What the user should know of this training: a GPU that could not be used, or a budget that ran out."""
        lost = [f"{self._lost_steps:,} of {self._planned_steps:,} steps"] if self._lost_steps else []
        lost += dict.fromkeys(self._left_out)
        cut = f"[training] max_minutes = {self._budget / 60:g} cut it short, and left out {', '.join(lost)}"
        return "; ".join(filter(None, [self._device_fault, cut if lost else None])) or None

    def train(
        self,
        network: nn.Module,
        plan: Plan,
        examples: int,
        loss: Callable[[np.ndarray], Tensor],
        validate: Callable[[], Iterable[tuple[float, float]]],
    ) -> Outcome:
        """Leave the network in its best state, on the CPU and ready to forecast. The untrained state competes too.

        `loss` takes a batch of indices below `examples` and runs under autocast, with the network on `self.device`.
        `validate` yields a sum of squared errors and their number for one small piece after another. A pass may be
        cut short, so the pieces should come in a shuffled order, and the same one each time.
        """
        stepper = Stepper(network.to(self.device), plan, self.device)
        before, checkpoint = self._clock(), next(self._checkpoints)
        deadline = before + plan.budget_share * (self._deadline - before)
        if checkpoint and checkpoint.exists():
            now = self._resume(checkpoint, stepper)
        else:
            errors = self._validate(network, validate(), before + VALIDATION_SHARE * self._budget)
            now = _Standing(errors, deepcopy(network.state_dict()))
        started, batches = self._clock(), self._batches(examples, plan)
        seconds = max(deadline - started - 1.5 * (started - before), 1e-9)  # the rest is for the last check
        share, spent = now.steps / plan.steps, 0.0
        while now.steps < plan.steps and now.stale < plan.patience and spent < 1:
            stepper.step(partial(loss, next(batches)), share)
            now.steps, spent = now.steps + 1, (self._clock() - started) / seconds
            done = min(max(now.steps / plan.steps, (spent - SLACK) / (1 - SLACK)), 1)
            share = done if plan.hurry else now.steps / plan.steps
            self._report(plan, done)
            due = max(now.steps * plan.checks // plan.steps, int(share * min(plan.checks, CHECKS)))
            if due > now.checked or done == 1:
                errors = self._validate(network, islice(validate(), len(now.best)), deadline)
                log.debug("%s: validation RMSE %.4f after %d steps", self.name, _rmse(errors), now.steps)
                now.checked, now.stale = due, now.stale + (due > now.checked)
                if _rmse(errors) < _rmse(now.best[: len(errors)]) or not now.best[:, 1].any():
                    now.best, now.best_state, now.stale = errors, deepcopy(network.state_dict()), 0
                if checkpoint:
                    self._save(checkpoint, stepper, now)
        network.load_state_dict(now.best_state)
        network.cpu().eval()
        self._report(plan, 1)
        ending = Ending.PLAN if now.steps == plan.steps else Ending.BUDGET if spent >= 1 else Ending.PATIENCE
        self._planned_steps += plan.steps
        self._lost_steps += plan.steps - now.steps if ending == Ending.BUDGET else 0
        log.info("%s: %d steps on %s, ended by the %s", self.name, now.steps, self.device.type, ending)
        return Outcome(_rmse(now.best), now.steps, ending)

    def _save(self, checkpoint: Path, stepper: Stepper, standing: _Standing) -> None:
        draft = checkpoint.with_suffix(".draft")
        torch.save((vars(standing), stepper.state(), self.random.bit_generator.state, torch.get_rng_state()), draft)
        draft.replace(checkpoint)

    def _resume(self, checkpoint: Path, stepper: Stepper) -> _Standing:
        standing, state, self.random.bit_generator.state, seed = torch.load(checkpoint, "cpu", weights_only=True)
        stepper.restore(state)
        torch.set_rng_state(seed)
        return _Standing(**standing)

    def _report(self, plan: Plan, done: float) -> None:
        self._progress(f"training {self.name}", (plan.stage[0] + done) / plan.stage[1])

    def _batches(self, examples: int, plan: Plan) -> Iterator[np.ndarray]:
        """Whole batches for ever, through one shuffled epoch after another."""
        queue = np.empty(0, np.int64)
        while True:
            while len(queue) < plan.batch_size:
                queue = np.append(queue, self.random.permutation(examples))
            batch, queue = np.split(queue, [plan.batch_size])
            yield batch

    def _validate(self, network: nn.Module, pieces: Iterable[tuple[float, float]], deadline: float) -> Tensor:
        network.eval()
        with torch.no_grad():
            errors = [(float(squares), float(cells)) for squares, cells in self._until(deadline, pieces)]
        network.train()
        return torch.tensor(errors, dtype=torch.float64).reshape(-1, 2)

    def _until(self, deadline: float, items: Iterable) -> Iterator:
        for item in items:
            yield item
            if self._clock() >= deadline:
                return


def _rmse(errors: Tensor) -> float:
    squares, cells = errors.sum(0).tolist()
    return math.sqrt(squares / cells) if cells else math.nan
