"""The trains on each link in an interval, from the timetable."""

from datetime import date
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Position
from odpredict.domain.calendar import DayType
from odpredict.domain.clock import DAY
from odpredict.domain.timetable import DAY_MINUTES, TIMETABLE_HOURS, ServiceDays
from odpredict.snapshot import Snapshot


class Service(NamedTuple):
    """Each has a value for each of the network's `tracks`."""

    trains: np.ndarray  # an hour; NaN without a timetable
    runs: np.ndarray  # whether those who enter now can count on it, if only by waiting for its next train
    train_capacity: np.ndarray  # NaN where it is not known


def service_at(snapshot: Snapshot, t: Position) -> Service:
    """A service file's row wins over GTFS. Closures are not taken off."""
    timeline, tracks = snapshot.timeline, snapshot.network.tracks
    start = timeline.clock.start(timeline.interval[t])
    today, yesterday = (_feed_day(snapshot, start.date() - back * DAY) for back in (0, 1))
    trains, daily = today[start.hour] + yesterday[start.hour + 24], today.sum(axis=0)
    # A feed's hours are ragged: the first train reaches the far end late, and some branches have only peak trains.
    runs, in_feed = daily + trains != 0, ~np.isnan(trains)
    if not trains[in_feed].any():  # passengers without a single train: the feed does not describe this time
        trains, runs = np.full(len(tracks), np.nan), np.ones(len(tracks), bool)

    is_workday = timeline.day_type[timeline.day[t]] == DayType.WORKDAY
    line, rates, capacities = _headways(snapshot, ServiceDays.WORKDAY if is_workday else ServiceDays.DAY_OFF)
    minutes = (60 * start.hour + start.minute + np.arange(timeline.clock.minutes)) % DAY_MINUTES
    rate = rates[:, minutes].mean(axis=1)[line]
    given = np.where(in_feed, rate > 0, ~np.isnan(rate))
    if (given & in_feed).any():  # a feed's rare branches and expresses stay rare
        most = np.zeros(len(rates))
        np.fmax.at(most, line, daily)
        rate = rate * np.divide(daily, most[line], out=np.ones(len(line)), where=in_feed & (most[line] > 0))
    return Service(np.where(given, rate, trains), np.where(given, rate > 0, runs), capacities[line, minutes[0]])


def _feed_day(snapshot: Snapshot, day: date) -> np.ndarray:
    """[TIMETABLE_HOURS, tracks]. A line follows the newest feed that has the date, or else the newest's usual day."""

    def compute() -> np.ndarray:
        tracks, feed_days = snapshot.network.tracks, snapshot.routing.timetable.feed_days
        weekday = snapshot.timeline.calendar.timetable_weekday(day)
        ranked = [each for each in feed_days if weekday in each.weekdays]
        ranked += [each for each in feed_days if day in each.dates]
        of_line = {line: each.departures for each in ranked for line in each.lines}
        trains = np.full((len(tracks), TIMETABLE_HOURS), np.nan)
        for own, link in zip(trains, tracks, strict=True):
            if link.towards is not None and link.line in of_line:
                departures = of_line[link.line].get((*link.section, link.line), ())
                own[:], own[: len(departures)] = 0, departures
        return trains.T

    return snapshot.cached(("feed day", day), compute)


def _headways(snapshot: Snapshot, days: ServiceDays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each track's line, and by [line, minute of the day] the trains an hour and what one holds.

    A line with rows has no trains outside them. One without has NaN, as have all on a kind of day that no row has.
    """

    def compute() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        names, routing = [None, *snapshot.network.lines], snapshot.routing
        rows = [row for row in routing.timetable.headways if row.line in names]
        todays = [row for row in rows if row.days in (None, days)]
        rates = np.full((len(names), DAY_MINUTES), np.nan)
        capacities = np.array([[routing.sections.capacity_of(name) or np.nan] * DAY_MINUTES for name in names])
        for row in rows:
            rates[names.index(row.line)] = 0 if todays else np.nan
            capacities[names.index(row.line)] = row.train_capacity or capacities[names.index(row.line)]
        for row in todays:
            minutes = np.arange(row.start, row.end + DAY_MINUTES * (row.end <= row.start)) % DAY_MINUTES
            rates[names.index(row.line), minutes] = 60 / row.minutes
            if row.train_capacity:
                capacities[names.index(row.line), minutes] = row.train_capacity
        return np.array([names.index(link.line) for link in snapshot.network.tracks], int), rates, capacities

    return snapshot.cached(("headways", days), compute)
