"""Real departures from the usual: surges, dips, odd days and lasting changes.

They matter only to what is learned from complete days, so each is noticed with the day's last interval of service.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from odpredict.domain.calendar import Calendar, DayType
from odpredict.domain.clock import DAY
from odpredict.domain.verdicts import LEVEL_CHANGES, Reason, Verdict
from odpredict.features.arrays import filled
from odpredict.ingest.quality.comparison import Comparison, both_measures, earlier, later, runs


class Limits(NamedTuple):
    """Factors above or below the usual."""

    odd_day: float
    rise: dict[int, float]  # by the days in a row that make a level shift
    fall: dict[int, float]
    surge: float


NETWORK = Limits(odd_day=1.3, rise={2: 1.5, 3: 1.3}, fall={2: 1.5, 3: 1.3}, surge=2)
STATION = Limits(odd_day=1.6, rise={4: 2.5, 10: 1.6}, fall={2: 2.5, 10: 1.6}, surge=3)  # a fair may last a week
LONGEST_RUN = max(STATION.rise)
HOLIDAY_REACH = 3  # days
DRASTIC = 2.5  # a milder change within a holiday's reach is the holiday's, and will pass
BARELY_KNOWN = 10  # the factor of a surge where fewer than two like days show what is usual
GOING_ON = 2  # the factor of a surge at a station that had one the day before
SHOULDER = 1.5  # a surge reaches as far as the counts stay beyond this factor
BACK_WITHIN = 1.15
RETURN_DAYS = 21  # for how long a single day at the old level ends a level shift
FEWEST_A_DAY = 300  # passengers, for a level to be measured
FEWEST_IN_SURGE = 100
SHARE_OF_DAY = 0.03  # of its usual day, which a surge must add or a dip take away
PARTS_OF_DAY = 5
PSEUDOCOUNT = 10


class EarlierDay(NamedTuple):
    date: date
    verdicts: Sequence[Verdict]


def find_departures(
    today: Comparison, weekly: np.ndarray, days_before: Sequence[EarlierDay], recent: Sequence[Verdict]
) -> list[Verdict]:
    """`today` has no suspect counts, and has a level if it is alike.

    `weekly` [2, T, N, 2] has the last two days of its weekday, `days_before` the last days whose level was measured,
    newest first, and `recent` all verdicts of late.
    """
    timeline = today.day.timeline
    known = ~np.isnan(today.counts + today.usual) & timeline.in_service[:, None, None]
    counts, usual = np.where(known, today.counts, 0), np.where(known, today.usual, 0)
    end, verdicts = int(timeline.last_in_service[0]), []
    levels, knows_stations = np.ones((counts.shape[1], 1)), today.like_days > 1
    if today.is_alike:
        ordinary = known & ~today.day.has_event[..., None]

        def levels_of(values: np.ndarray) -> tuple[float, np.ndarray]:
            return _levels(*(both_measures(np.where(ordinary, each, 0))[..., 0] for each in (values, usual)))

        network, stations = levels_of(counts)
        verdicts += _of_level(today, None, network, days_before, recent)
        if any(verdict.reason == Reason.ODD_DAY for verdict in verdicts):
            return verdicts
        weekdays = [levels_of(filled(day, usual))[1] for day in weekly]
        is_odd = _beyond(stations, STATION.odd_day) & _beyond(stations / _nearest(stations, weekdays), SHOULDER)
        for station in np.flatnonzero(is_odd & knows_stations).tolist():
            verdicts += _of_level(today, station, stations[station], days_before, recent)
        for verdict in verdicts:
            levels[slice(None) if verdict.station is None else verdict.station] *= verdict.factor
    usual = usual * levels.astype(np.float32)
    weekly = np.where(known, filled(weekly * levels.astype(np.float32), usual), 0)
    factors = np.full((len(levels), 1), STATION.surge if knows_stations else BARELY_KNOWN, np.float32)
    for yesterdays in days_before[0].verdicts if days_before else ():
        if (
            yesterdays.reason in (Reason.SURGE, Reason.ODD_DAY)
            and yesterdays.station is not None
            and yesterdays.factor > 1
        ):
            factors[yesterdays.station] = GOING_ON
    for reason, station, measure, span, times in _surges_and_dips(counts, usual, weekly, factors):
        if reason == Reason.SURGE and today.day.has_event[span, station].any():
            verdicts.append(today.verdict(Reason.CROWD, station, span, end, times, measure))
        elif reason == Reason.SURGE or knows_stations:
            verdicts.append(today.verdict(reason, station, span, end, times, measure))
    if today.is_alike:
        counts, usual, weekly = (each.sum(axis=-2, keepdims=True) for each in (counts, usual, weekly))
        for reason, _, measure, span, times in _surges_and_dips(counts, usual, weekly, NETWORK.surge):
            verdicts.append(today.verdict(reason, None, span, end, times, measure))
    return verdicts


def _is_near_holiday(calendar: Calendar, day: date) -> bool:
    return any(calendar.type(day + away * DAY) == DayType.HOLIDAY for away in range(-HOLIDAY_REACH, HOLIDAY_REACH + 1))


def has_level(today: Comparison) -> bool:
    """Whether enough of the day is known to say how busy it was."""
    usual = filled(today.usual[today.day.timeline.in_service])
    known = ~np.isnan(today.counts) & ~today.day.has_event[..., None]
    return bool(usual.sum(where=known[today.day.timeline.in_service]) >= max(usual.sum() / 3, FEWEST_A_DAY))


def _levels(counts: np.ndarray, usual: np.ndarray) -> tuple[float, np.ndarray]:
    """From [T, N]: the network's level, and [N] each station's beside it. A crowd moves neither.

    A station's level is the median over equally busy parts of the day, and 1 where too little is known of it.
    """
    elapsed = np.cumsum(usual.sum(axis=1)) / usual.sum()
    part = np.minimum(elapsed * PARTS_OF_DAY, PARTS_OF_DAY - 1).astype(int) == np.arange(PARTS_OF_DAY)[:, None]
    counted, expected = (part.astype(np.float32) @ each for each in (counts, usual))
    own = (counted.sum(axis=0) + 1) / (expected.sum(axis=0) + 1)
    has_any = expected.sum(axis=0) > 0
    typical = has_any & ~_beyond(own / np.quantile(own[has_any], 0.5, method="nearest"), 2)
    network = max(float(counted[:, typical].sum() / expected[:, typical].sum()), 0.01)
    parts = ((counted + PSEUDOCOUNT) / (network * expected + PSEUDOCOUNT))[part.any(axis=1)]
    is_measured = np.maximum(network * expected.sum(axis=0), counted.sum(axis=0)) >= FEWEST_A_DAY
    return network, np.where(is_measured & _beyond(np.median(parts, axis=0), BACK_WITHIN), np.median(parts, axis=0), 1)


def _of_level(
    today: Comparison,
    station: int | None,
    level: float,
    days_before: Sequence[EarlierDay],
    recent: Sequence[Verdict],
) -> list[Verdict]:
    """An odd day, or a level change where enough days in a row were odd in the same way."""
    timeline, limits = today.day.timeline, NETWORK if station is None else STATION
    odd = today.verdict(Reason.ODD_DAY, station, range(len(timeline)), timeline.last_in_service[0], level)
    if not _beyond(level, limits.odd_day):
        return []
    changes = [verdict for verdict in recent if verdict.station == station and verdict.reason in LEVEL_CHANGES]
    if changes and (last := max(changes, key=lambda change: change.noticed)).reason == Reason.LEVEL_SHIFT:
        is_fresh = odd.start - last.noticed < RETURN_DAYS * timeline.clock.slots_per_day
        if is_fresh and not _beyond(level * last.factor, BACK_WITHIN):
            return [odd._replace(reason=Reason.LEVEL_RETURN, factor=1 / last.factor)]
    run: list[Verdict] = []
    has_workday, lasting = False, limits.rise if level > 1 else limits.fall
    for day, verdicts in (EarlierDay(timeline.days[0].date, [odd]), *days_before):
        same = [one for one in verdicts if one.reason == Reason.ODD_DAY and one.station == station]
        if not same or (same[0].factor > 1) != (level > 1):
            break
        run.append(same[0])
        has_workday |= timeline.calendar.type(day) == DayType.WORKDAY
        is_drastic = all(_beyond(one.factor, DRASTIC) for one in run)
        if not is_drastic and _is_near_holiday(timeline.calendar, day):
            break
        # Engineering works and bad weather take weekends.
        is_telling = has_workday or (is_drastic and station is None)
        if is_telling and all(_beyond(one.factor, lasting.get(len(run), np.inf)) for one in run):
            return [odd._replace(reason=Reason.LEVEL_SHIFT, start=run[-1].start)]
    return [odd]


def _surges_and_dips(
    counts: np.ndarray, usual: np.ndarray, weekly: np.ndarray, factors: np.ndarray | float
) -> Iterator[tuple[Reason, int, int, range, float]]:
    """What comes every week, as a market or a Friday night does, is usual."""

    def smoothed(values: np.ndarray) -> np.ndarray:
        """Trains unload in bursts, which may move by an interval."""
        return np.stack([earlier(values, np.nan), values, later(values, np.nan)])

    highest = np.fmax.reduce(smoothed(np.maximum(usual, weekly.min(axis=0))))
    lowest = np.fmin.reduce(smoothed(np.minimum(usual, weekly.max(axis=0))))
    least = np.maximum(SHARE_OF_DAY * usual.sum(axis=0), FEWEST_IN_SURGE)
    for reason, high, low, high_edge, low_edge in (
        (Reason.SURGE, counts, highest, counts, usual),
        (Reason.DIP, lowest, counts, usual, counts),
    ):
        is_core = high > factors * (low + PSEUDOCOUNT)
        size = (high - low) * is_core
        for place, measure in np.argwhere(size.sum(axis=0) >= least).tolist():
            series = np.s_[:, place, measure]
            for run in runs(high_edge[series] > SHOULDER * low_edge[series]):
                if size[series][run].sum() >= least[place, measure]:
                    yield reason, place, measure, run, counts[series][run].sum() / (usual[series][run].sum() + 1)


def _beyond(level: np.ndarray | float, factor: float) -> np.ndarray:
    return np.logical_or(level >= factor, level <= 1 / factor)


def _nearest(level: np.ndarray, weekdays: list[np.ndarray]) -> np.ndarray:
    """[N] as much of the level as each of the last same weekdays had too."""
    return np.where(level > 1, np.min(weekdays, axis=0).clip(min=1), np.max(weekdays, axis=0).clip(max=1))
