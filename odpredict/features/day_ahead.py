"""The named inputs with which the almanac corrects a whole day, by the hour."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.features.catalogue import Catalogue, Group, Source

CUSHION = 10  # passengers an hour, so that quiet hours do not give huge ratios


class LikeDays(NamedTuple):
    """[24, N, 2] by how many passengers the recent days exceeded the usual."""

    last: np.ndarray  # the last workday, or the last day off
    median: np.ndarray  # of the last five
    same_weekday: np.ndarray
    spread: np.ndarray  # the mean absolute excess
    step: np.ndarray  # the mean change from the hour before, as a share of the usual


@dataclass(frozen=True)
class DayAhead:
    """Arrays are [24, N, 2]."""

    usual: np.ndarray
    level: np.ndarray  # the usual at the last days' level
    baseline: np.ndarray  # with the calendar too
    crowd: np.ndarray
    crowd_doubt: np.ndarray  # its standard deviation
    like_days: LikeDays
    day_type: int
    weekday: int
    lead_days: int

    @cached_property
    def scale(self) -> np.ndarray:
        """The unit of the correction."""
        return self.baseline + self.crowd + CUSHION


def smoothed(values: np.ndarray) -> np.ndarray:
    """Each hour plus half of those beside it."""
    total = values.copy()
    total[1:] += values[:-1] / 2
    total[:-1] += values[1:] / 2
    return total


def beyond(values: np.ndarray, threshold: float) -> np.ndarray:
    """What exceeds a threshold in either direction."""
    return values - np.clip(values, -threshold, threshold)


def table(features: Catalogue[Source], source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """[*shape, features]"""
    columns = np.empty((len(features), *shape), np.float32)
    for column, feature in zip(columns, features.values(), strict=True):
        column[...] = feature.build(source)
    return np.moveaxis(columns, 0, -1)


FEATURES = Catalogue[DayAhead]()
feature = FEATURES.feature


@feature(group=Group.USUAL)
def size(day: DayAhead) -> np.ndarray:
    return np.log1p(day.usual)


@feature(group=Group.USUAL)
def hour(day: DayAhead) -> np.ndarray:
    return np.arange(len(day.usual))[:, None, None]


@feature(group=Group.USUAL)
def measure(day: DayAhead) -> np.ndarray:
    return np.arange(day.usual.shape[-1])


@feature(group=Group.CALENDAR)
def day_type(day: DayAhead) -> np.ndarray:
    return np.array(day.day_type)


@feature(group=Group.CALENDAR)
def weekday(day: DayAhead) -> np.ndarray:
    return np.array(day.weekday)


@feature(group=Group.USUAL)
def lead_days(day: DayAhead) -> np.ndarray:
    return np.array(day.lead_days)


@feature(group=Group.USUAL)
def peak(day: DayAhead) -> np.ndarray:
    """The hour against the station's day."""
    return (day.usual + CUSHION) / (np.nan_to_num(day.usual).mean(axis=0) + CUSHION)


@feature(group=Group.RECENT_DAYS)
def recent_level(day: DayAhead) -> np.ndarray:
    """The part of the last days' level that is the station's own, and not the network's."""
    change, usual = np.nan_to_num(day.level - day.usual), np.nan_to_num(day.usual)
    network = change.sum(axis=1, keepdims=True) / (usual.sum(axis=1, keepdims=True) + CUSHION)
    return (change - network * usual) / day.scale


@feature(group=Group.RECENT_DAYS)
def recent_level_all_day(day: DayAhead) -> np.ndarray:
    return np.nansum(recent_level(day) * day.scale, axis=0) / (np.nansum(day.usual, axis=0) + CUSHION)


@feature(group=Group.RECENT_DAYS)
def last_like_day(day: DayAhead) -> np.ndarray:
    return day.like_days.last / day.scale


@feature(group=Group.RECENT_DAYS)
def last_like_days(day: DayAhead) -> np.ndarray:
    return day.like_days.median / day.scale


@feature(group=Group.RECENT_DAYS)
def same_weekday(day: DayAhead) -> np.ndarray:
    return day.like_days.same_weekday / day.scale


@feature(group=Group.RECENT_DAYS)
def spread(day: DayAhead) -> np.ndarray:
    return day.like_days.spread / day.scale


@feature(group=Group.RECENT_DAYS)
def step_from_hour_before(day: DayAhead) -> np.ndarray:
    return day.like_days.step


@feature(group=Group.EVENTS)
def crowd(day: DayAhead) -> np.ndarray:
    return day.crowd / day.scale


@feature(group=Group.EVENTS)
def crowd_doubt(day: DayAhead) -> np.ndarray:
    return day.crowd_doubt / day.scale


@feature(group=Group.EVENTS)
def crowd_hour_before(day: DayAhead) -> np.ndarray:
    return np.roll(day.crowd, 1, axis=0) / day.scale


@feature(group=Group.EVENTS)
def crowd_hour_after(day: DayAhead) -> np.ndarray:
    return np.roll(day.crowd, -1, axis=0) / day.scale


@feature(group=Group.EVENTS)
def crowd_all_day(day: DayAhead) -> np.ndarray:
    return day.crowd.sum(axis=0) / (np.nansum(day.usual, axis=0) + CUSHION)
