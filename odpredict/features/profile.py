"""The profile: a recency-weighted mean over days of the same type. It needs no training."""

import numpy as np

from odpredict.domain.axes import Position, Slot
from odpredict.domain.calendar import DayType
from odpredict.features.arrays import ratio, weighted_mean
from odpredict.features.cold_start import complete_counts, complete_trips
from odpredict.features.late_service import with_late_service
from odpredict.snapshot import Snapshot, Timeline

DAILY_DECAY = 0.93
OTHER_TYPE = 1e-4  # for each step of unlikeness: such days count only where no closer one has a value
SAME_WEEKDAY = 2.0
OTHER_EVE = 0.4  # the last workday of a week has a later night than the others, whatever its weekday
OTHER_BREAK = 0.4  # and before a holiday people leave early
NEGLIGIBLE = 1e-3
FEWEST_OD_DAYS, MOST_OD_DAYS = 3, 20
WILD_FACTOR, WILD_TRIPS = 3, 30


def day_weights(snapshot: Snapshot, day: int, other_type: float = OTHER_TYPE) -> np.ndarray:
    """[D] how much each day of the timeline says about `day`."""
    timeline = snapshot.timeline
    has_data = np.bincount(timeline.day, snapshot.past.has_counts) > 0
    age = np.abs(timeline.ordinal - timeline.ordinal[day])
    recency = DAILY_DECAY ** np.clip(age - age[has_data].min(initial=age.max()), 0, 60)
    likeness = other_type ** np.abs(timeline.day_type - timeline.day_type[day])
    eve, long_break = np.array([(other.before_day_off, other.before_break) for other in timeline.days]).T
    likeness *= np.where(eve == eve[day], 1, OTHER_EVE) * np.where(long_break == long_break[day], 1, OTHER_BREAK)
    return has_data * recency * likeness * np.where(same_weekday(timeline, day), SAME_WEEKDAY, 1)


def same_weekday(timeline: Timeline, day: int) -> np.ndarray:
    """[D] by the place in the working week: the Thursday before a holiday is a Friday."""
    works = timeline.day_type == DayType.WORKDAY
    first = works & np.append(False, ~works[:-1] & (np.diff(timeline.ordinal) == 1))
    last = works & [other.before_day_off for other in timeline.days]
    place = np.select([last, first], [-1, -2], timeline.weekday)
    return place == place[day]


def weightiest(weights: np.ndarray, most: int) -> np.ndarray:
    """The indices of the days with the largest weights, largest first."""
    days = np.argsort(-weights, kind="stable")[:most]
    return days[weights[days] > NEGLIGIBLE * weights.max()]


def day_profile(snapshot: Snapshot, day: int) -> np.ndarray:
    """[slots, N, 2] for a day of the timeline. Read-only."""
    past = snapshot.past
    return past.cached(("stations", int(day)), lambda: mean_counts(past, day, day_weights(snapshot, day)))


def station_profile(snapshot: Snapshot, t: Position) -> np.ndarray:
    """[N, 2] for one position. Read-only."""
    timeline = snapshot.timeline
    slot = (
        timeline.slot[t]
        if timeline.is_night[timeline.slot[t]]
        else _nearest_known_slot(timeline, snapshot.past.has_counts, t)
    )
    return day_profile(snapshot, timeline.day[t])[slot]


def od_profile(snapshot: Snapshot, t: Position) -> np.ndarray:
    """[N, N] for one position. Read-only."""
    past, day = snapshot.past, int(snapshot.timeline.day[t])
    slot = _nearest_known_slot(past.timeline, past.has_od, t)

    def compute() -> np.ndarray:
        same_slot = past.timeline.grid[:, slot]
        weights = day_weights(snapshot, day) * past.od_usable(same_slot).any(axis=1)
        weights *= past.timeline.in_service[same_slot] | ~past.timeline.in_service[past.timeline.grid[day, slot]]
        days = weightiest(weights, MOST_OD_DAYS)
        return mean_trips(past, same_slot[days], weights[None, days])[0]

    return past.cached(("od", day, slot), compute)


def mean_counts(past: Snapshot, day: int, weights: np.ndarray) -> np.ndarray:
    """[slots, N, 2] the mean of the days, by `weights` [D]."""
    days = np.flatnonzero(weights)
    return mean_of_days(past, day, days, past.counts(past.timeline.grid[days]), weights[days])


def mean_of_days(past: Snapshot, day: int, days: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[slots, N, 2] for `day`, from the `counts` [days, slots, N, 2] of `days`, with a cold start for new stations."""
    like = weights > NEGLIGIBLE * weights.max(initial=0)
    usual = complete_counts(past, weighted_mean(weights, counts), (~np.isnan(counts[like])).sum(axis=0))
    return with_late_service(past.timeline, day, days, counts, weights, usual)


def mean_trips(past: Snapshot, t: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[A, N, N] the mean trips of the positions `t`, for each row of `weights` [A, len(t)].

    The first row's mean has a cold start for new stations.
    """
    stations, usable, weights = len(past.network), past.od_usable(t), weights.astype(np.float32)
    trips = np.zeros((len(t), stations**2), np.float32)
    for day, cells in zip(trips, past.cells(t), strict=True):
        np.add.at(day, past.pairs(cells), cells["trips"].astype(np.float32))
    _level_wild_cells(trips, usable.any(axis=1) & (weights[0] > NEGLIGIBLE * weights[0].max(initial=0)))
    if usable.all():
        total = weights.sum(axis=1)[:, None, None]
    else:
        total = (usable.T * weights[:, None]) @ usable.astype(np.float32)
    means = ratio((weights @ trips).reshape(len(weights), stations, stations), total)
    complete_trips(past, means[0], usable.sum(axis=0))
    return means


def _level_wild_cells(trips: np.ndarray, is_like: np.ndarray) -> None:
    """In `trips` [days, pairs], replace a count far above all the pair's other days by their mean.

    The quality checks go by stations, among whose passengers one pair's wrong count may pass.
    """
    if is_like.sum() < FEWEST_OD_DAYS or not len(pairs := np.flatnonzero(trips.max(axis=0) > WILD_TRIPS)):
        return
    values = trips[:, pairs]
    ranked = np.sort(values[is_like], axis=0)
    is_wild = values > WILD_FACTOR * ranked[-2] + WILD_TRIPS
    trips[:, pairs] = np.where(is_wild & is_like[:, None], ranked[:-1].mean(axis=0), values)


def _nearest_known_slot(timeline: Timeline, known: np.ndarray, t: Position) -> Slot:
    """A time of day that the history lacks, as when service hours grow, borrows the nearest one that it has.

    Round the clock is the default, so there the hours without records are rather those in which the network is shut.
    """
    slot, known = Slot(timeline.slot[t]), known & timeline.in_service
    is_lacking = timeline.in_service[t] and known.any() and not known[timeline.grid[:, slot]].any()
    if not is_lacking or timeline.clock.round_the_clock:
        return slot
    slots = np.unique(timeline.slot[known])
    return Slot(slots[np.abs(slots - slot).argmin()])
