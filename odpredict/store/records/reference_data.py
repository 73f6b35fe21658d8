"""Reference data: each file's accepted rows, and the tables of stations, links, calendar, events and weather."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from odpredict.domain.axes import Interval
from odpredict.domain.calendar import DayKind
from odpredict.domain.closures import closed_periods
from odpredict.domain.events import Event, EventKind
from odpredict.domain.network import Network, Station
from odpredict.settings.files import MEASURES
from odpredict.store.database import Connection
from odpredict.store.network import STATION_COLUMNS, read_network

Row = dict[str, Any]
CREATED = "created stations"  # the kind of the rows that --create-stations makes


class Disturbance(NamedTuple):
    """A time in which a station is closed or has no trains, or its counts are known to be unreliable."""

    starts: datetime
    ends: datetime
    station: int


def add_rows(connection: Connection, file_id: int, kind: str, rows: list[Row]) -> None:
    connection.execute(
        """insert into odpredict_store.reference_rows values (%s, %s, %s)
           on conflict (kind, file_id) do update set rows = reference_rows.rows || excluded.rows""",
        [file_id, kind, Jsonb(rows)],
    )


def rewrite_rows(connection: Connection, change: Callable[[list[Row]], list[Row]]) -> set[str]:
    """Those of every file and kind. Returns the kinds that changed."""
    stored, kinds = connection.execute("select file_id, kind, rows from odpredict_store.reference_rows"), set()
    for file_id, kind, rows in stored:
        if (changed := change(rows)) != rows:
            query = "update odpredict_store.reference_rows set rows = %s where (file_id, kind) = (%s, %s)"
            connection.execute(query, [Jsonb(changed), file_id, kind])
            kinds.add(kind)
    return kinds


def kinds_of(connection: Connection, file_id: int) -> set[str]:
    query = "select kind from odpredict_store.reference_rows where file_id = %s"
    return {kind for (kind,) in connection.execute(query, [file_id])}


def remove_rows(connection: Connection, file_id: int) -> set[str]:
    """Returns the kinds that it had."""
    query = "delete from odpredict_store.reference_rows where file_id = %s and kind <> %s returning kind"
    return {kind for (kind,) in connection.execute(query, [file_id, CREATED])}


def remove_unused_stations(connection: Connection) -> set[str]:
    """Stations that were made from a file's names stay for as long as it, or any ridership after it, is loaded."""
    rows = connection.execute(
        """delete from odpredict_store.reference_rows where kind = %s and not exists (
               select from odpredict_store.files
               where id >= file_id and status = 'loaded' and kind in ('taps', 'trips', 'od', 'counts'))
           returning kind""",
        [CREATED],
    )
    return {kind for (kind,) in rows}


def read_rows(connection: Connection, kind: str) -> list[Row]:
    """In the order of loading."""
    query = """select rows from odpredict_store.reference_rows own join odpredict_store.files on id = file_id
               where own.kind = %s order by turn"""
    return [row for (rows,) in connection.execute(query, [kind]) for row in rows]


def write_stations(connection: Connection, stations: Sequence[Station]) -> None:
    """A station's key is its place in `stations`."""
    rows = [asdict(station) | {"key": key, "station_id": station.id} for key, station in enumerate(stations)]
    connection.execute(
        f"""insert into odpredict_store.stations
            select * from jsonb_populate_recordset(null::odpredict_store.stations, %s)
            on conflict (key) do update set {", ".join(f"{name} = excluded.{name}" for name in STATION_COLUMNS)}""",
        [Jsonb(rows, partial(json.dumps, default=str))],
    )


def replace_table(connection: Connection, table: str, rows: Iterable[Row]) -> None:
    """Each column takes the rows' values of its name."""
    connection.execute(f"delete from odpredict_store.{table}")
    values = f"jsonb_populate_recordset(null::odpredict_store.{table}, %s)"
    connection.execute(f"insert into odpredict_store.{table} select * from {values}", [Jsonb(list(rows))])


def read_overrides(connection: Connection) -> dict[date, DayKind]:
    rows = connection.execute("select date, kind from odpredict_store.calendar where kind is not null")
    return {day: DayKind(kind) for day, kind in rows}


def read_disturbances(connection: Connection) -> list[Disturbance]:
    query = """select starts, ends, station from odpredict_store.events
               where kind in ('closed', 'unreliable') and station is not null and to_station is null
                 and (line is null or kind = 'unreliable')"""
    found = [Disturbance(*row) for row in connection.execute(query)]
    query = """select date_part('epoch', starts), date_part('epoch', ends), station, to_station, line
               from odpredict_store.events where kind = 'closed' and coalesce(to_station::text, line) is not null"""
    of_tracks = [
        (start, end, Event(Interval(0), Interval(0), station, EventKind.CLOSED, to_station, line=line))
        for start, end, station, to_station, line in connection.execute(query)
    ]
    network = read_network(connection) if of_tracks else Network(())
    return found + [
        Disturbance(datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC), station)
        for start, end, closures in closed_periods(network, of_tracks)
        for station in closures.stations(network.tracks)
    ]


def add_weather(connection: Connection, turn: int, hours: Iterable[Sequence[Any]]) -> None:
    """Each hour is its start, the time from which it was known, and its measures."""
    columns = ", ".join(("file_id", "is_forecast", "time", "known_at", *MEASURES))
    with connection.cursor().copy(f"copy odpredict_store.weather_values ({columns}) from stdin") as copy:
        for hour in hours:
            copy.write_row((turn, False, *hour))


def remove_weather(connection: Connection, turn: int) -> None:
    connection.execute("delete from odpredict_store.weather_values where file_id = %s", [turn])
