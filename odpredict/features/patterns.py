"""The daily and weekly patterns: what the day before and the week before had at the same time of day."""

from functools import partial

import numpy as np

from odpredict.features import profile
from odpredict.features.arrays import weighted_mean
from odpredict.features.context import on_timeline
from odpredict.snapshot import Snapshot


def daily_and_weekly(snapshot: Snapshot, t: np.ndarray, days: int, weeks: int, *, like_days: bool) -> np.ndarray:
    """[days + weeks, len(t), N, 2], each oldest first. NaN where those days are missing."""
    timeline, t, kind = snapshot.timeline, on_timeline(snapshot, t), (days, weeks, like_days)
    found = [
        snapshot.past.cached(("patterns", day, kind), partial(_whole_day, snapshot, day, *kind))[:, slot]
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


def _whole_day(snapshot: Snapshot, day: int, days: int, weeks: int, like_days: bool) -> np.ndarray:
    timeline, ages = snapshot.timeline, np.append(np.arange(days, 0, -1), 7 * np.arange(weeks, 0, -1))
    weights = timeline.ordinal == timeline.ordinal[day] - ages[:, None]
    weights = _like_days(snapshot, day, days, weeks) if like_days else weights
    used = weights.any(axis=0)
    return weighted_mean(weights[:, used], snapshot.past.counts(timeline.grid[used]))


def _like_days(snapshot: Snapshot, day: int, days: int, weeks: int) -> np.ndarray:
    """[days + weeks, D] weights: the last days of the same type, and means over the weeks of this weekday and type.

    Each older weekly mean leaves out one more of the weightiest weeks.
    """
    timeline, usual = snapshot.timeline, profile.day_weights(snapshot, day)
    nearest = nearest_days(snapshot, day, snapshot.past.has_counts, like=True)
    daily = [np.isin(np.arange(len(usual)), nearest[age : age + 1]) for age in reversed(range(days))]
    # The eve of a day off is like the other such eves, whatever its weekday.
    eve = np.array([other.before_day_off for other in timeline.days])
    peers = (timeline.day_type == timeline.day_type[day]) & (eve == eve[day]) & (usual > 0)
    same_weekday = peers & (timeline.weekday == timeline.weekday[day])
    weekly = usual * (same_weekday if same_weekday.any() else peers)
    rank = np.argsort(np.argsort(-weekly, kind="stable"))
    return np.stack([*daily, *(weekly * (rank >= age) for age in reversed(range(weeks)))])
