"""Simulated days as a history in memory, for model tests and benchmarks that need no database."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event, EventKind
from odpredict.domain.timetable import Routing
from odpredict.simulation.demand import Trips
from odpredict.simulation.simulator import Simulator
from odpredict.snapshot import CELL, Cells, Feed, History, Record, Timeline, Weather
from odpredict.snapshot.weather import HOUR

DAYS_AHEAD = 8  # room on the timeline for an outlook


def simulated_history(
    simulator: Simulator,
    first: date,
    end: date,
    *,
    feeds: Collection[str] = ("gates", "cards", "weather"),
    gate_minutes: int | None = None,
    events: Iterable[Event] = (),
) -> History:
    """The days from `first` until `end`, under the delays of the simulator's settings.

    The weather of each hour is forecast, without error, a day ahead. The stadium's fixtures are announced.
    Demand does not react to other `events`.
    """
    clock, settings, stations = simulator.clock, simulator.settings, len(simulator.network)
    timeline = Timeline(clock, simulator.calendar, days(first - DAY, end + DAYS_AHEAD * DAY))
    step = 60 * (gate_minutes or clock.minutes)
    gates, cards, cells = [], [], dict[Interval, np.ndarray]()
    for day in days(first, end):
        span = clock.whole_day(day)
        counts = simulator.gate_counts(
            int(clock.start(span.start).timestamp()), len(span) * clock.seconds // step, step
        )
        if "cards" in feeds:
            cells |= _cells(simulator.day(day), clock, span)
        for interval, steps in zip(span, counts.reshape(len(span), -1, stations, 2), strict=True):
            gates.append(Record(interval, steps))
            if interval in cells:
                lag = int(cells[interval]["lag"].max(initial=0))
                cards.append(Record(interval, steps.sum(axis=0, keepdims=True), False, True, lag))
    hours = simulator.hours(*timeline.epoch(np.array([0, len(timeline) - 1])).tolist())
    return History(
        timeline,
        simulator.network,
        Feed(timeline, stations, settings.feeds.counts_delay_minutes, gates if "gates" in feeds else []),
        Feed(timeline, stations, settings.feeds.cards_delay_minutes, cards),
        Cells(lambda intervals: {interval: cells[interval] for interval in intervals}),
        Weather(hours, hours - 24 * HOUR, simulator.weather(hours)) if "weather" in feeds else Weather.none(),
        [*_fixtures(simulator, timeline), *events],
        settings.forecast.history_days,
        Routing(simulator.timetable, settings.sections, settings.closures),
    )


def _fixtures(simulator: Simulator, timeline: Timeline) -> Iterator[Event]:
    for kind, start, end, attendance in simulator.fixtures(day.date for day in timeline.days):
        assert simulator.stadium
        first, last = (Interval(simulator.clock.containing(second)) for second in (start, end - 1))
        crowd = Event(first, Interval(last + 1), simulator.stadium.station, EventKind.CROWD, exact=(start, end))
        yield crowd._replace(category=kind.category, attendance=attendance)


def _cells(trips: Trips, clock: Clock, span: Intervals) -> dict[Interval, np.ndarray]:
    entered, exited = (clock.containing(times) for times in (trips.entered, trips.exited))
    shape = len(span), 2**16, 2**16, 2**16
    flat = np.ravel_multi_index((entered - span.start, trips.origin, trips.destination, exited - entered), shape)
    flat, counts = np.unique(flat, return_counts=True)
    cells = np.empty(len(flat), CELL)
    row, cells["origin"], cells["destination"], cells["lag"] = np.unravel_index(flat, shape)
    cells["trips"] = counts
    return dict(zip(span, np.split(cells, np.searchsorted(row, np.arange(1, len(span)))), strict=True))
