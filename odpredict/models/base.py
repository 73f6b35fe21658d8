"""The interface of a model: it is fitted to a `Training`, answers a `Request`, and is stored as a `State`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from odpredict.domain.events import Event
from odpredict.domain.runs import Task
from odpredict.progress import Progress, silent
from odpredict.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    task: Task
    targets: np.ndarray  # [H] positions on the snapshot's timeline
    scenario: Sequence[Event] = ()  # laid over the snapshot's own events before any model sees it
    with_od: bool = True

    @property
    def horizons(self) -> np.ndarray:
        """[H] which of a blend's weights and bands each target has. An outlook has one set for all."""
        return np.arange(len(self.targets)) * (self.task == Task.NEXT)

    @classmethod
    def next(cls, snapshot: Snapshot) -> Self:
        return cls(Task.NEXT, snapshot.targets)


class Part(StrEnum):
    """Into what a station's forecast is split, to explain it."""

    USUAL = "usual"
    CALENDAR = "calendar"
    EVENTS = "events"
    WEATHER = "weather"
    RECENT_DAYS = "recent_days"
    TODAY = "today"
    ADJUSTMENT = "adjustment"


@dataclass(frozen=True)
class Prediction:
    """Expected counts for a request's targets. NaN where a model has no opinion."""

    od: np.ndarray | None = None  # [H, N, N]
    stations: np.ndarray | None = None  # [H, N, 2]
    # Optional, and each like `stations`:
    parts: dict[Part, np.ndarray] | None = None  # they add up to it
    low: np.ndarray | None = None  # the model's own p10
    high: np.ndarray | None = None
    # [H, N] the cells of a crowd or a rare day. They are too few to fit weights on, so this model alone has them.
    special: np.ndarray | None = None
    say: np.ndarray | None = None  # [H] the share that it takes of the other cells, as on the days around a holiday


class Split(NamedTuple):
    """The positions of the issues to learn from, and of the later ones that judge the result."""

    train: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Training:
    """Inputs come from `snapshot.training_view(t)`, and what to learn from `snapshot.training_targets`."""

    snapshot: Snapshot
    split: Split
    options: Any  # the settings that the model declares
    task: Task = Task.NEXT
    max_minutes: float = 20
    seed: int = 0
    progress: Progress = silent
    effort: float = 1  # the share of its usual work to do; less in an audition
    checkpoints: Path | None = None  # a folder for this training alone, from which it resumes if it is run again


class State(NamedTuple):
    weights: bytes = b""  # safetensors or another plain format, never a pickle
    config: dict[str, Any] = {}  # noqa: RUF012 - JSON, and never changed in place
    device: str = "cpu"  # that it was trained on


class Model(ABC):
    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self: ...

    @abstractmethod
    def predict(self, snapshot: Snapshot, request: Request) -> Prediction: ...

    @abstractmethod
    def save(self) -> State: ...

    @classmethod
    @abstractmethod
    def load(cls, state: State) -> Self: ...

    @classmethod
    def untrained(cls) -> Self:
        """For a model that declares `works_untrained`."""
        return cls()

    @classmethod
    def upgrade(cls, state: State) -> State | None:
        """A state of an earlier `config["format"]` in today's, or None if the model has to be trained again."""
        return None

    def as_challenger(self) -> Self:
        """What is judged on the validation days. A model that goes on to learn from them gives its earlier self."""
        return self

    def as_incumbent(self) -> Self:
        """What a later version's `as_challenger` can fairly be set against."""
        return self
