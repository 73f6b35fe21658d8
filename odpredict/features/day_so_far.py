"""The named inputs with which the almanac corrects the rest of today from its counts so far.

Hours are counted back from the newest count, and targets are in passengers an hour, so they serve any interval.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odpredict.features.catalogue import Catalogue, Group
from odpredict.features.day_ahead import CUSHION

LEAST_HOURS = 3
LAST_HOURS_LAST, WHOLE_DAY_LASTS, HANDOVER = 0.7, 0.55, 0.6  # the first gives way to the second, hour by hour


@dataclass(frozen=True)
class DaySoFar:
    # [hours, N, 2], the newest first, and zero without counts:
    excess: np.ndarray  # counted less expected
    expected: np.ndarray
    plain: np.ndarray  # the share of it that is no crowd
    # [targets, N, 2]:
    baseline: np.ndarray
    crowd: np.ndarray
    crowd_doubt: np.ndarray
    crowd_change: np.ndarray  # since the morning
    hours_ahead: np.ndarray  # [targets, 1, 1] from 1
    neighbours: np.ndarray  # [N, some] the nearest stations

    @cached_property
    def start(self) -> np.ndarray:
        """What the correction starts from: the baseline at today's level, and the crowd."""
        fresh = HANDOVER ** (self.hours_ahead - 1)
        level = fresh * LAST_HOURS_LAST * last_hours(self) + (1 - fresh) * WHOLE_DAY_LASTS * whole_day(self)
        return self.baseline * (1 + level.clip(-1, 1)) + self.crowd

    @cached_property
    def scale(self) -> np.ndarray:
        """The unit of the correction. It grows with a surge, whose size has nothing to do with the usual counts."""
        return self.start + CUSHION + 0.5 * np.abs(self.excess[0]) + 0.15 * np.abs(self.visitors(0.9))

    def visitors(self, staying: float) -> np.ndarray:
        """Unexpected exits less unexpected entries: people who will travel back. The reverse for exits."""
        both_ways = self.expected.any(axis=0).all(axis=-1, keepdims=True)
        return both_ways * fading_sum(self.excess[..., ::-1] - self.excess, staying)

    @cached_property
    def ordinary(self) -> tuple[np.ndarray, np.ndarray]:
        """`excess` and `expected`, with little weight where a crowd was about."""
        weights = np.square(self.plain)
        return self.excess * weights, self.expected * weights

    @cached_property
    def network(self) -> tuple[np.ndarray, np.ndarray]:
        """[hours, 1, 2] the same for all stations together, without their surges."""
        excess, expected = self.ordinary
        excess = np.clip(excess, -expected / 2 - 2 * CUSHION, expected + 2 * CUSHION)
        return excess.sum(axis=1, keepdims=True), expected.sum(axis=1, keepdims=True)


def fading_sum(values: np.ndarray, kept: float) -> np.ndarray:
    return np.tensordot(kept ** np.arange(len(values), dtype=np.float32), values, 1)


def _ratio(both: tuple[np.ndarray, np.ndarray], kept: float, cushion: np.ndarray | float) -> np.ndarray:
    return fading_sum(both[0], kept) / (fading_sum(both[1], kept) + cushion)


FEATURES = Catalogue[DaySoFar]()
feature = FEATURES.feature


@feature(group=Group.USUAL)
def hours_ahead(today: DaySoFar) -> np.ndarray:
    return today.hours_ahead


@feature(group=Group.COUNTS_TODAY)
def last_hours(today: DaySoFar) -> np.ndarray:
    """Quiet hours say little about a busy one."""
    return _ratio(today.ordinary, 0.5, 30 + 0.15 * today.baseline)


@feature(group=Group.COUNTS_TODAY)
def whole_day(today: DaySoFar) -> np.ndarray:
    return _ratio(today.ordinary, 0.95, 50 + 0.5 * today.baseline)


@feature(group=Group.COUNTS_TODAY)
def level_applied(today: DaySoFar) -> np.ndarray:
    return (today.start - today.baseline - today.crowd) / today.scale


