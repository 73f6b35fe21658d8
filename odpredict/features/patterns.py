"""The daily and weekly patterns: what the day before and the week before had at the same time of day."""

from functools import partial

import numpy as np

from odpredict.features import profile
from odpredict.features.arrays import weighted_mean
from odpredict.features.context import on_timeline
from odpredict.snapshot import Snapshot


def daily_and_weekly(snapshot: Snapshot, t: np.ndarray, *, like_days: bool) -> np.ndarray:
    """[2, len(t), N, 2], NaN where those days are missing."""
    timeline, t = snapshot.timeline, on_timeline(snapshot, t)
    found = [
        snapshot.past.cached(("patterns", day, like_days), partial(_whole_day, snapshot, day, like_days))[:, slot]
        for day, slot in zip(timeline.day[t].tolist(), timeline.slot[t], strict=True)
    ]
    return np.stack(found, axis=1)


def nearest_days(snapshot: Snapshot, day: int, known: np.ndarray, *, like: bool) -> np.ndarray:
    """The days with `known` positions, newest first. With `like`, those of the most similar type come first."""
    timeline = snapshot.timeline
    days = np.flatnonzero(np.bincount(timeline.day, known))
    age = timeline.ordinal[day] - timeline.ordinal[days]
    if not like:
        return days[age > 0][::-1]
    return days[np.lexsort((abs(age), age < 0, abs(timeline.day_type[days] - timeline.day_type[day])))]


def _whole_day(snapshot: Snapshot, day: int, like_days: bool) -> np.ndarray:
    timeline = snapshot.timeline
    weights = _like_days(snapshot, day) if like_days else timeline.ordinal == timeline.ordinal[day] - [[1], [7]]
    used = weights.any(axis=0)
    return weighted_mean(weights[:, used], snapshot.past.counts(timeline.grid[used]))


def _like_days(snapshot: Snapshot, day: int) -> np.ndarray:
    """[2, D] weights: the last day of the same type, and all earlier weeks' days of this weekday and type."""
    timeline, usual = snapshot.timeline, profile.day_weights(snapshot, day)
    daily = np.isin(np.arange(len(usual)), nearest_days(snapshot, day, snapshot.past.has_counts, like=True)[:1])
    # The eve of a day off is like the other such eves, whatever its weekday.
    eve = np.array([other.before_day_off for other in timeline.days])
    peers = (timeline.day_type == timeline.day_type[day]) & (eve == eve[day]) & (usual > 0)
    same_weekday = peers & (timeline.weekday == timeline.weekday[day])
    return np.stack([daily, usual * (same_weekday if same_weekday.any() else peers)])
