"""What earlier events say about a crowd to come: how many use the station, when, and how many walk to the next one."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from odpredict.models.almanac import curves, likeness
from odpredict.models.almanac.crowds import SHARE, Seen, attendance, nearby, seen, size
from odpredict.models.almanac.curves import bell
from odpredict.models.almanac.likeness import Sources
from odpredict.models.almanac.logbook import ENTRIES, EXITS, HOURS, Crowd, Logbook

# Before any event has been seen.
SHARE_DOUBT, LEAST_SHARE = 0.7, 0.01
SPILL, SPILL_KM, SPILL_DOUBT = 0.15, 0.5, 0.1
PRIOR_WEIGHT, UNRELATED = 0.3, 0.1  # what the prior and an event of another venue and category are worth, in events
# Standard deviations between the events of one venue and category: as shares of their mean turnout,
TURNOUT = Sources(kind=0.7, time_of_day=0.07, day_type=0.05, weekday=0.07, attendance=0.15, season=0.08, run=0.12)
TURNOUT_NOISE, WITHOUT_ATTENDANCE = 0.15, 0.35
# and against what is left to chance in their timing.
TIMING = Sources(kind=0.8, time_of_day=0.3, day_type=0.3, weekday=0.5, attendance=0.5, season=0.2, run=0.2)
OPEN_MIND, ANY_OF_ITS_KIND, LEAST_DOUBT = 0.08, 0.1, 0.1
SCATTER, MOST_SCATTER = 0.3, 0.7  # hours between events' delays: before any has been seen, and the most that counts
SCATTER_WEIGHT, BROAD_WEIGHT = 0.7, 1.5  # what that, and the timing of other kinds, are worth in events
NEAR, FAR = 0.3, 0.8  # in scatters: how far the next may be from a like event, and from any of its kind
MOST_ALIKE, MOST_RELATED, MOST_REPEATS = 80, 20, 6


class Expected(NamedTuple):
    """One direction of a crowd to come."""

    passengers: float
    variance: float
    timing: np.ndarray  # [curves] probabilities
    rest: np.ndarray  # [MARKS] as in `Seen`, but in passengers
    spill: np.ndarray  # [nearby] as ratios to the venue's passengers


class Lessons(NamedTuple):
    """Earlier crowds that could be measured, in one direction."""

    crowds: list[Crowd]
    seen: list[Seen]

    @classmethod
    def of(cls, book: Logbook, crowds: list[Crowd], measure: int) -> "Lessons":
        found = {crowd: own for crowd in crowds if not np.isnan((own := seen(book, crowd, measure)).share)}
        return cls(list(found), list(found.values()))

    @property
    def shares(self) -> np.ndarray:
        return np.array([one.share for one in self.seen])

    @property
    def timings(self) -> np.ndarray:
        return np.reshape([one.timing for one in self.seen], (-1, len(curves.DELAYS) * len(curves.WIDTHS)))

    def mean_share(self, prior: float) -> float:
        return max(float(_mixed(np.ones(len(self.seen)), self.shares, prior, PRIOR_WEIGHT)), LEAST_SHARE)


def expect(book: Logbook, crowd: Crowd, measure: int, as_of: int) -> Expected:
    """From the events before the day `as_of`: first those of other venues or categories, and then its own kind."""
    return book.cached(("expected", crowd, measure, as_of), lambda: _expect(book, crowd, measure, as_of))


def large_crowds(book: Logbook, as_of: int) -> np.ndarray:
    """[N, 2] the passengers of each venue's larger recent events, and zero at other stations."""

    def compute() -> np.ndarray:
        passengers = np.zeros(book.shape[1:], np.float32)
        for measure in (ENTRIES, EXITS):
            earlier = sorted(_earlier(book, measure, as_of), key=lambda crowd: crowd.station)
            for station, own in groupby(earlier, lambda crowd: crowd.station):
                if (lessons := Lessons.of(book, list(own)[:MOST_RELATED], measure)).crowds:
                    sizes = [size(book, crowd) for crowd in lessons.crowds]
                    passengers[station, measure] = np.quantile(lessons.shares * sizes, 0.8)
        return passengers.clip(0)

    return book.cached(("large crowds", as_of), compute)


def _expect(book: Logbook, crowd: Crowd, measure: int, as_of: int) -> Expected:
    earlier, kind = _earlier(book, measure, as_of), (crowd.station, crowd.category)
    others = [other for other in earlier if (other.station, other.category) != kind]
    others.sort(key=lambda other: -_relatedness(book, crowd, other))
    related = Lessons.of(book, others[:MOST_RELATED], measure)
    own = Lessons.of(
        book, [other for other in earlier if (other.station, other.category) == kind][:MOST_ALIKE], measure
    )
    both = [crowd, *own.crowds]
    alike = likeness.correlations(book, both, [attendance(book, one) for one in both])

    broad_share, broad_timing = _from_related(book, crowd, measure, related)
    share, variance = _turnout(crowd, own, alike, broad_share)
    # An event that drew nobody says nothing of the timing.
    telling = (own.shares / own.mean_share(broad_share)).clip(0.05, 1.5)
    weights = likeness.weights(alike, TIMING, curves.chance_in_timing(crowd, measure) / telling)
    timing = _timing(own.timings, weights, telling, broad_timing, curves.prior(crowd, measure))
    # Only what the most alike events have in common: any one may have had an unlisted event beside it.
    rests = [own.seen[place].rest for place in np.argsort(-weights)[:MOST_REPEATS]]
    rest = np.median(np.diff([0 * curves.MARKS, *rests], prepend=0), axis=0).cumsum()

    here = [seen(book, other, measure) for other in (*own.crowds, *related.crowds) if other.station == crowd.station]
    spill = np.array([1, *(_spill(book, crowd, station, here) for station in nearby(book, crowd)[1:])])
    people = size(book, crowd)
    return Expected(share * people, variance * people**2, timing, rest * people, spill)


