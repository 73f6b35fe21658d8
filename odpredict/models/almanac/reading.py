"""From a snapshot to a logbook."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.domain.events import EventKind
from odpredict.domain.network import Network
from odpredict.domain.runs import Task
from odpredict.features.arrays import filled
from odpredict.features.profile import station_profile
from odpredict.models.almanac.days import Days
from odpredict.models.almanac.logbook import HOURS, Crowd, Logbook, merged
from odpredict.models.almanac.memory import Memory
from odpredict.models.almanac.trips import at_home
from odpredict.models.almanac.usual import usual_day
from odpredict.snapshot import FACTORS, Snapshot

EARTH_KM = 6371
WEATHER = [FACTORS.index("temperature_c"), FACTORS.index("precipitation_mm")]


def read_logbook(snapshot: Snapshot, memory: Memory | None = None) -> Logbook:
    """The complete days. With a `memory` it is for forecasts: the profile then stands in for what the days lack."""
    past = snapshot.past

    def cache(name: Hashable) -> Callable[[Hashable, Callable[[], Any]], Any]:
        return lambda key, compute: past.cached(("almanac", name, key), compute)

    dates, counts, weather = past.cached("almanac days", lambda: _complete_days(snapshot))
    days = past.cached("almanac calendar", lambda: Days(snapshot.timeline.calendar.type))
    crowds = past.cached("almanac crowds", lambda: _crowds(snapshot))
    kilometres = past.cached("kilometres", lambda: _kilometres(snapshot.network))
    as_counted = Logbook(
        dates, counts, weather, days, crowds, kilometres, cache("raw"), partial(_by_interval, snapshot)
    )
    counts = past.cached("almanac counts", lambda: _without_crowds_at_home(snapshot, as_counted))
    book = replace(as_counted, counts=counts, cached=cache(memory and memory.token))
    if memory is None:
        return book
    older, lessons = book.cached("memory", lambda: memory.recalled(book, snapshot.network))
    return replace(book, crowds=[*older, *crowds], remembered=lessons, stand_in=partial(_hourly_profile, snapshot))


def day_weather(snapshot: Snapshot, day: int) -> np.ndarray:
    """[24, 2] temperature and precipitation, as far as they are observed or forecast."""
    return snapshot.weather(_by_hour(_positions(snapshot, day))[:, 0])[:, WEATHER]


def shares_of_hours(snapshot: Snapshot, day: int) -> np.ndarray:
    """[slots, N, 2] each slot's share of its hour, by the profile."""

    def compute() -> np.ndarray:
        profile = _by_hour(filled(_day_profile(snapshot, day)) + np.float32(1e-3))
        return (profile / profile.sum(axis=1, keepdims=True)).reshape(-1, *profile.shape[2:])

    return snapshot.past.cached(("almanac shares", day), compute)


def counted_so_far(snapshot: Snapshot, day: int, task: Task) -> np.ndarray:
    """[slots, N, 2] up to the day's newest count in service."""
    t = _positions(snapshot, day)
    t = np.where(snapshot.timeline.in_service[t] & snapshot.has_counts[t], t, -1)
    t = t[: np.flatnonzero(t >= 0).max(initial=-1) + 1]
    counts = snapshot.settled_counts(t)
    if task == Task.OUTLOOK and len(t):  # a planner's factor would apply again to what the counts already show
        counts = np.where(snapshot.is_planned(t, [EventKind.ADJUST]), np.float32("nan"), counts)
    return counts[: np.flatnonzero(~np.isnan(counts).all(axis=(1, 2))).max(initial=-1) + 1]


def _day_profile(snapshot: Snapshot, day: int) -> np.ndarray:
    """[slots, N, 2]"""

    def compute() -> np.ndarray:
        t = _positions(snapshot, day)
        t = np.where(t < 0, t[np.argmax(t >= 0)], t)  # an hour that the clocks skip is never asked for
        return np.stack([station_profile(snapshot, position) for position in t])

    return snapshot.past.cached(("almanac profile", day), compute)


def _by_hour(cells: np.ndarray) -> np.ndarray:
    """[24, cells an hour, ...]"""
    return cells.reshape(HOURS, -1, *cells.shape[1:])


def _positions(snapshot: Snapshot, day: int) -> np.ndarray:
    """[slots] of a day of the timeline, by its ordinal."""
    return snapshot.timeline.grid[np.searchsorted(snapshot.timeline.ordinal, day)]


def _wall_hours(clock: Clock, epoch: float) -> float:
    moment, turn = datetime.fromtimestamp(epoch, clock.zone), clock.day_turns
    return HOURS * moment.toordinal() + moment.hour - turn.hour + (moment.minute - turn.minute) / 60


def _hourly_profile(snapshot: Snapshot, day: int) -> np.ndarray | None:
    if day not in snapshot.timeline.ordinal:
        return None
    profile = _by_hour(_day_profile(snapshot, day))
    return np.where(np.isnan(profile).all(axis=1), np.nan, filled(profile).sum(axis=1))


def _by_interval(snapshot: Snapshot, day: int) -> np.ndarray | None:
    timeline, past = snapshot.timeline, snapshot.past
    if day not in timeline.ordinal or not past.has_counts[t := _positions(snapshot, day)].any():
        return None
    return past.cached(("almanac intervals", day), lambda: snapshot.at(past.issue).settled_counts(t))


def _complete_days(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    past, timeline = snapshot.past, snapshot.timeline
    hourly = snapshot.at(past.issue).hourly  # `past` itself hides the crowds
    dates = np.array([day.date.toordinal() for day in hourly.days], int)
    is_over = (dates < timeline.ordinal[0]) | np.isin(dates, timeline.ordinal[timeline.day[past.has_counts]])
    kept = is_over & ~np.isnan(hourly.counts).all(axis=(1, 2, 3))
    return dates[kept], hourly.counts[kept].astype(np.float32, copy=False), hourly.weather[kept][..., WEATHER]


def _without_crowds_at_home(snapshot: Snapshot, book: Logbook) -> np.ndarray:
    """The counts less the crowds' passengers at their home stations, or a weekly match would count twice there."""
    if not book.crowds or not snapshot.past.has_od.any():
        return book.counts
    counts = book.counts.copy()
    for row, day in enumerate(book.dates.tolist()):
        if venues := np.flatnonzero(book.crowded[row].any(axis=(0, 2))).tolist():
            usual, crowd = usual_day(book, book.days.like(day), day, tuple(venues)), np.zeros_like(counts[row])
            crowd[:, venues] = filled(counts[row][:, venues] - usual).clip(0)
            counts[row] = (counts[row] - at_home(snapshot, crowd * book.crowded[row])).clip(0)
    return counts


def _crowds(snapshot: Snapshot) -> list[Crowd]:
    clock = snapshot.timeline.clock
    crowds = {
        Crowd(
            start := _wall_hours(clock, crowd.start),
            max(_wall_hours(clock, crowd.end), start),
            crowd.station,
            (crowd.category or "").strip().casefold(),
            crowd.name or "",
            0 if np.isnan(crowd.attendance) else crowd.attendance,
        )
        for crowd in snapshot.crowds
    }
    return merged(crowds)


def _kilometres(network: Network) -> np.ndarray:
    """[N, N] as the crow flies. Infinite where a station has no coordinates."""
    lat, lon = np.radians(np.array([(station.lat, station.lon) for station in network.stations], float)).T
    distance = EARTH_KM * np.hypot(lat[:, None] - lat, (lon[:, None] - lon) * np.cos(lat))
    np.fill_diagonal(distance, 0)
    return filled(distance, np.inf).astype(np.float32)
