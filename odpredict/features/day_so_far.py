"""The named terms with which the almanac corrects the rest of today from its counts so far.

Hours are counted back from the newest count, and targets are in passengers an hour, so they serve any interval.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.features.catalogue import Builder
from odpredict.features.day_ahead import CUSHION

ONLY_ENTRIES, ONLY_EXITS = np.eye(2, dtype=np.float32)
LEAST_HOURS = 3
FIRST_OF_A_CROWD = 4  # how many follow each of them, at most
MOST_VISITORS = 10  # times the rest of the day's usual: those who went home another way do not crowd the last train
BUSY_HOUR = 2000  # passengers
HOURS_AHEAD = (1, 2, 4, 8)  # at which a term's coefficients are given
ORDINARY_DEPARTURE, STEEPEST_TREND = 0.3, 0.08  # as shares: of a station's hour, and of the network's


class Analogues(NamedTuple):
    """[targets, N, 2] the excess that followed on earlier days that began like today."""

    network: np.ndarray
    station: np.ndarray


class Split(NamedTuple):
    """[hours, N, 2] a station's own excess, without the network's."""

    ordinary: np.ndarray
    surge: np.ndarray
    slump: np.ndarray


@dataclass(frozen=True)
class DaySoFar:
    # [hours, N, 2], the newest first, and zero without counts:
    excess: np.ndarray  # counted less expected
    expected: np.ndarray
    plain: np.ndarray  # the share of it that is no crowd
    # [targets, N, 2]:
    baseline: np.ndarray
    crowd: np.ndarray
    noise: np.ndarray  # the standard deviation of like days
    analogues: Analogues
    hours_ahead: np.ndarray  # [targets, 1, 1] from 1
    large_crowd: np.ndarray  # [N, 2] the passengers of a large event, at a venue
    still_to_come: np.ndarray  # [N, 2] the baseline of the rest of the day
    neighbours: np.ndarray  # [N, some] the nearest stations
    is_rare: bool  # a holiday or a day near one

    @cached_property
    def terms(self) -> np.ndarray:
        """[TERMS, targets, N, 2]"""
        terms = np.empty((len(TERMS), *self.baseline.shape), np.float32)
        for values, term in zip(terms, TERMS.values(), strict=True):
            values[...] = term.build(self)
        return terms

    @cached_property
    def start(self) -> np.ndarray:
        """What the correction starts from: a regression on the terms, with the coefficients that need no training."""
        doublings = np.log2(self.hours_ahead.ravel())
        coefficients = np.array([np.interp(doublings, np.log2(HOURS_AHEAD), term.lasts) for term in TERMS.values()])
        change = np.einsum("kt,ktnm->tnm", coefficients.astype(np.float32), self.terms)
        return np.maximum(self.baseline + self.crowd + change, 0)

    @cached_property
    def weights(self) -> np.ndarray:
        """Hours with a crowd say little about the day."""
        return np.square(self.plain)

    @cached_property
    def limit(self) -> np.ndarray:
        """Of an excess that is no surge."""
        return ORDINARY_DEPARTURE * self.expected + 4 * np.sqrt(self.expected) + CUSHION

    @cached_property
    def network(self) -> tuple[np.ndarray, np.ndarray]:
        """[hours, 1, 2] `excess` and `expected` of all stations together, without the surges and slumps of a few."""
        expected = (self.weights * self.expected).sum(axis=1, keepdims=True)
        excess = np.zeros_like(expected)
        for _ in range(3):
            common = excess / (expected + 1) * self.expected
            own = np.clip(self.excess - common, -self.limit, self.limit)
            excess = (self.weights * (common + own)).sum(axis=1, keepdims=True)
        return excess, expected

    @cached_property
    def own(self) -> Split:
        excess, expected = self.network
        own = self.excess - excess / (expected + 100) * self.expected * self.plain
        ordinary = np.clip(own, -self.limit, self.limit)
        rest = self.weights * (own - ordinary)
        return Split(self.weights * ordinary, rest.clip(0), rest.clip(max=0))

    @cached_property
    def steady_surge(self) -> np.ndarray:
        """But for a venue's entries, which stop as soon as its crowd has left."""
        return self.own.surge * ((self.large_crowd == 0) | np.array([False, True]))

    def station_ratio(self, excess: np.ndarray, kept: float, cushion: np.ndarray | float) -> np.ndarray:
        return fading_sum(excess, kept) / (fading_sum(self.weights * self.expected, kept) + cushion)

    def network_ratio(self, kept: float) -> np.ndarray:
        excess, expected = self.network
        return fading_sum(excess, kept) / (fading_sum(expected, kept) + network_cushion(self.baseline))

    def travelling_back(self, excess: np.ndarray) -> np.ndarray:
        """[N, 2] the unexpected exits that no unexpected entries have followed yet, as entries."""
        both_ways = self.expected.any(axis=0).all(axis=-1, keepdims=True)
        return both_ways * fading_sum(excess[..., 1:] - excess[..., :1], 0.95) * ONLY_ENTRIES


def network_cushion(targets: np.ndarray) -> np.ndarray:
    """[targets, 1, 2] added below the network's ratios, since quiet hours say little about a busy one."""
    return 100 + 0.1 * np.nansum(targets, axis=1, keepdims=True)


def fading_sum(values: np.ndarray, kept: float) -> np.ndarray:
    """Each hour counts `kept` times as much as the one after it."""
    return np.einsum("h,h...->...", np.float32(kept) ** np.arange(len(values), dtype=np.float32), values)


