"""What both published networks read from a snapshot: today's counts, earlier days, and the kind of day."""

from typing import NamedTuple

import numpy as np

from odpredict.calendar import DayType
from odpredict.models import profile
from odpredict.snapshot import Snapshot

LARGEST_LOG_RATIO = 2.5
CALENDAR_FEATURES = 10


class Patterns(NamedTuple):
    """Each [..., N, 2]: what other days had at the same time of day."""

    usual: np.ndarray
    daily: np.ndarray
    weekly: np.ndarray


def log_ratio(values: np.ndarray, usual: np.ndarray, cushion: float) -> np.ndarray:
    """Zero, which reads "as usual", where either is missing. The cushion keeps small counts from looking extreme."""
    ratio = np.log((values + cushion) / (usual + cushion)).clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    return np.where(np.isnan(ratio), 0, ratio)


def recent(snapshot: Snapshot, length: int) -> np.ndarray:
    """The newest positions that a live feed should have delivered, oldest first."""
    due = [snapshot.is_due(feed)[: snapshot.now].sum() for feed in ("gates", "cards") if snapshot.is_live(feed)]
    return max(due, default=snapshot.now) + np.arange(-length, 0)


def nearest_days(snapshot: Snapshot, day: int, known: np.ndarray, *, like: bool) -> np.ndarray:
    """The days with `known` positions, newest first. With `like`, those of the most similar type come first."""
    timeline = snapshot.timeline
    days = np.flatnonzero(np.bincount(timeline.day, known))
    age = timeline.ordinal[day] - timeline.ordinal[days]
    if not like:
        return days[age > 0][::-1]
    return days[np.lexsort((abs(age), age < 0, abs(timeline.day_type[days] - timeline.day_type[day])))]


def patterns(snapshot: Snapshot, t: np.ndarray, *, like_days: bool) -> Patterns:
    timeline = snapshot.timeline
    t = t.clip(0, len(timeline) - 1)
    found = np.empty((3, len(t), len(snapshot.network), 2), np.float32)
    for day in np.unique(timeline.day[t]).tolist():
        key, within = ("patterns", day, like_days), timeline.day[t] == day
        if key not in snapshot.past.cache:
            snapshot.past.cache[key] = _day_patterns(snapshot, day, like_days)
        found[:, within] = snapshot.past.cache[key][:, timeline.slot[t[within]]]
    return Patterns(*found)


def _day_patterns(snapshot: Snapshot, day: int, like_days: bool) -> np.ndarray:
    """[3, slots, N, 2]. Where the day or week before is missing, the usual value stands in."""
    timeline, past = snapshot.timeline, snapshot.past
    usual = profile.day_weights(snapshot, day)
    if like_days:
        daily = np.isin(np.arange(len(usual)), nearest_days(snapshot, day, past.has_counts, like=True)[:1])
        # The eve of a day off is like the other such eves, whatever its weekday.
        eve = np.array([other.before_day_off for other in timeline.days])
        peers = (timeline.day_type == timeline.day_type[day]) & (eve == eve[day]) & (usual > 0)
        same_weekday = peers & (timeline.weekday == timeline.weekday[day])
        weekly = usual * (same_weekday if same_weekday.any() else peers)
    else:
        daily, weekly = (timeline.ordinal == timeline.ordinal[day] - age for age in (1, 7))
    weights = np.stack([usual / (usual.max() or 1), daily, weekly], dtype=np.float32)
    used = weights.any(axis=0)
    counts = past.counts(timeline.grid[used])
    known = ~np.isnan(counts)
    with np.errstate(invalid="ignore"):
        means = np.tensordot(weights[:, used], np.where(known, counts, 0), 1) / np.tensordot(weights[:, used], known, 1)
    return np.where(np.isnan(means), means[0], means)


def running_ratio(snapshot: Snapshot, until: int, *, like_days: bool) -> np.ndarray:
    """[N, 2] the log-ratio of the counts of the last four hours to the usual ones, over the intervals that have both."""
    t = np.arange(until + 1 - 240 // snapshot.timeline.clock.minutes, until + 1)
    both = np.stack([snapshot.counts(t), patterns(snapshot, t, like_days=like_days).usual])
    counts, usual = both.sum(axis=1, where=~np.isnan(both).any(axis=0))
    return log_ratio(counts, usual, 50)


def calendar_features(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), CALENDAR_FEATURES] the time of day and the kind of day."""
    timeline = snapshot.timeline
    t = t.clip(0, len(timeline) - 1)
    angle = 2 * np.pi * timeline.slot[t, None] / timeline.clock.slots_per_day * [1, 3]
    days = [timeline.days[day] for day in timeline.day[t]]
    flags = [
        (
            day.type != DayType.WORKDAY,
            day.type == DayType.WEEKEND_START,
            day.type == DayType.HOLIDAY,
            day.before_day_off,
            day.before_holiday,
            day.after_holiday,
        )
        for day in days
    ]
    return np.concatenate([np.sin(angle), np.cos(angle), flags], axis=1, dtype=np.float32)
