"""Reading the history that some issues need."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event, EventKind
from odpredict.domain.feeds import FEEDS
from odpredict.domain.timetable import Routing
from odpredict.errors import TooLittleHistory
from odpredict.settings import Settings
from odpredict.snapshot import FACTORS, Cells, Feed, Gap, History, Record, Timeline, Weather
from odpredict.snapshot.feeds import Hindsight
from odpredict.store.clock import read_clock
from odpredict.store.database import Connection, scalar
from odpredict.store.network import read_network, read_timetable
from odpredict.store.records import hindsight
from odpredict.store.records.packing import read_cells, read_steps
from odpredict.store.verdicts import read_verdicts

RECENT_DAYS = 8  # always on the timeline, for models that look a week back
INTERVALS_A_FETCH = 200

Span = tuple[datetime, datetime]


def read_history(
    connection: Connection, settings: Settings, issues: Intervals, *, days_ahead: int = 0, days_back: int | None = None
) -> History:
    """Trips are fetched when a model asks, so keep the connection's read-only transaction open while it may."""
    clock, network = read_clock(connection, settings), read_network(connection)
    if not network.stations:
        raise TooLittleHistory("The site has no stations. Load them with `odpredict ingest stations FILE`.")
    first, last = clock.day(issues[0]), clock.day(issues[-1] + clock.horizons) + days_ahead * DAY
    dates = set(days(first - (RECENT_DAYS if days_back is None else days_back) * DAY, last + 2 * DAY))
    if days_back is None:
        dates.update(_days_with_history(connection, clock, first, settings.forecast.history_days))
    calendar = Calendar(settings.network, dict(connection.execute("select date, kind from odpredict_store.calendar")))
    timeline, spans = Timeline(clock, calendar, dates), _spans(clock, dates)
    gates, cards = (
        Feed(
            timeline,
            len(network),
            settings.feeds.delay_minutes(feed),
            _records(connection, clock, feed, spans),
            _gaps(connection, clock, feed, spans),
            read_verdicts(connection, clock, feed, spans[0][0], spans[-1][1]),
            _hindsight(connection, clock, spans) if feed == "gates" else (),
        )
        for feed in FEEDS
    )
    return History(
        timeline,
        network,
        gates,
        cards,
        Cells(partial(_cells, connection, clock)),
        _weather(connection, spans),
        read_events(connection, clock, spans[0][0], spans[-1][1]),
        settings.forecast.history_days,
        Routing(
            read_timetable(connection, days(first - 2 * DAY, last + 3 * DAY)), settings.sections, settings.closures
        ),
    )


def _days_with_history(connection: Connection, clock: Clock, first: date, history_days: int) -> Iterable[date]:
    """The window ends with the newest records, however old those are."""
    newest = scalar(
        connection,
        """select max((select max(interval_start) from odpredict_store.station_counts
                       where feed = f and interval_start < %s)) from unnest(array['gates', 'cards']) f""",
        [clock.start(clock.whole_day(first - 2 * DAY).start)],
    )
    last = clock.day(clock.interval(newest)) if newest else first
    return days(last - history_days * DAY, last + DAY)


def _spans(clock: Clock, dates: set[date]) -> list[Span]:
    runs = (list(run) for _, run in groupby(enumerate(sorted(dates)), lambda item: item[1] - item[0] * DAY))
    edges = ((clock.whole_day(run[0][1]).start, clock.whole_day(run[-1][1]).stop) for run in runs)
    return [(clock.start(start), clock.start(end)) for start, end in edges]


def _records(connection: Connection, clock: Clock, feed: str, spans: list[Span]) -> list[Record]:
    query = """select date_part('epoch', interval_start)::bigint, steps, parts, fractional,
                      source in ('trips', 'od'), has_od, longest_lag, date_part('epoch', changed_at)
               from odpredict_store.station_counts where feed = %s and interval_start >= %s and interval_start < %s"""
    return [
        Record(clock.containing(epoch), read_steps(steps, parts, fractional), *rest)
        for span in spans
        for epoch, steps, parts, fractional, *rest in connection.execute(query, [feed, *span], binary=True).fetchall()
    ]


def _gaps(connection: Connection, clock: Clock, feed: str, spans: list[Span]) -> list[Gap]:
    rows = connection.execute(
        """select station, lasting, starts, ends, noticed from odpredict_store.gaps
           where feed = %s and ends > %s and starts < %s""",
        [feed, spans[0][0], spans[-1][1]],
    )
    return [
        Gap(station, clock.interval(starts), clock.next_boundary(ends), clock.interval(noticed), lasting)
        for station, lasting, starts, ends, noticed in rows
    ]


def _hindsight(connection: Connection, clock: Clock, spans: list[Span]) -> list[Hindsight]:
    return [each for span in spans for each in hindsight.read(connection, Intervals(*map(clock.interval, span)))]


def _cells(connection: Connection, clock: Clock, intervals: list[Interval]) -> Mapping[Interval, np.ndarray]:
    query = """select (select string_agg(cells, '') from (
                           select cells from odpredict_store.od_cells where interval_start = start order by origin) c)
               from unnest(%s::timestamptz[]) with ordinality wanted (start, place) order by place"""
    found: dict[Interval, np.ndarray] = {}
    for offset in range(0, len(intervals), INTERVALS_A_FETCH):
        batch = intervals[offset : offset + INTERVALS_A_FETCH]
        rows = connection.execute(query, [[clock.start(interval) for interval in batch]], binary=True)
        found |= {interval: read_cells(cells or b"") for interval, (cells,) in zip(batch, rows, strict=True)}
    return found


def _weather(connection: Connection, spans: list[Span]) -> Weather:
    query = f"""select date_part('epoch', time), date_part('epoch', known_at), {", ".join(FACTORS)}
                from odpredict_store.weather_values where time > %s - interval '1 hour' and time < %s
                order by time, is_forecast desc, file_id nulls first, known_at"""
    rows = [row for span in spans for row in connection.execute(query, span, binary=True).fetchall()]
    table = np.array(rows, float).reshape(-1, 2 + len(FACTORS))
    return Weather(table[:, 0].astype(np.int64), table[:, 1], table[:, 2:])


def read_events(connection: Connection, clock: Clock, start: datetime, end: datetime) -> list[Event]:
    return _events(connection, clock, "odpredict_store.events e where ends > %s and starts < %s", [start, end])


def supposed_events(connection: Connection, clock: Clock, rows: list[dict[str, Any]]) -> list[Event]:
    """The rows of an events file as they would be read if they were loaded, and known already."""
    source = "jsonb_populate_recordset(null::odpredict_store.events, %s) e"
    return [event._replace(known_from=None) for event in _events(connection, clock, source, [Jsonb(rows)])]


def _events(connection: Connection, clock: Clock, source: str, given: list[Any]) -> list[Event]:
    rows = connection.execute(
        f"""select starts, ends, known_at, station, kind, to_station, name, category, attendance, factor, line
            from {source} order by e""",
        given,
    )
    return [
        Event(
            clock.interval(starts),
            clock.next_boundary(ends),
            station,
            EventKind(kind),
            to_station,
            Intervals(clock.next_boundary(starts), clock.interval(ends)),
            (starts.timestamp(), ends.timestamp()),
            known_at and clock.next_boundary(known_at),
            *details,
        )
        for starts, ends, known_at, station, kind, to_station, *details in rows
    ]
