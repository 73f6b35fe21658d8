"""Following today's counts where they are far outside anything that the models have learned.

On an ordinary day nothing here changes a forecast.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odpredict.domain.events import EventKind
from odpredict.domain.runs import Task
from odpredict.features.arrays import filled, ratio
from odpredict.features.profile import day_profile
from odpredict.models.base import Prediction, Request
from odpredict.snapshot import Snapshot

WINDOW_MINUTES = 30  # or one interval, if that is longer
FRESH_WINDOWS = 4  # for how long after its last counts a level holds
ACTIVE = 0.1  # a window tells the level if it usually has this share of the mean window's passengers
FEWEST = 100  # passengers
FAR_NETWORK, FAR_STATION, ASTRAY = 1.6, 3, 1.3  # factors above or below the usual
TOLERANCE, MOST_UNSTEADY = 0.05, 0.25  # log-ratios
SURGE_KEPT, SURGE_HALF_LIFE_MINUTES = 0.7, 90
PSEUDOCOUNT = 10


class Windows(NamedTuple):
    """The busy windows of the last 24 hours, oldest first. Both are [W, N, 2], and zero where either is missing."""

    counts: np.ndarray
    usual: np.ndarray


def follow_live_level(snapshot: Snapshot, request: Request, usual: Prediction, mixed: Prediction) -> Prediction:
    """`mixed` with its stations kept near the level of the newest counts. Reconciliation carries that to the trips."""
    if request.task != Task.NEXT or usual.stations is None or mixed.stations is None:
        return mixed
    if (windows := recent_windows(snapshot)) is None:
        return mixed
    stations, expected = mixed.stations, usual.stations
    ordinary = ~_is_adjusted(snapshot, request.targets)
    levels = np.ones((2, 2), np.float32)
    if _was_far_out(windows):
        levels, is_typical = _levels(windows)
        shown = is_typical & ordinary & ~np.isnan(stations + expected)
        given = ratio(*(values.sum(axis=1, where=shown, keepdims=True) for values in (stations, expected)))
        slack = TOLERANCE + np.minimum(abs(np.log(levels[1] / levels[0])), MOST_UNSTEADY) / 2
        # A forecast within the slack of the level stands. The farther beyond it, the less is kept of its own opinion.
        astray = np.log(np.maximum(given, 1e-6) / levels[1])
        wanted = levels[1] * np.exp(np.sign(astray) * (slack - abs(abs(astray) - slack)).clip(0))
        # What a model got too low is added in the usual proportions, as its own may be all but zero.
        held = np.where(
            wanted < given, stations * wanted / np.maximum(given, wanted), stations + (wanted - given) * expected
        )
        stations = np.where(ordinary, filled(held, stations), stations)
    stations = np.where(ordinary, _follow_stations(snapshot, windows, levels, expected, stations), stations)
    return replace(mixed, stations=stations.astype(np.float32))


def live_level(snapshot: Snapshot) -> float:
    """The network's newest counts over the usual; 1 without any."""
    windows = recent_windows(snapshot)
    return 1 if windows is None else float(windows.counts[-1].sum() / windows.usual[-1].sum())


