"""The profile: a recency-weighted mean over days of the same type. It needs no training."""

import numpy as np

from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

DAILY_DECAY = 0.94
OTHER_TYPE = 1e-4  # for each step of unlikeness: such days count only where no closer one has a value


def day_weights(snapshot: Snapshot, day: int) -> np.ndarray:
    """[D] how much each day of the timeline says about `day`."""
    timeline = snapshot.timeline
    has_data = np.bincount(timeline.day, snapshot.past.has_counts) > 0
    age = np.abs(timeline.ordinal - timeline.ordinal[day])
    recency = DAILY_DECAY ** np.maximum(age - age[has_data].min(initial=age.max()), 0)
    likeness = OTHER_TYPE ** np.abs(timeline.day_type - timeline.day_type[day])
    return has_data * recency * likeness * (1 + (timeline.weekday == timeline.weekday[day]))


def station_profile(snapshot: Snapshot, t: int) -> np.ndarray:
    """[N, 2] for one position."""
    timeline = snapshot.timeline
    weights = day_weights(snapshot, timeline.day[t])
    counts = snapshot.past.counts(timeline.grid[:, timeline.slot[t]])
    with np.errstate(invalid="ignore"):
        mean = np.tensordot(weights, np.nan_to_num(counts), 1) / np.tensordot(weights, ~np.isnan(counts), 1)
    return mean.astype(np.float32)


def od_profile(snapshot: Snapshot, t: int) -> np.ndarray:
    """[N, N] for one position."""
    past, timeline, stations = snapshot.past, snapshot.timeline, len(snapshot.network)
    weights = day_weights(snapshot, timeline.day[t])
    same_slot = timeline.grid[:, timeline.slot[t]]
    cells, usable = past.cells(same_slot), past.od_usable(same_slot)
    trips = np.concatenate([weight * day["trips"] for weight, day in zip(weights, cells, strict=True)])
    total = np.bincount(past.pairs(np.concatenate(cells)), trips, stations**2).reshape(stations, stations)
    with np.errstate(invalid="ignore"):
        return (total / ((usable.T * weights) @ usable)).astype(np.float32)


def predict(snapshot: Snapshot, targets: np.ndarray) -> Prediction:
    od = np.stack([od_profile(snapshot, t) for t in targets]) if snapshot.past.has_od.any() else None
    return Prediction(od, np.stack([station_profile(snapshot, t) for t in targets]))
