"""What earlier events say about a crowd: how many use the station, when, and how many walk to the next one."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.models.almanac import curves, likeness
from odpredict.models.almanac.curves import bell
from odpredict.models.almanac.likeness import Sources
from odpredict.models.almanac.logbook import ENTRIES, EXITS, HOURS, Crowd, Logbook
from odpredict.models.almanac.usual import usual_day

# Before any event has been seen.
ATTENDANCE, SHARE, SHARE_DOUBT = 10_000, 0.25, 0.7
STADIUM = 60_000  # a larger crowd spreads over the town, so one station's part grows as the cube root
WALK_KM, SPILL, SPILL_KM, SPILL_DOUBT = 1.2, 0.15, 0.5, 0.1
PRIOR_WEIGHT, UNRELATED = 0.3, 0.1  # what the prior and an event of another venue and category are worth, in events
# Standard deviations between the events of one venue and category: as shares of their mean turnout,
TURNOUT = Sources(kind=0.7, time_of_day=0.07, day_type=0.05, weekday=0.07, attendance=0.15, season=0.08, run=0.12)
TURNOUT_NOISE, WITHOUT_ATTENDANCE = 0.15, 0.35
# and against what is left to chance in their timing.
TIMING = Sources(kind=0.8, time_of_day=0.3, day_type=0.3, weekday=0.5, attendance=0.5, season=0.2, run=0.2)
OPEN_MIND, ANY_OF_ITS_KIND, LEAST_DOUBT = 0.05, 0.1, 0.1
MOST_ALIKE, MOST_RELATED, MOST_REPEATS = 80, 20, 6
ORDINARY_NOISE, HOLIDAY_NOISE = 0.05, 0.15  # of a count without a crowd, as a share of it
FOCUS = 0.2  # a crowd is counted with its curve to this power as weights, between a plain sum and a projection
MISFIT, STRAY = 0.25, 0.004  # of a curve: as a share of the hour's excess, and of the attendance


class Seen(NamedTuple):
    """One direction of a past crowd."""

    share: float  # of `size` that used the station; NaN if too many of its hours have no counts
    variance: float  # of that measurement
    timing: np.ndarray  # [curves] probabilities
    rest: np.ndarray  # [MARKS] the running sum of what its curve does not explain, as a share of `size`
    spill: dict[int, list[float]]  # the numerator and denominator of each nearby station's ratio to the venue's


class Expected(NamedTuple):
    """One direction of a crowd to come."""

    passengers: float
    variance: float
    timing: np.ndarray  # [curves] probabilities
    rest: np.ndarray  # [MARKS] as in `Seen`, but in passengers
    spill: np.ndarray  # [nearby] as ratios to the venue's passengers


def nearby(book: Logbook, crowd: Crowd) -> tuple[int, ...]:
    """The venue's station, and then the others within a walk."""
    near = np.flatnonzero(book.kilometres[crowd.station] < WALK_KM).tolist()
    return crowd.station, *(station for station in near if station != crowd.station)


def during(book: Logbook, measure: int, start: float, end: float) -> list[Crowd]:
    spans = book.cached(("spans", measure), lambda: np.reshape([curves.span(c, measure) for c in book.crowds], (-1, 2)))
    return [book.crowds[place] for place in np.flatnonzero((spans[:, 0] < end) & (spans[:, 1] > start)).tolist()]


def attendance(book: Logbook, crowd: Crowd) -> float:
    """Its own, or else the median of the most alike earlier events that have one."""

    def typical() -> float:
        known = [other for other in book.crowds if other.attendance and other.start < crowd.start]
        here = [other for other in known if other.station == crowd.station]
        alike = [other for other in here if other.category == crowd.category] or here
        alike = alike or [other for other in known if other.category == crowd.category]
        return float(np.median([other.attendance for other in alike])) if alike else ATTENDANCE

    return book.cached(("attendance", crowd), typical) if not crowd.attendance else crowd.attendance


def size(book: Logbook, crowd: Crowd) -> float:
    people = attendance(book, crowd)
    return min(people, STADIUM * (people / STADIUM) ** (1 / 3))


def own_part(book: Logbook, crowd: Crowd, measure: int, edges: np.ndarray) -> np.ndarray:
    """[cells] the share of its station's excess that is this crowd's, where others are about at the same time."""
    rivals = [other for other in during(book, measure, edges[0], edges[-1]) if other.station == crowd.station]
    if len(rivals) < 2:
        return np.ones(len(edges) - 1)
    claims = [size(book, c) * curves.prior(c, measure) @ curves.shares(c, measure, edges) + 1e-6 for c in rivals]
    return claims[rivals.index(crowd)] / sum(claims)


def noise(book: Logbook, crowd: Crowd, usual: np.ndarray, hours: float) -> np.ndarray:
    """The variance of counts around `usual` that is no sign of the crowd, for cells of this length."""
    share = HOLIDAY_NOISE if book.days.is_special(crowd.day) else ORDINARY_NOISE
    return np.square(share * usual) / hours + 3 * usual + hours * (STRAY * min(size(book, crowd), 30_000) + 1) ** 2


