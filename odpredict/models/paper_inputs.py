"""What both published networks read from a snapshot: today's counts, earlier days, and the kind of day."""

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features import profile
from odpredict.features.arrays import filled
from odpredict.snapshot import Snapshot

LARGEST_LOG_RATIO = 2.5
CALENDAR_FEATURES = 11
TODAY_FEATURES = 4


def log_ratio(values: np.ndarray, usual: np.ndarray, pseudocount: float) -> np.ndarray:
    """Zero, which reads "as usual", where either is missing. The pseudocount keeps small counts tame."""
    ratio = np.log((values + pseudocount) / (usual + pseudocount)).clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    return filled(ratio)


def recent(snapshot: Snapshot, length: int) -> np.ndarray:
    """The newest positions that a live feed should have delivered, oldest first."""
    due = [snapshot.is_due(feed)[: snapshot.now].sum() for feed in snapshot.live_feeds]
    return max(due, default=snapshot.now) + np.arange(-length, 0)


def nearest_days(snapshot: Snapshot, day: int, known: np.ndarray, *, like: bool) -> np.ndarray:
    """The days with `known` positions, newest first. With `like`, those of the most similar type come first."""
    timeline = snapshot.timeline
    days = np.flatnonzero(np.bincount(timeline.day, known))
    age = timeline.ordinal[day] - timeline.ordinal[days]
    if not like:
        return days[age > 0][::-1]
    return days[np.lexsort((abs(age), age < 0, abs(timeline.day_type[days] - timeline.day_type[day])))]


def usual_counts(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), N, 2] the profile."""
    return np.stack([profile.station_profile(snapshot, position) for position in on_timeline(snapshot, t)])


def on_timeline(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    return t.clip(0, len(snapshot.timeline) - 1)


def total_ratio(counts: np.ndarray, usual: np.ndarray, pseudocount: float) -> np.ndarray:
    """The log-ratio of the sums over the first axis, leaving out what either lacks."""
    both = ~np.isnan(counts + usual)
    return log_ratio(counts.sum(axis=0, where=both), usual.sum(axis=0, where=both), pseudocount)


def today_so_far(snapshot: Snapshot) -> np.ndarray:
    """[TODAY_FEATURES, N, 2] log-ratios to the profile: of the newest interval, hour and four hours at each station,
    and of the newest interval on the whole network."""
    hour = 60 // snapshot.timeline.clock.minutes
    t = recent(snapshot, 4 * hour)
    counts, usual = snapshot.counts(t), usual_counts(snapshot, t)
    stations = [total_ratio(counts[-length:], usual[-length:], 20) for length in (1, hour, 4 * hour)]
    return np.stack([*stations, np.broadcast_to(total_ratio(counts[-1], usual[-1], 100), counts[-1].shape)])


def calendar_features(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), CALENDAR_FEATURES] the time of day and the kind of day."""
    timeline = snapshot.timeline
    t = on_timeline(snapshot, t)
    angle = 2 * np.pi * timeline.slot[t, None] / timeline.clock.slots_per_day * [1, 3]
    days = [timeline.days[day] for day in timeline.day[t]]
    flags = [
        (
            day.type != DayType.WORKDAY,
            day.type == DayType.WEEKEND_START,
            day.type == DayType.HOLIDAY,
            day.before_day_off,
            day.before_break,
            day.before_holiday,
            day.after_holiday,
        )
        for day in days
    ]
    return np.concatenate([np.sin(angle), np.cos(angle), flags], axis=1, dtype=np.float32)