class Term(NamedTuple):
    build: Builder[DaySoFar]  # in passengers an hour
    lasts: tuple[float, ...]  # at HOURS_AHEAD, by least squares over three cities; training moves them for a site


TERMS: dict[str, Term] = {}


def term(*lasts: float) -> Callable[[Builder[DaySoFar]], Builder[DaySoFar]]:
    return lambda build: TERMS.setdefault(build.__name__, Term(build, lasts)).build


@term(0.55, 0.3, 0.1, 0.1)
def network_last_hour(today: DaySoFar) -> np.ndarray:
    """Of entries. Exits show an earlier hour's demand."""
    return today.baseline * today.network_ratio(0) * ONLY_ENTRIES


@term(0.6, 0.4, 0.2, 0.1)
def network_on_its_way(today: DaySoFar) -> np.ndarray:
    """Those who have just entered are about to leave."""
    return today.baseline * today.network_ratio(0)[..., :1] * ONLY_EXITS


@term(0.4, 0.6, 0.7, 0.6)
def network_whole_day(today: DaySoFar) -> np.ndarray:
    return today.baseline * today.network_ratio(0.95)


@term(0.8, 0.8, 0, 0)
def network_trend_on_a_rare_day(today: DaySoFar) -> np.ndarray:
    trend = today.network_ratio(0) - today.network_ratio(0.5)
    return today.baseline * trend.clip(-STEEPEST_TREND, STEEPEST_TREND) * today.is_rare


@term(0.07, 0.08, 0.04, 0)
def station_last_hour(today: DaySoFar) -> np.ndarray:
    fewer = np.minimum((today.baseline + CUSHION) / (today.expected[0] + CUSHION), 1)
    return today.own.ordinary[0] * np.sqrt(fewer)


@term(0.22, 0.16, 0, 0)
def station_last_hour_on_a_rare_day(today: DaySoFar) -> np.ndarray:
    return station_last_hour(today) * today.is_rare


@term(0.12, 0.1, 0.08, 0.08)
def station_last_hours(today: DaySoFar) -> np.ndarray:
    return today.baseline * today.station_ratio(today.own.ordinary, 0.7, 30 + 0.3 * today.baseline)


@term(0.28, 0.28, 0.28, 0.4)
def station_other_way(today: DaySoFar) -> np.ndarray:
    """The morning's exits for the evening's entries, and the reverse."""
    return today.baseline * today.station_ratio(today.own.ordinary, 1, 100 + today.baseline[..., ::-1])[..., ::-1]


@term(0.12, 0.08, 0, 0)
def neighbours_last_hour(today: DaySoFar) -> np.ndarray:
    last_hour = today.own.ordinary[0], today.weights[0] * today.expected[0]
    excess, expected = (values[today.neighbours].sum(axis=1) for values in last_hour)
    return today.baseline * excess / (expected + 100 + today.baseline)


@term(0.42, 0.15, 0, 0)
def surge(today: DaySoFar) -> np.ndarray:
    return today.steady_surge[0]


@term(0.7, 0.3, 0, 0)
def surge_growth(today: DaySoFar) -> np.ndarray:
    """One that has been building for two hours has further to go."""
    last, before = today.steady_surge[:2]
    return np.minimum((last - before).clip(0), 3 * before)


@term(0.75, 1, 1, 1)
def surge_in_a_busy_hour(today: DaySoFar) -> np.ndarray:
    return today.steady_surge[0] * today.baseline / (today.baseline + BUSY_HOUR)


@term(-0.8, -0.3, 0, 0)
def surge_in_a_fitful_hour(today: DaySoFar) -> np.ndarray:
    """Less lasts where like days differ much anyway."""
    return today.steady_surge[0] * np.minimum(today.noise / (today.baseline + CUSHION), 0.5)


@term(0.12, 0.1, 0, 0)
def unlisted_event(today: DaySoFar) -> np.ndarray:
    """A surge at a venue that is still small for it is the first of a crowd."""
    waiting = today.large_crowd - fading_sum(today.own.surge, 0.9)
    return np.minimum(FIRST_OF_A_CROWD * today.own.surge[0], waiting.clip(0))


@term(0.75, 0, 0, 0)
def unlisted_event_ends(today: DaySoFar) -> np.ndarray:
    """A venue's entries have been rising for two hours."""
    last, before = today.own.surge[:2]
    waiting = today.large_crowd - fading_sum(today.own.surge, 1)
    return np.minimum(3 * (last - before), waiting).clip(0) * (before > 0) * ONLY_ENTRIES


@term(1, 0.8, 0.55, 0.2)
def slump(today: DaySoFar) -> np.ndarray:
    return today.baseline * today.station_ratio(today.own.slump, 0, CUSHION)


@term(0.08, 0.28, 0.45, 0.35)
def visitors_spread_over_the_day(today: DaySoFar) -> np.ndarray:
    """An unlisted crowd that has arrived and not left."""
    back = today.travelling_back(today.own.ordinary + today.own.surge)
    return today.baseline * (back / (today.still_to_come + CUSHION)).clip(-MOST_VISITORS, MOST_VISITORS)


@term(0.37, 0.37, 0.37, 0.37)
def days_like_today(today: DaySoFar) -> np.ndarray:
    return today.analogues.network


@term(0.23, 0.2, 0.2, 0.15)
def days_like_the_stations(today: DaySoFar) -> np.ndarray:
    return today.analogues.station
