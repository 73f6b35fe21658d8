"""Today's counts against the plain profile, and the kind of day: what the published networks see beyond their papers.

A feature is [N, 2].
"""

from functools import partial

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.features import profile
from odpredict.features.arrays import PSEUDOCOUNT, fading, filled, log_ratio, weighted_mean
from odpredict.features.catalogue import Catalogue, Group, Scales
from odpredict.snapshot import Snapshot

LARGEST_LOG_RATIO = 2.5
CALENDAR_FEATURES = 11
SMOOTHING_INTERVALS = 1.3
TRIP_HALF_LIVES, TRIP_ROWS = (1.5, 20), 4  # in intervals
TRIP_CELLS = 3e5  # pairs times intervals: a small network looks further back

CONTEXT = Catalogue[Snapshot]()
feature = CONTEXT.feature


def context_features(snapshot: Snapshot, scales: Scales) -> np.ndarray:
    """[F, N, 2]. Each feature is built once for all the models that ask this snapshot."""
    built = (snapshot.cached(name, partial(CONTEXT[name].build, snapshot)) for name in scales)
    return np.stack([scale * values for scale, values in zip(scales.values(), built, strict=True)])


def bounded(log_ratios: np.ndarray) -> np.ndarray:
    """Zero, which reads "as usual", where one is missing."""
    return filled(log_ratios.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO))


def recent(snapshot: Snapshot, length: int) -> np.ndarray:
    """The newest positions that a live feed should have delivered, oldest first."""
    due = [snapshot.is_due(feed)[: snapshot.now].sum() for feed in snapshot.live_feeds]
    return max(due, default=snapshot.now) + np.arange(-length, 0)


def on_timeline(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    return t.clip(0, len(snapshot.timeline) - 1)


def usual_counts(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), N, 2] the profile."""
    return np.stack([profile.station_profile(snapshot, position) for position in on_timeline(snapshot, t)])


@feature(group=Group.COUNTS_TODAY)
def last_interval(snapshot: Snapshot) -> np.ndarray:
    return _total_ratio(*_newest(snapshot, snapshot.timeline.clock.minutes), 20)


@feature(group=Group.COUNTS_TODAY)
def last_hour(snapshot: Snapshot) -> np.ndarray:
    return _total_ratio(*_newest(snapshot, 60), 20)


@feature(group=Group.COUNTS_TODAY)
def last_four_hours(snapshot: Snapshot) -> np.ndarray:
    return _total_ratio(*_newest(snapshot, 240), 20)


@feature(group=Group.COUNTS_TODAY)
def last_interval_on_network(snapshot: Snapshot) -> np.ndarray:
    (counts,), (usual,) = _newest(snapshot, snapshot.timeline.clock.minutes)
    return np.broadcast_to(_total_ratio(counts, usual, 100), counts.shape)


@feature(group=Group.FINE_COUNTS)
def last_step(snapshot: Snapshot) -> np.ndarray:
    """The newest gate counts at the feed's own resolution."""
    timeline, t = snapshot.timeline, on_timeline(snapshot, recent(snapshot, 1))[0]
    other_days = snapshot.past.steps(timeline.grid[:, timeline.slot[t]], snapshot.parts)[:, -1]
    usual = weighted_mean(profile.day_weights(snapshot, timeline.day[t]), other_days)
    return bounded(log_ratio(snapshot.steps(t, snapshot.parts)[-1], usual, 10))


@feature(scale=1 / 8, group=Group.USUAL)
def usual_level(snapshot: Snapshot) -> np.ndarray:
    return filled(np.log(usual_counts(snapshot, snapshot.targets[:1])[0] + PSEUDOCOUNT) - 4)


def calendar_features(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), CALENDAR_FEATURES] the time of day and the kind of day."""
    timeline, t = snapshot.timeline, on_timeline(snapshot, t)
    angle = 2 * np.pi * timeline.slot[t, None] / timeline.clock.slots_per_day * [1, 3]
    kind, days = timeline.day_type[timeline.day[t]], [timeline.days[day] for day in timeline.day[t]]
    kinds = kind != DayType.WORKDAY, kind == DayType.WEEKEND_START, kind == DayType.HOLIDAY
    flags = [(day.before_day_off, day.before_break, day.before_holiday, day.after_holiday) for day in days]
    return np.column_stack([np.sin(angle), np.cos(angle), *kinds, flags]).astype(np.float32)


def smoothing(usual: np.ndarray, margin: int) -> np.ndarray:
    """[T - 2 * margin, N, N] from [T, N, N]: the log-ratio of a less noisy profile to the profile.

    Each pair keeps its origin's and its destination's totals, but its share of them is averaged over nearby intervals.
    """
    usual, t = filled(usual), np.arange(len(usual))
    suggested = usual.sum(2, keepdims=True) * usual.sum(1, keepdims=True) / (usual.sum((1, 2), keepdims=True) + 1e-3)
    inner = slice(margin, len(usual) - margin)
    nearness = np.exp(-0.5 * ((t - t[inner, None]) / SMOOTHING_INTERVALS) ** 2, dtype=np.float32)
    share = np.tensordot(nearness, usual, 1) / (np.tensordot(nearness, suggested, 1) + 1e-3)
    return bounded(log_ratio(suggested[inner] * share, usual[inner], 1))


def trips_so_far(snapshot: Snapshot) -> np.ndarray:
    """[TRIP_ROWS, N, N] the log-ratios of today's known trips, just now and over hours, there and back.

    Zero without live cards. An interval counts once it is due, though its longest trips may not have ended.
    """
    timeline, stations = snapshot.timeline, len(snapshot.network)
    is_known = snapshot.is_due("cards") & snapshot.has_od & timeline.in_service
    t = np.flatnonzero(is_known & (timeline.day == timeline.day[snapshot.now]))[
        -max(int(TRIP_CELLS / stations**2), 2) :
    ]
    if not len(t):
        return np.zeros((TRIP_ROWS, stations, stations), np.float32)
    both = np.stack([snapshot.od(t), [profile.od_profile(snapshot, position) for position in t]])
    trips, usual = (np.tensordot(fading(len(t), TRIP_HALF_LIVES), part, 1) for part in filled(both + 0 * both[::-1]))
    there = bounded(log_ratio(trips, usual, 3))
    return np.concatenate([there, there.swapaxes(1, 2)])


def _newest(snapshot: Snapshot, minutes: int) -> tuple[np.ndarray, np.ndarray]:
    """The counts and the usual ones."""
    t = recent(snapshot, minutes // snapshot.timeline.clock.minutes)
    return snapshot.counts(t), usual_counts(snapshot, t)


def _total_ratio(counts: np.ndarray, usual: np.ndarray, pseudocount: float) -> np.ndarray:
    """The log-ratio of the sums over the first axis, leaving out what either lacks."""
    both = ~np.isnan(counts + usual)
    return bounded(log_ratio(counts.sum(axis=0, where=both), usual.sum(axis=0, where=both), pseudocount))
