"""The profile as a forecast: the baseline, and the fallback where no model has an opinion."""

import numpy as np

from odpredict.features.profile import od_profile, station_profile
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot


def predict(snapshot: Snapshot, targets: np.ndarray, *, with_od: bool = True) -> Prediction:
    targets = targets.clip(max=len(snapshot.timeline) - 1)
    od = np.stack([od_profile(snapshot, t) for t in targets]) if with_od and snapshot.past.has_od.any() else None
    return Prediction(od, np.stack([station_profile(snapshot, t) for t in targets]))