def _timing(
    earlier: np.ndarray, weights: np.ndarray, telling: np.ndarray, broad: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """[curves] from those of `earlier` events. The better these agree, the less is left to chance."""
    scatter = _scatter(earlier, weights)
    of_its_kind = _mixed(telling, curves.blurred(earlier, FAR * scatter), broad, BROAD_WEIGHT * scatter / SCATTER)
    alike = (of_its_kind + weights @ (curves.blurred(earlier, NEAR * scatter) - of_its_kind)).clip(0)
    timing = curves.by_delay((1 - ANY_OF_ITS_KIND) * alike / alike.sum() + ANY_OF_ITS_KIND * of_its_kind)
    # An event may be hours off its listed time, but its crowd is still of the same shape.
    surprise = np.outer(curves.by_delay(prior).sum(axis=1), timing.sum(axis=0))
    return ((1 - OPEN_MIND) * timing + OPEN_MIND * surprise).ravel()


def _scatter(earlier: np.ndarray, weights: np.ndarray) -> float:
    """In hours: how far the delays of the likest events lie from their median."""
    delays, weights = curves.by_delay(earlier).sum(axis=2) @ curves.DELAYS, weights.clip(1e-6)
    if len(delays) < 2:
        return SCATTER
    gaps = np.abs(delays - np.quantile(delays, 0.5, weights=weights, method="inverted_cdf")).clip(max=MOST_SCATTER)
    events = weights.sum() ** 2 / np.square(weights).sum() - 1
    return float((events * np.average(gaps, weights=weights) + SCATTER_WEIGHT * SCATTER) / (events + SCATTER_WEIGHT))


def _from_related(book: Logbook, crowd: Crowd, measure: int, related: Lessons) -> tuple[float, np.ndarray]:
    """The share and the timing that a kind of event starts from. Only events as long as it tell of its timing."""
    weights = np.array([_relatedness(book, crowd, other) for other in related.crowds])
    share = max(float(_mixed(weights, related.shares, SHARE, PRIOR_WEIGHT)), LEAST_SHARE)
    weights *= bell(np.log([(other.hours + 0.1) / (crowd.hours + 0.1) for other in related.crowds]), 0.2)
    weights *= (related.shares / SHARE).clip(0, 1.5)
    timings = curves.blurred(related.timings, NEAR * SCATTER)
    return share, _mixed(weights / max(weights.sum(), 1), timings, curves.prior(crowd, measure), 1)


def _turnout(crowd: Crowd, own: Lessons, alike: np.ndarray, prior: float) -> tuple[float, float]:
    """The share of the crowd that uses the station, and its variance."""
    level = own.mean_share(prior)
    unknown = WITHOUT_ATTENDANCE * np.array([not one.attendance for one in (crowd, *own.crowds)])
    noise = TURNOUT_NOISE**2 + unknown[1:] ** 2 + [one.variance / level**2 for one in own.seen]
    deviations = TURNOUT._replace(kind=TURNOUT.kind * max(prior / level, 1), run=TURNOUT.run + unknown[0])
    share = max(prior + float(likeness.weights(alike, deviations, noise) @ (own.shares - prior)), 0)
    by_size = Sources(*alike[0, 1:].T).attendance + np.full(len(own.crowds), 0.05)
    variance = _mixed(by_size, np.square(own.shares - share), (SHARE_DOUBT * prior) ** 2, 0.5)
    return share, float(variance) + (LEAST_DOUBT * share) ** 2


def _spill(book: Logbook, crowd: Crowd, station: int, earlier: list[Seen]) -> float:
    prior = SPILL * np.exp(-book.kilometres[crowd.station, station] / SPILL_KM)
    evidence = [np.array([prior, 1]) / SPILL_DOUBT**2, *(one.spill.get(station, [0, 0]) for one in earlier)]
    above, below = np.sum(evidence, axis=0)
    return float(np.clip(above / below, 0, 1.5))


def _mixed(weights: np.ndarray, values: np.ndarray, prior: np.ndarray | float, prior_weight: float) -> np.ndarray:
    return (weights @ values + prior_weight * prior) / (weights.sum() + prior_weight)


def _size_gap(book: Logbook, crowd: Crowd, other: Crowd) -> float:
    return float(np.log(attendance(book, other) / attendance(book, crowd)))


def _relatedness(book: Logbook, crowd: Crowd, other: Crowd) -> float:
    related = other.station == crowd.station or other.category == crowd.category
    return (1 if related else UNRELATED) * float(np.exp(-0.5 * (_size_gap(book, crowd, other) / 1.2) ** 2))


def _earlier(book: Logbook, measure: int, as_of: int) -> list[Crowd]:
    """Those that can be learned from, the newest first."""
    over = (crowd for crowd in reversed(book.crowds) if crowd.end < HOURS * as_of)
    return [crowd for crowd in over if book.has(crowd.day) or (crowd, measure) in book.remembered]