@feature(group=Group.COUNTS_TODAY)
def start_in_scale(today: DaySoFar) -> np.ndarray:
    return today.start / today.scale


@feature(group=Group.USUAL)
def rise(today: DaySoFar) -> np.ndarray:
    """The target against the last hour, as expected."""
    return (today.baseline + today.crowd + CUSHION) / (today.expected[0] + CUSHION)


@feature(group=Group.COUNTS_TODAY)
def excess_last_hour(today: DaySoFar) -> np.ndarray:
    return today.excess[0] / today.scale


@feature(group=Group.COUNTS_TODAY)
def excess_hour_before(today: DaySoFar) -> np.ndarray:
    return today.excess[1] / today.scale


@feature(group=Group.COUNTS_TODAY)
def ratio_last_hour(today: DaySoFar) -> np.ndarray:
    return today.excess[0] / (today.expected[0] + CUSHION)


@feature(group=Group.COUNTS_TODAY)
def ratio_hour_before(today: DaySoFar) -> np.ndarray:
    return today.excess[1] / (today.expected[1] + CUSHION)


@feature(group=Group.COUNTS_TODAY)
def ratio_two_hours_before(today: DaySoFar) -> np.ndarray:
    return today.excess[2] / (today.expected[2] + CUSHION)


@feature(group=Group.COUNTS_TODAY)
def ratio_change(today: DaySoFar) -> np.ndarray:
    return ratio_last_hour(today) - ratio_hour_before(today)


@feature(group=Group.COUNTS_TODAY)
def network_last_hour(today: DaySoFar) -> np.ndarray:
    return _ratio(today.network, 0, 300)


@feature(group=Group.COUNTS_TODAY)
def network_last_hours(today: DaySoFar) -> np.ndarray:
    return _ratio(today.network, 0.5, 300)


@feature(group=Group.COUNTS_TODAY)
def network_whole_day(today: DaySoFar) -> np.ndarray:
    return _ratio(today.network, 1, 300)


@feature(group=Group.COUNTS_TODAY)
def network_against_station(today: DaySoFar) -> np.ndarray:
    return network_last_hours(today) - last_hours(today)


@feature(group=Group.COUNTS_TODAY)
def neighbours_last_hour(today: DaySoFar) -> np.ndarray:
    excess, expected = (values[0][today.neighbours].sum(axis=1) for values in (today.excess, today.expected))
    return excess / (expected + 3 * CUSHION)


@feature(group=Group.COUNTS_TODAY)
def other_way_last_hour(today: DaySoFar) -> np.ndarray:
    """Exits for entries, and entries for exits."""
    return today.excess[0, :, ::-1] / today.scale


@feature(group=Group.COUNTS_TODAY)
def other_way_ratio(today: DaySoFar) -> np.ndarray:
    return ratio_last_hour(today)[..., ::-1]


@feature(group=Group.COUNTS_TODAY)
def other_way_whole_day(today: DaySoFar) -> np.ndarray:
    return _ratio(today.ordinary, 1, 50)[..., ::-1]


@feature(group=Group.COUNTS_TODAY)
def other_way_network(today: DaySoFar) -> np.ndarray:
    return network_last_hour(today)[..., ::-1]


@feature(group=Group.COUNTS_TODAY)
def recent_visitors(today: DaySoFar) -> np.ndarray:
    return today.visitors(0.7) / today.scale


@feature(group=Group.COUNTS_TODAY)
def all_visitors(today: DaySoFar) -> np.ndarray:
    return today.visitors(1) / today.scale


@feature(group=Group.EVENTS)
def crowd_now(today: DaySoFar) -> np.ndarray:
    return today.crowd / today.scale


@feature(group=Group.EVENTS)
def crowd_doubt_now(today: DaySoFar) -> np.ndarray:
    return today.crowd_doubt / today.scale


@feature(group=Group.EVENTS)
def crowd_change(today: DaySoFar) -> np.ndarray:
    return today.crowd_change / today.scale


@feature(group=Group.EVENTS)
def crowd_last_hour(today: DaySoFar) -> np.ndarray:
    return today.expected[0] * (1 - today.plain[0]) / today.scale
