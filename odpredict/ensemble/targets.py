"""The three things that are forecast, each weighted and bounded on its own."""

from enum import StrEnum

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot


class Target(StrEnum):
    OD = "od"
    ENTRIES = "entries"
    EXITS = "exits"


def by_target(prediction: Prediction) -> dict[Target, np.ndarray]:
    """Those that the prediction has, each with the horizon as its first axis."""
    found = {} if prediction.od is None else {Target.OD: prediction.od}
    if prediction.stations is not None:
        found |= {Target.ENTRIES: prediction.stations[..., 0], Target.EXITS: prediction.stations[..., 1]}
    return found


def from_targets(values: dict[Target, np.ndarray]) -> Prediction:
    return Prediction(values.get(Target.OD), np.stack([values[Target.ENTRIES], values[Target.EXITS]], axis=-1))


def is_day_off(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    timeline = snapshot.timeline
    return timeline.day_type[timeline.day.take(t, mode="clip")] != DayType.WORKDAY
