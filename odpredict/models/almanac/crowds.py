"""Crowds at their stations: their sizes, and what the counts show of one that is over."""

from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.models.almanac import curves
from odpredict.models.almanac.logbook import HOURS, Crowd, Logbook
from odpredict.models.almanac.usual import usual_day

ATTENDANCE, SHARE = 10_000, 0.3  # before any event has been seen
STADIUM = 60_000  # a larger crowd spreads over the town, so one station's part grows as the cube root
WALK_KM = 1.2
ORDINARY_NOISE, HOLIDAY_NOISE = 0.08, 0.15  # of a count without a crowd, as a share of it
FOCUS = 0.2  # a crowd is counted with its curve to this power as weights, between a plain sum and a projection
MISFIT, CLOSE_FIT = 0.22, 0.05  # of a curve, as a share of the hour's excess
STRAY = 0.004  # as a share of the attendance


class Seen(NamedTuple):
    """One direction of a past crowd."""

    share: float  # of `size` that used the station; NaN if too many of its hours have no counts
    variance: float  # of that measurement
    timing: np.ndarray  # [curves] probabilities
    rest: np.ndarray  # [MARKS] the running sum of what its curve does not explain, as a share of `size`
    spill: dict[int, list[float]]  # the numerator and denominator of each nearby station's ratio to the venue's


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
    cells = known[:, 0]
    evidence = _evidence(shares[:, cells], excess[cells, 0], variance[cells, 0], hours, size(book, crowd))
    timing = normalised(np.log(prior) + evidence).sum(axis=0)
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
    return Seen(float(passengers / people), float(doubt / people**2), timing.astype(np.float32), rest, spill)


def _evidence(shares: np.ndarray, excess: np.ndarray, noise: np.ndarray, hours: float, people: float) -> np.ndarray:
    """[2, curves] the log-likelihood of each curve at its best height, if curves fit this crowd roughly or closely."""
    misfits = np.array([[MISFIT], [CLOSE_FIT]])
    precision = 1 / (noise + excess.clip(0) + np.square(misfits * excess.clip(0)) / hours)
    information = precision @ np.square(shares).T + (1.5 * SHARE * people) ** -2
    fit = np.square(((precision * excess) @ shares.T).clip(0)) / information
    without_a_curve = (np.log(precision) - precision * np.square(excess)).sum(axis=1, keepdims=True)
    return (without_a_curve + fit - np.log(information)) / 2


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
