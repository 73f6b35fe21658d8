"""The small interface that every model has."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from odpredict.progress import Progress
from odpredict.settings.training import TrainingSettings
from odpredict.snapshot import Snapshot


@dataclass(frozen=True)
class Prediction:
    """Expected counts for a snapshot's targets and stations. NaN where a model has no opinion."""

    od: np.ndarray | None = None  # [H, N, N]
    stations: np.ndarray | None = None  # [H, N, 2]


@dataclass(frozen=True)
class Version:
    """A trained model as it is stored."""

    model: str
    weights: bytes  # safetensors, never a pickle
    config: dict[str, Any] = field(default_factory=dict)  # JSON: format version, station ids, scaling and settings
    device: str = "cpu"
    validation_rmse: float | None = None
    accepted: bool = False
    note: str = ""  # why it was or was not accepted
    id: int | None = None  # given by the store
    trained_until: int | None = None  # an interval's number


class Split(NamedTuple):
    """The positions of the issues to learn from, and of the later ones that judge the result."""

    train: np.ndarray
    validation: np.ndarray


class Model(Protocol):
    name: str

    @classmethod
    def can_learn(cls, snapshot: Snapshot) -> bool:
        """Whether the site's data can feed this model."""

    @classmethod
    def fit(cls, snapshot: Snapshot, split: Split, settings: TrainingSettings, progress: Progress) -> Self:
        """Inputs come from `snapshot.rehearse(t)` (`snapshot.at` for validation), targets from `snapshot.lessons`."""

    @classmethod
    def load(cls, version: Version) -> Self: ...

    def save(self) -> Version: ...

    def predict(self, snapshot: Snapshot) -> Prediction: ...
