"""What other days say about a day: the profile, and variants of it that a model can weigh up."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features import profile
from odpredict.features.arrays import PSEUDOCOUNT, filled, weighted_mean
from odpredict.snapshot import Snapshot

OTHER_DAY_OFF = 0.35  # with weeks of history, Saturdays, Sundays and holidays have to help each other
OTHER_BREAK = 0.25
SHORT_DECAY, LONG_DECAY = 0.6, 0.97
ANALOG_DAYS = 14
MOST_OD_DAYS = 16


class Stations(NamedTuple):
    """Each [positions, N, 2]."""

    usual: np.ndarray
    lately: np.ndarray  # mostly the last days
    weekly: np.ndarray  # mostly the same weekday
    median: np.ndarray
    spread: np.ndarray  # between days, in Poisson standard deviations
    days: np.ndarray  # [ANALOG_DAYS, positions, N, 2] each day less the usual, in the same unit; 0 where missing


def day_weights(snapshot: Snapshot, day: int) -> np.ndarray:
    """[3, D] for the usual, the lately and the weekly mean. A day is never its own reference."""

    def compute() -> np.ndarray:
        timeline = snapshot.timeline
        works = timeline.day_type == DayType.WORKDAY
        usual = profile.day_weights(snapshot, day, OTHER_DAY_OFF) * np.where(works == works[day], 1, 1e-6)
        usual[day] = 0
        like, age = usual > profile.NEGLIGIBLE * usual.max(), timeline.ordinal[day] - timeline.ordinal
        # The first days of a history look ahead instead of back, so that training too sees only one side.
        side = age > 0 if (like & (age > 0)).sum() >= min(2, like.sum()) else age < 0
        steps = (abs(age) - abs(age)[like].min(initial=abs(age).max())).clip(0, 30)
        lately = like * SHORT_DECAY**steps * (side + 1e-4)
        long_break = np.array([other.before_break for other in timeline.days])
        peers = profile.same_weekday(timeline, day) * np.where(long_break == long_break[day], 1, OTHER_BREAK)
        weekly = like * LONG_DECAY**steps * (peers + 0.01)
        return np.stack([usual / (usual.max() or 1), lately, weekly])

    return snapshot.past.cached(("reference weights", day), compute)


def stations(snapshot: Snapshot, t: np.ndarray) -> Stations:
    """For ascending positions, each by the reference of its own day."""
    timeline = snapshot.timeline
    t = t.clip(0, len(timeline) - 1)
    parts = [
        _of_day(snapshot, day).take(timeline.slot[t[timeline.day[t] == day]], 1) for day in np.unique(timeline.day[t])
    ]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return Stations._make([*values[:5], values[5:]])


def _of_day(snapshot: Snapshot, day: int) -> np.ndarray:
    def compute() -> np.ndarray:
        past, weights = snapshot.past, day_weights(snapshot, day)
        days = np.flatnonzero(weights[0])
        counts, weights = past.counts(past.timeline.grid[days]), weights[:, days]
        usual = profile.mean_of_days(past, day, days, counts, weights[0])
        # At a time of day that no other day has, the profile decides what there is to correct.
        own = past.timeline.grid[day]
        for slot in np.flatnonzero(np.isnan(usual).all(axis=(1, 2)) & past.timeline.in_service[own] & (own >= 0)):
            usual[slot] = profile.station_profile(snapshot, own[slot])
        values = np.zeros((5 + ANALOG_DAYS, *usual.shape), np.float32)
        values[:4], values[4] = usual, 1
        if len(like := profile.weightiest(weights[0], ANALOG_DAYS)):
            values[1:3] = filled(weighted_mean(weights[1:], counts), usual)
            values[3] = np.median(filled(counts[like], usual), axis=0)
            deviations = filled((counts[like] - usual) / np.sqrt(usual + PSEUDOCOUNT))
            values[4], values[5 : 5 + len(like)] = np.sqrt(np.square(deviations).mean(axis=0) + 0.3), deviations
        return values

    return snapshot.past.cached(("reference stations", day), compute)


def pairs(snapshot: Snapshot, t: int) -> np.ndarray:
    """[3, N * N] the usual, the lately and the weekly trips of one position. NaN where no day has the pair."""
    past, day, slot = snapshot.past, int(snapshot.timeline.day[t]), int(snapshot.timeline.slot[t])

    def compute() -> np.ndarray:
        same_slot = past.timeline.grid[:, slot]
        weights = day_weights(snapshot, day) * past.od_usable(same_slot).any(axis=1)
        days = profile.weightiest(weights[0], MOST_OD_DAYS)
        means = profile.mean_trips(past, same_slot[days], weights[:, days]).reshape(3, -1)
        return filled(means, means[0])

    return past.cached(("reference pairs", day, slot), compute)
