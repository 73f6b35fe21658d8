"""What an absent row of counts means: zero if it would be small, and missing if it would be busy.

All of it is about one measure. A habit is the same time a week earlier, or else a day earlier.
"""

import numpy as np

BUSY = 25  # passengers in one row
SURELY_BUSY = 100  # less than this may be one train's passengers, with none until the next
MATERIAL = 0.1  # of its station, for a device to be missed
PSEUDOCOUNT = 10

# One series in one interval. `least` is its smallest row, and `minutes` is what its rows cover: both take a row of
# under five minutes for the five in which it lies, as such short silences are usual.
REPORT = np.dtype(
    [("series", "u8"), ("station", "i8"), ("total", "f8"), ("least", "f8"), ("minutes", "i8"), ("is_whole", "?")]
)
NO_REPORTS = np.empty(0, REPORT)


def lacks_a_busy_row(now: np.ndarray, habit: np.ndarray, last: np.ndarray, minutes: int, stations: int) -> np.ndarray:
    """[N] the stations that have rows, but not all. The reports are sorted by series.

    `last` has each station's reports of when it last lacked nothing. It stands in for a habit that it has none of.
    """
    totals = _by_station(now, stations)
    places, has_habit = _find(now, habit)
    usually_covered = np.full(len(now), minutes)
    usually_covered[has_habit] = habit["minutes"][places]
    has_holes = (now["minutes"] < usually_covered) & (now["least"] >= BUSY)
    lacking = np.zeros(stations, bool)
    lacking[now["station"][has_holes & (now["total"] >= MATERIAL * totals[now["station"]])]] = True
    without_habit = np.bincount(habit["station"], minlength=stations) == 0
    lacking |= _lost_a_busy_device(now, habit, totals)
    if without_habit[now["station"]].any():
        lacking |= _lost_a_busy_device(now, last, totals) & without_habit
    return lacking & (np.bincount(now["station"], minlength=stations) > 0)


def _lost_a_busy_device(now: np.ndarray, then: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Unless new devices, or the station's others, have taken over its passengers."""
    places, is_kept = _find(then, now)
    if is_kept.all():
        return np.zeros(len(totals), bool)
    kept_then, kept_now = _by_station(then[is_kept], len(totals)), _by_station(now[places], len(totals))
    level = (kept_now + PSEUDOCOUNT) / (kept_then + PSEUDOCOUNT)
    network_level = (kept_now.sum() + PSEUDOCOUNT) / (kept_then.sum() + PSEUDOCOUNT)
    gone = then[~is_kept]
    lost = level * _by_station(gone[gone["least"] * level[gone["station"]] >= BUSY], len(totals))
    is_made_up = (totals - kept_now >= lost / 2) | (totals >= network_level * _by_station(then, len(totals)))
    return (lost >= MATERIAL * (totals + lost)) & ~is_made_up


def _find(wanted: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the wanted series that are there, and which those are."""
    places = among["series"].searchsorted(wanted["series"])
    found = places < len(among)
    found[found] = among["series"][places[found]] == wanted["series"][found]
    return places[found], found


def _by_station(reports: np.ndarray, stations: int) -> np.ndarray:
    return np.bincount(reports["station"], reports["total"], stations)


def in_the_feed(totals: np.ndarray, memory: int, ahead: int) -> np.ndarray:
    """[T, N] where a station has had passengers within `memory` intervals, or is about to have its first few."""
    places = np.arange(len(totals))[:, None]
    following = earliest(~np.isnan(totals))
    is_starting = (latest(~np.isnan(totals)) < 0) & (following - places <= ahead) & (_at(totals, following) < BUSY)
    return has_had_passengers(totals, memory) | is_starting


def has_had_passengers(totals: np.ndarray, memory: int) -> np.ndarray:
    last = latest(totals > 0)
    return (last >= 0) & (np.arange(len(totals))[:, None] - last <= memory)


def was_busy(totals: np.ndarray) -> np.ndarray:
    """[T, N] where a station was when it was last heard of. `totals` is NaN where it was not."""
    return _at(_is_steadily_busy(totals).astype(float), latest(~np.isnan(totals))) == 1


def is_busy_by_habit(totals: np.ndarray, habit: np.ndarray) -> np.ndarray:
    """[T, N] at the level that the other stations have."""
    both = ~np.isnan(totals + habit)
    now, then = (np.where(both, each, 0).sum(axis=1, keepdims=True) + PSEUDOCOUNT for each in (totals, habit))
    return _is_steadily_busy(habit * np.minimum(now / then, 1))


def has_been_missed(totals: np.ndarray, is_missed: np.ndarray) -> np.ndarray:
    """[T, N] where a station has been missed at any time since it was last heard of.

    `is_missed` is for the last intervals. In those before, it was missed if it is unknown and others are known.
    """
    is_known, earlier = ~np.isnan(totals), len(totals) - len(is_missed)
    was_missed = (is_known.any(axis=1, keepdims=True) & (latest(is_known) >= 0))[:earlier]
    return latest(np.vstack([was_missed, is_missed]) & ~is_known) > latest(is_known)


def is_network_quiet(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[T] whether it was when it was last heard of, and whether it is when it is next."""
    is_heard, sums = ~np.isnan(totals).all(axis=1, keepdims=True), np.nansum(totals, axis=1, keepdims=True)
    return _at(sums, latest(is_heard))[:, 0] < BUSY, _at(sums, earliest(is_heard))[:, 0] < BUSY


def _is_steadily_busy(totals: np.ndarray) -> np.ndarray:
    before = np.vstack([np.full_like(totals[:1], np.nan), totals[:-1]])
    is_first = np.isnan(before).all(axis=1, keepdims=True)
    return (totals >= SURELY_BUSY) | ((totals >= BUSY) & ((before >= BUSY) | is_first))


def latest(marks: np.ndarray) -> np.ndarray:
    """Along the first axis, the place of the last mark up to each place, or -1."""
    places = np.arange(len(marks)).reshape(-1, *[1] * (marks.ndim - 1))
    return np.maximum.accumulate(np.where(marks, places, -1), axis=0)


def earliest(marks: np.ndarray) -> np.ndarray:
    """Along the first axis, the place of the first mark from each place on, or the length."""
    return len(marks) - 1 - latest(marks[::-1])[::-1]


def _at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """NaN beyond either end."""
    return np.take_along_axis(np.vstack([values, np.full_like(values[:1], np.nan)]), places, axis=0)