def expect(book: Logbook, crowd: Crowd, measure: int, as_of: int) -> Expected:
    """From the events before the day `as_of`: first those of other venues or categories, and then its own kind."""
    return book.cached(("expected", crowd, measure, as_of), lambda: _expect(book, crowd, measure, as_of))


def _expect(book: Logbook, crowd: Crowd, measure: int, as_of: int) -> Expected:
    earlier = _earlier(book, measure, as_of)
    alike = [other for other in earlier if (other.station, other.category) == (crowd.station, crowd.category)]
    related = [other for other in earlier if (other.station, other.category) != (crowd.station, crowd.category)]
    related.sort(key=lambda other: -_relatedness(book, crowd, other))
    default = curves.prior(crowd, measure)

    others, shares, timings = _lessons(book, related[:MOST_RELATED], measure)
    weights = np.array([_relatedness(book, crowd, other) for other in others])
    broad_share = max(float(_mixed(weights, shares, SHARE, PRIOR_WEIGHT)), 0.01)
    weights *= bell(np.log([(other.hours + 0.1) / (crowd.hours + 0.1) for other in others]), 0.2)
    weights *= shares.clip(0, 1.5 * SHARE) / SHARE
    timing = _mixed(weights / max(weights.sum(), 1), timings, default, 1)

    others, shares, timings = _lessons(book, alike[:MOST_ALIKE], measure)
    alike = likeness.correlations(book, both := [crowd, *others], [attendance(book, one) for one in both])
    level = max(float(_mixed(np.ones(len(others)), shares, broad_share, PRIOR_WEIGHT)), 0.01)
    unknown = WITHOUT_ATTENDANCE * np.array([not one.attendance for one in both])
    noise = level**2 * (TURNOUT_NOISE**2 + unknown[1:] ** 2) + [seen(book, one, measure).variance for one in others]
    deviations = TURNOUT._replace(kind=TURNOUT.kind * max(broad_share / level, 1), run=TURNOUT.run + unknown[0])
    share = max(broad_share + likeness.weights(alike, deviations, noise / level**2) @ (shares - broad_share), 0)
    by_size = alike[0, 1:, Sources._fields.index("attendance")] + 0.05
    variance = _mixed(by_size, np.square(shares - share), (SHARE_DOUBT * broad_share) ** 2, 0.5)
    # An event that drew nobody says nothing of the timing.
    telling = (shares / level).clip(0.05, 1.5)
    any_of_its_kind = _mixed(telling, timings, timing, 1)
    weights = likeness.weights(alike, TIMING, curves.chance_in_timing(crowd, measure) / telling)
    timing = (timing + weights @ (timings - timing)).clip(0)
    # Only what the most alike events have in common: the others may have had an unlisted one beside them.
    rests = [seen(book, others[place], measure).rest for place in np.argsort(-weights)[:MOST_REPEATS]]
    rest = np.median(np.diff([0 * curves.MARKS, *rests], prepend=0), axis=0).cumsum()
    timing = (1 - OPEN_MIND - ANY_OF_ITS_KIND) * timing / timing.sum()
    timing += OPEN_MIND * default + ANY_OF_ITS_KIND * any_of_its_kind

    here = [
        seen(book, other, measure) for other in (*others, *related[:MOST_RELATED]) if other.station == crowd.station
    ]
    spill = np.array([1, *(_spill(book, crowd, station, here) for station in nearby(book, crowd)[1:])])
    people = size(book, crowd)
    return Expected(share * people, (variance + (LEAST_DOUBT * share) ** 2) * people**2, timing, rest * people, spill)


def _spill(book: Logbook, crowd: Crowd, station: int, earlier: list[Seen]) -> float:
    prior = SPILL * np.exp(-book.kilometres[crowd.station, station] / SPILL_KM)
    evidence = [np.array([prior, 1]) / SPILL_DOUBT**2, *(one.spill.get(station, [0, 0]) for one in earlier)]
    above, below = np.sum(evidence, axis=0)
    return float(np.clip(above / below, 0, 1.5))


def _mixed(weights: np.ndarray, values: np.ndarray, prior: np.ndarray | float, prior_weight: float) -> np.ndarray:
    return (weights @ values + prior_weight * prior) / (weights.sum() + prior_weight)


def _lessons(book: Logbook, crowds: list[Crowd], measure: int) -> tuple[list[Crowd], np.ndarray, np.ndarray]:
    found = {crowd: own for crowd in crowds if not np.isnan((own := seen(book, crowd, measure)).share)}
    timings = np.reshape([own.timing for own in found.values()], (-1, len(curves.DELAYS) * len(curves.WIDTHS)))
    return list(found), np.array([own.share for own in found.values()]), timings


def _size_gap(book: Logbook, crowd: Crowd, other: Crowd) -> float:
    return float(np.log(attendance(book, other) / attendance(book, crowd)))


