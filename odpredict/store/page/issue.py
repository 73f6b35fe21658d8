"""One issue: its run, loads, buses and alerts, and the runs before it."""

from datetime import date, datetime
from typing import Any, NamedTuple

from odpredict.store.database import Connection, dict_rows, scalar
from odpredict.store.forecasts import Slice

Row = dict[str, Any]


class Changes(NamedTuple):
    """Each differs once what it stands for has changed."""

    issue: str
    week: str


def read_changes(connection: Connection) -> Changes:
    query = """select concat((select (issued_at, started_at, finished_at, status)::text from odpredict.forecast_runs
                              order by issued_at desc limit 1),
                             (select sum(hashtext(e::text)) from odpredict_store.events e)),
                      concat((select max(finished_at) from odpredict.outlook_runs),
                             (select (count(*), max(created_at))::text from odpredict.scenarios))"""
    return Changes(*connection.execute(query).fetchall()[0])


def newest_issue(connection: Connection, until: datetime) -> datetime | None:
    """The newest whose forecast is still kept."""
    query = "select max(issued_at) from odpredict_store.slices where issued_at <= %s and published and not outlook"
    return scalar(connection, query, [until])


def first_run(connection: Connection) -> datetime:
    return scalar(connection, "select min(issued_at) from odpredict.forecast_runs")


def runs(connection: Connection, start: datetime, until: datetime) -> list[Row]:
    query = """select issued_at, mode, status, reason, feeds from odpredict_store.runs
               where task = 'next' and issued_at between %s and %s order by 1"""
    return dict_rows(connection, query, [start, until])


def published_slices(connection: Connection, issued_at: datetime) -> list[Slice]:
    rows = connection.execute(
        """select id, shelf, target, interval_start, mode, model, horizon, published
           from odpredict_store.slices join odpredict.forecast_runs using (issued_at)
           where issued_at = %s and published and not outlook order by interval_start""",
        [issued_at],
    )
    return [Slice(*row) for row in rows]


def sections(connection: Connection, slice_: Slice) -> Row:
    """A list for each column, as `lines` gives too."""
    query = """select from_keys as "from", to_keys as "to", passengers, load_factors
               from odpredict_store.section_rows where slice = %s"""
    return _columns(connection, query, slice_)


def lines(connection: Connection, slice_: Slice) -> Row:
    """Empty for an issue of release 0.1.0."""
    query = """select from_keys as "from", to_keys as "to", lines as line, passengers, load_factors, trains
               from odpredict_store.line_rows join odpredict_store.line_layouts on id = layout where slice = %s"""
    return _columns(connection, query, slice_)


def _columns(connection: Connection, query: str, slice_: Slice) -> Row:
    cursor = connection.execute(query, [slice_.id], binary=True)  # as text, a real would be rounded
    return dict(zip((column.name for column in cursor.description or ()), cursor.fetchone() or (), strict=False))


def bus_routes(connection: Connection, slice_: Slice) -> list[Row]:
    query = """select from_key as "from", to_key as "to", passengers::float8, buses
               from odpredict_store.bus_rows where slice = %s and is_route order by passengers desc"""
    return dict_rows(connection, query, [slice_.id])


def alerts(connection: Connection, issued_at: datetime) -> list[Row]:
    """The gravest first."""
    query = """select interval_start as start, kind, measure, station, to_station as "to", value::float8, usual::float8
               from odpredict_store.alerts a join odpredict_store.slices s on s.id = a.slice where a.issued_at = %s
               order by kind <> 'network', abs(ln((value + 0.1) / (usual + 0.1))) desc,
                        interval_start, station, to_station"""
    return dict_rows(connection, query, [issued_at])


def newest_weather(connection: Connection, known_at: datetime) -> datetime | None:
    query = "select max(time) from odpredict_store.weather_values where not is_forecast and known_at <= %s"
    return scalar(connection, query, [known_at])


def special_days(connection: Connection, first: date, end: date) -> list[Row]:
    query = "select date, kind, name from odpredict.calendar where date >= %s and date < %s and kind <> 'exclude'"
    return dict_rows(connection, query, [first, end])
