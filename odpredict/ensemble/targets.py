"""The three things that are forecast, each weighted and bounded on its own."""

import numpy as np

from odpredict.calendar import DayType
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

TARGETS = ("od", "entries", "exits")
PROFILE = "profile"
ROWS = " by rows"  # after a model's name: the entries that its trips add up to, which the blend weighs as a member


def by_target(prediction: Prediction) -> dict[str, np.ndarray]:
    """Those that the prediction has, each with the horizon as its first axis."""
    found = {} if prediction.od is None else {"od": prediction.od}
    if prediction.stations is not None:
        found |= {"entries": prediction.stations[..., 0], "exits": prediction.stations[..., 1]}
    return found


def from_targets(values: dict[str, np.ndarray]) -> Prediction:
    return Prediction(values.get("od"), np.stack([values["entries"], values["exits"]], axis=-1))


def is_day_off(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    timeline = snapshot.timeline
    return timeline.day_type[timeline.day.take(t, mode="clip")] != DayType.WORKDAY