def _relatedness(book: Logbook, crowd: Crowd, other: Crowd) -> float:
    related = other.station == crowd.station or other.category == crowd.category
    return (1 if related else UNRELATED) * float(np.exp(-0.5 * (_size_gap(book, crowd, other) / 1.2) ** 2))


def large_crowds(book: Logbook, as_of: int) -> np.ndarray:
    """[N, 2] the passengers of each venue's larger recent events, and zero at other stations."""

    def compute() -> np.ndarray:
        passengers = np.zeros(book.shape[1:], np.float32)
        for measure in (ENTRIES, EXITS):
            earlier = sorted(_earlier(book, measure, as_of), key=lambda crowd: crowd.station)
            for station, own in groupby(earlier, lambda crowd: crowd.station):
                crowds, shares, _ = _lessons(book, list(own)[:MOST_RELATED], measure)
                if crowds:
                    passengers[station, measure] = np.quantile(shares * [size(book, one) for one in crowds], 0.8)
        return passengers.clip(0)

    return book.cached(("large crowds", as_of), compute)


def _earlier(book: Logbook, measure: int, as_of: int) -> list[Crowd]:
    """Those that can be learned from, the newest first."""
    over = (crowd for crowd in reversed(book.crowds) if crowd.end < HOURS * as_of)
    return [crowd for crowd in over if book.has(crowd.day) or (crowd, measure) in book.remembered]


def seen(book: Logbook, crowd: Crowd, measure: int) -> Seen:
    return book.remembered.get((crowd, measure)) or book.cached(
        ("seen", crowd, measure), lambda: _seen(book, crowd, measure)
    )


def _seen(book: Logbook, crowd: Crowd, measure: int) -> Seen:
    (edges, counts, usual), stations = _counts_and_usual(book, crowd, measure), nearby(book, crowd)
    hours = edges[1] - edges[0]
    excess = (counts - usual) * own_part(book, crowd, measure, edges)[:, None]
    known, excess, variance = ~np.isnan(excess), filled(excess), noise(book, crowd, filled(usual), hours)
    shares, prior = curves.shares(crowd, measure, edges), curves.prior(crowd, measure)
    if prior @ shares @ known[:, 0] < 0.6:
        return Seen(np.nan, 0, prior, 0 * curves.MARKS, {})
    # Weighted least squares for each curve's height, and the evidence for that curve.
    precision = known[:, 0] / (variance[:, 0] + np.square(MISFIT * excess[:, 0].clip(0)) / hours)
    information = np.square(shares) @ precision + (1.5 * SHARE * size(book, crowd)) ** -2
    fit = np.square((shares @ (excess[:, 0] * precision)).clip(0)) / information
    timing = normalised(np.log(prior) + (fit - np.log(information)) / 2)
    curve = timing @ shares
    weights = curve**FOCUS * known[:, 0] / variance[:, 0]
    passengers = weights @ excess[:, 0] / (weights @ curve)
    doubt = np.square(weights) @ variance[:, 0] / (weights @ curve) ** 2
    at_venue = max(passengers, 0) * curve[:, None]
    weights = at_venue * known / (2 * variance + np.square(0.1 * at_venue) / hours)
    evidence = np.column_stack([(weights * excess).sum(axis=0), (weights * at_venue).sum(axis=0)])
    spill = dict(zip(stations[1:], evidence[1:].tolist(), strict=True))
    people, misfit = size(book, crowd), np.square(MISFIT * at_venue.max())
    rest = known[:, 0] * (excess[:, 0] - passengers * curve) * misfit / (misfit + variance[:, 0])
    rest = np.interp(curves.anchor(crowd, measure) + curves.MARKS, edges, np.append(0, rest.cumsum()) / people)
    return Seen(
        float(passengers / people), float(doubt / people**2), curves.blurred(timing).astype(np.float32), rest, spill
    )


def _counts_and_usual(book: Logbook, crowd: Crowd, measure: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges of the cells around a crowd, and [cells, nearby] of each. Cells are hours, or less where known."""
    (start, end), stations = curves.span(crowd, measure), nearby(book, crowd)
    days = range(int(start // HOURS), int(end // HOURS) + 1)
    fine = {day: own for day in days if book.has(day) and (own := book.by_interval(day)) is not None}
    per_hour = len(fine[crowd.day]) // HOURS if crowd.day in fine else 1

    def cells(values: np.ndarray) -> np.ndarray:
        parts = HOURS * per_hour // len(values)
        return values[..., measure].repeat(parts, axis=0) / parts

    counts = np.concatenate(
        [cells((fine[day] if per_hour > 1 and day in fine else book.on(day))[:, list(stations)]) for day in days]
    )
    usual = np.concatenate([cells(usual_day(book, book.days.like(day), day, stations)) for day in days])
    edges = HOURS * days[0] + np.arange(len(counts) + 1) / per_hour
    first, last = np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, end)
    return edges[first : last + 1], counts[first:last], usual[first:last]


def normalised(log_chances: np.ndarray) -> np.ndarray:
    chances = np.exp(log_chances - log_chances.max())
    return chances / chances.sum()
