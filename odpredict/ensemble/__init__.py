"""From models to the published forecast: train and judge versions, then blend, reconcile and bound their output.

CONTRACT for the jobs; the bodies below publish the bare profile until the ensemble lands.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odpredict.models import profile
from odpredict.models.base import Prediction, Version
from odpredict.progress import Progress
from odpredict.settings.training import TrainingSettings
from odpredict.snapshot import Snapshot


@dataclass(frozen=True)
class Estimate:
    """[H, N, N] or [H, N, 2]. Never negative; NaN is no forecast (a station that does not exist, exits never seen)."""

    model: str
    mean: np.ndarray
    p10: np.ndarray | None = None  # whole numbers for OD
    p90: np.ndarray | None = None


@dataclass(frozen=True)
class Forecast:
    od: Estimate | None
    stations: Estimate
    usual: Prediction  # the profile
    version_ids: list[int]  # of the versions behind the published forecast and `members`
    problems: list[str]  # why the run is degraded: a model that raised, gave nonsense or would not load
    # Every model's own prediction, the profile's too. Those that the published forecast did not need are computed only
    # when this is iterated, after the published one is committed. A failure there is appended to `problems`.
    members: Callable[[], Iterator[tuple[str, Prediction]]]


class Ensemble:
    def __init__(self, versions: Sequence[Version]) -> None:
        """The newest accepted version of each model, `blend` among them, or none. Never raises on a damaged one."""
        self.versions = versions

    def forecast(self, snapshot: Snapshot) -> Forecast:
        """For `snapshot.targets`. Closed stations are zero. The same inputs always give the same result."""
        return self.outlook(snapshot, snapshot.targets, with_od=True)

    def outlook(self, snapshot: Snapshot, targets: np.ndarray, *, with_od: bool) -> Forecast:
        """For any positions up to a week ahead, from complete days only. Called for some hours at a time."""
        usual = profile.predict(snapshot, targets)
        assert usual.stations is not None
        od = Estimate("profile", usual.od) if with_od and usual.od is not None else None
        return Forecast(od, Estimate("profile", usual.stations), usual, [], [], lambda: iter([("profile", usual)]))


def train_versions(
    snapshot: Snapshot,
    settings: TrainingSettings,
    names: Sequence[str] | None,
    current: Sequence[Version],
    progress: Progress,
) -> list[Version]:
    """Train the named models (None: all that the data can feed) and a blend of them and the `current` ones.

    Each comes back with `accepted`, `note` and `validation_rmse` set. A model is not accepted unless it beats the
    profile on the validation days, and is not worse than its current version on days that neither was trained on.
    Raises TooLittleHistory, or InputError for a named model that the data cannot feed.
    """
    return []