def recent_windows(snapshot: Snapshot) -> Windows | None:
    """None unless there are two, of which the newest is today's and is fresh."""
    timeline, clock = snapshot.timeline, snapshot.timeline.clock
    due = max((int(snapshot.is_due(feed)[: snapshot.now].sum()) for feed in snapshot.live_feeds), default=0)
    length = -(-WINDOW_MINUTES // clock.minutes)
    t = np.arange(max(due - clock.slots_per_day, 0), due)
    t = t[timeline.in_service[t]]
    t = t[len(t) % length :]
    if not len(t):
        return None
    days = timeline.day[t]
    usual = np.concatenate([day_profile(snapshot, day)[timeline.slot[t[days == day]]] for day in np.unique(days)])
    both = np.stack([snapshot.settled_counts(t), np.where(_is_adjusted(snapshot, t), np.nan, usual)])
    sums = np.where(np.isnan(both[0] + both[1]), 0, both).reshape(2, -1, length, *usual.shape[1:]).sum(axis=2)
    counted, expected = sums.sum(axis=(2, 3))
    is_busy = (expected > ACTIVE * expected.mean()) & (np.maximum(counted, expected) >= FEWEST)
    busy = np.flatnonzero(is_busy)
    if len(busy) < 2 or busy[-1] < len(is_busy) - FRESH_WINDOWS:
        return None
    is_today = days[(busy[-1] + 1) * length - 1] == timeline.day[snapshot.now]
    return Windows(*sums[:, busy]) if is_today or clock.round_the_clock else None


def _is_adjusted(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[len(t), N, 1] where a planner has set the level, which must not be counted twice."""
    marks, intervals = (
        np.zeros((len(t), len(snapshot.network), 1), bool),
        snapshot.timeline.interval.take(t, mode="clip"),
    )
    for event in snapshot.events:
        if event.kind == EventKind.ADJUST:
            marks[np.ix_((event.start <= intervals) & (intervals < event.end), snapshot.network.stations_of(event))] = (
                True
            )
    return marks


def _was_far_out(windows: Windows) -> bool:
    """Whether most of the network was far from the usual for two windows in a row. A crowd at one station is not."""
    counts, usual = (values[..., 0] + values[..., 1] for values in windows)
    level, own = counts.sum(axis=1) / usual.sum(axis=1), (counts + 1) / (usual + 1)
    for is_far, is_astray in ((level > FAR_NETWORK, own > ASTRAY), (level < 1 / FAR_NETWORK, own < 1 / ASTRAY)):
        is_far &= usual.sum(axis=1, where=is_astray) > 2 / 3 * usual.sum(axis=1)
        if (is_far[1:] & is_far[:-1]).any():
            return True
    return False


def _levels(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """[2, 2] the network's level in the last two windows by measure, and [N, 1] the stations that it is taken from."""
    counts, usual = windows.counts[-2:], windows.usual[-2:]
    own, sizes = (counts[-1].sum(axis=1) + 1) / (usual[-1].sum(axis=1) + 1), usual[-1].sum(axis=1)
    middle = np.quantile(own, 0.5, weights=sizes, method="inverted_cdf")
    is_typical = (own < FAR_STATION * middle)[:, None]
    counted, expected = (values.sum(axis=1, where=is_typical) for values in (counts, usual))
    # A measure with few passengers, as exits have in a day's first window, leans on the level of both.
    both = (counted.sum(axis=1, keepdims=True) + 1) / (expected.sum(axis=1, keepdims=True) + 1)
    return (counted + FEWEST * both) / (expected + FEWEST), is_typical


def _follow_stations(
    snapshot: Snapshot, windows: Windows, levels: np.ndarray, expected: np.ndarray, stations: np.ndarray
) -> np.ndarray:
    """A station that runs steadily far from the usual stays there, and a surge fades."""
    counts, usual = windows.counts[-2:], windows.usual[-2:] * levels[:, None]
    before, newest = (counts + PSEUDOCOUNT) / (usual + PSEUDOCOUNT)
    excess, minutes = counts - usual, snapshot.timeline.clock.minutes
    is_far = (abs(np.log(newest)) > np.log(FAR_STATION)) & (abs(excess) > FEWEST).all(axis=0)
    is_steady = is_far & (abs(np.log(newest / before)) < MOST_UNSTEADY)
    expected = expected * levels[1]
    own = expected * counts[1] / np.maximum(usual[1], 1)
    is_surge = is_far & (newest > 1) & (before > ASTRAY)
    ahead = (np.arange(len(stations)) * minutes)[:, None, None]
    # One that is past its peak goes on falling as it did.
    kept = np.minimum(ratio(excess[1], excess[0]), 1) * SURGE_KEPT * 0.5 ** (ahead / SURGE_HALF_LIFE_MINUTES)
    floor = expected + kept * excess[1] / -(-WINDOW_MINUTES // minutes)
    stations = np.where(is_surge, np.maximum(stations, floor), stations)
    slack = np.exp(2 * TOLERANCE)
    return np.where(is_steady & (newest < 1), np.minimum(stations, own * slack), stations)
