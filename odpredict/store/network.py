"""Reading the stations, the links and the timetable."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from datetime import date
from itertools import zip_longest

from psycopg.rows import args_row

from odpredict.domain.network import Link, Network, Station
from odpredict.domain.timetable import FeedDay, Headway, ServiceDays, Timetable
from odpredict.store.database import Connection

STATION_COLUMNS = ("station_id", *(field.name for field in fields(Station)[1:]))


def read_network(connection: Connection) -> Network:
    rows = connection.execute(f"select {', '.join(STATION_COLUMNS)} from odpredict_store.stations order by key")
    stations = tuple(Station(*row[:4], tuple(row[4]), *row[5:]) for row in rows)  # type: ignore[call-arg]
    links = connection.cursor(row_factory=args_row(Link)).execute(
        """select from_key, to_key, line, minutes, capacity, walk is true, towards
           from odpredict_store.links order by 1, 2, 3, 6"""
    )
    return Network(stations, tuple(links))


def read_timetable(connection: Connection, dates: Iterable[date]) -> Timetable:
    """Of each GTFS feed, the days that run on `dates` and the usual ones."""
    query = """select line, starts, ends, headway_minutes, days, train_capacity
               from odpredict_store.service order by place"""
    headways = [
        Headway(line, start, end, minutes, days and ServiceDays(days), capacity)
        for line, start, end, minutes, days, capacity in connection.execute(query)
    ]
    query = """select feed, day, array(select unnest(dates) intersect select unnest(%(dates)s::date[])), weekdays, lines
               from odpredict_store.feed_days where dates && %(dates)s::date[] or weekdays <> '{}' order by 1, 2"""
    feed_days = [
        FeedDay(feed, frozenset(own), frozenset(weekdays), frozenset(lines), _departures(connection, feed, day))
        for feed, day, own, weekdays, lines in connection.execute(query, {"dates": list(dates)}).fetchall()
    ]
    return Timetable(headways, feed_days)


def _departures(connection: Connection, feed: int, day: int) -> dict[tuple[int, int, str], list[int]]:
    """Where stations were merged, two rows may be of one link."""
    found: dict[tuple[int, int, str], list[int]] = defaultdict(list)
    query = "select from_key, to_key, line, trains from odpredict_store.departures where (feed, day) = (%s, %s)"
    for start, end, line, trains in connection.execute(query, [feed, day], binary=True):
        found[start, end, line] = list(map(sum, zip_longest(found[start, end, line], trains, fillvalue=0)))
    return dict(found)
