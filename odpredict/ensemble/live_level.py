"""Following today's counts where they are far outside anything that the models have learned.

On an ordinary day nothing here changes a forecast.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odpredict.domain.events import EventKind
from odpredict.domain.runs import Task
from odpredict.features.arrays import filled, ratio
from odpredict.features.context import recent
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
SURGE_BAND = 0.2, 2  # p10 and p90 over the forecast, about as measured in three cities
SHOWN, LEAST_SHOWN = 0.7, 1.25  # the share of an adjustment, and the factor, from which the counts show it
PSEUDOCOUNT = 10


class Windows(NamedTuple):
    """The busy windows of the last 24 hours, oldest first. Both are [W, N, 2], and zero where either is missing."""

    counts: np.ndarray
    usual: np.ndarray


def follow_live_level(snapshot: Snapshot, request: Request, usual: Prediction, mixed: Prediction) -> Prediction:
    """`mixed` with its stations kept near the level of the newest counts. Reconciliation carries that to the trips.

    It has bands of its own where it follows a surge.
    """
    if request.task != Task.NEXT or usual.stations is None or mixed.stations is None:
        return mixed
    stations = _under_adjustments(snapshot, request.targets, usual.stations, mixed.stations)
    if (windows := recent_windows(snapshot)) is None:
        return replace(mixed, stations=stations)
    ordinary, levels = ~snapshot.is_planned(request.targets), np.ones((2, 2), np.float32)
    if _was_far_out(windows):
        levels, is_typical = _levels(windows)
        stations = np.where(
            ordinary, _follow_network(levels, is_typical & ordinary, usual.stations, stations), stations
        )
    followed, is_surge = _follow_stations(snapshot, windows, levels, usual.stations, stations)
    stations = np.where(ordinary, followed, stations).astype(np.float32)
    low, high = (np.where(is_surge & ordinary, share * stations, np.nan) for share in SURGE_BAND)
    return Prediction(mixed.od, stations, low=low, high=high)


def live_level(snapshot: Snapshot) -> float:
    """The network's newest counts over the usual; 1 without any."""
    windows = recent_windows(snapshot)
    return 1 if windows is None else float(windows.counts[-1].sum() / windows.usual[-1].sum())


def recent_windows(snapshot: Snapshot) -> Windows | None:
    """None unless there are two, of which the newest is today's and is fresh."""
    timeline, clock = snapshot.timeline, snapshot.timeline.clock
    length, t = -(-WINDOW_MINUTES // clock.minutes), _newest(snapshot, clock.slots_per_day)
    t = t[len(t) % length :]
    if not len(t):
        return None
    both = np.where(snapshot.is_planned(t), 0, _beside_usual(snapshot, t))
    sums = both.reshape(2, -1, length, *both.shape[2:]).sum(axis=2)
    counted, expected = sums.sum(axis=(2, 3))
    is_busy = (expected > ACTIVE * expected.mean()) & (np.maximum(counted, expected) >= FEWEST)
    busy = np.flatnonzero(is_busy)
    if len(busy) < 2 or busy[-1] < len(is_busy) - FRESH_WINDOWS:
        return None
    is_today = timeline.day[t[(busy[-1] + 1) * length - 1]] == timeline.day[snapshot.now]
    return Windows(*sums[:, busy]) if is_today or clock.round_the_clock else None


def _newest(snapshot: Snapshot, intervals: int) -> np.ndarray:
    """Those in service, of the last positions that a live feed should have delivered."""
    t = recent(snapshot, intervals if snapshot.live_feeds else 0)
    return t[(t >= 0) & snapshot.timeline.in_service.take(t, mode="clip")]


def _beside_usual(snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
    """[2, len(t), N, 2] the counts and the usual ones, which are zero where either is missing."""
    days, slots = snapshot.timeline.day[t], snapshot.timeline.slot[t]
    usual = np.concatenate([day_profile(snapshot, day)[slots[days == day]] for day in np.unique(days)])
    both = np.stack([snapshot.settled_counts(t), usual])
    both[:, np.isnan(both[0] + both[1])] = 0
    return both


def _under_adjustments(snapshot: Snapshot, targets: np.ndarray, usual: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """Once the counts show a planner's factor, the models follow them, and the factor would apply twice.

    So this gives what the factor turns into the level of the last hour.
    """
    timeline = snapshot.timeline
    last_hour = _newest(snapshot, 60 // timeline.clock.minutes)
    for event in snapshot.events:
        if event.kind != EventKind.ADJUST or not event.factor or event.factor == 1 or snapshot.divides_by(event):
            continue
        keys, span = snapshot.network.stations_of(event), timeline.between(event.covered.start, event.covered.stop)
        if len(t := last_hour[(span.start <= last_hour) & (last_hour < span.stop)]):
            counted, expected = _beside_usual(snapshot, t)[:, :, keys].sum(axis=(1, 2, 3))
            level = (counted + 1) / (expected + 1)
            is_shown = np.log(level) / np.log(event.factor) > SHOWN and max(level, 1 / level) > LEAST_SHOWN
            if is_shown and max(counted, expected) >= FEWEST:
                cells, stations = (np.argwhere(targets < span.stop), keys), stations.copy()
                stations[cells] = usual[cells] * level / event.factor
    return stations


def _follow_network(levels: np.ndarray, shown: np.ndarray, usual: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """A forecast within the slack of the level stands. The farther beyond it, the less is kept of its own opinion."""
    shown = shown & ~np.isnan(stations + usual)
    forecast, expected = (values.sum(axis=1, where=shown, keepdims=True) for values in (stations, usual))
    given = forecast / np.where(expected > 0, expected, np.nan)
    slack = TOLERANCE + np.minimum(abs(np.log(levels[1] / levels[0])), MOST_UNSTEADY) / 2
    astray = np.log(np.maximum(given, 1e-6) / levels[1])
    wanted = levels[1] * np.exp(np.sign(astray) * (slack - abs(abs(astray) - slack)).clip(0))
    # What a model got too low is added in the usual proportions, as its own may be all but zero.
    held = stations * wanted / np.maximum(given, wanted) + (wanted - given).clip(0) * usual
    return filled(held, stations)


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
) -> tuple[np.ndarray, np.ndarray]:
    """A station that runs steadily far below the usual stays there, and a surge fades. Also [N, 2] the surges."""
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
    return np.where(is_steady & (newest < 1), np.minimum(stations, own * slack), stations), is_surge
