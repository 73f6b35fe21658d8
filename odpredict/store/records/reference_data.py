"""The rows of the small kinds of file, and the tables of stations, links, calendar, events and weather."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from datetime import date, datetime
from typing import Any

from psycopg.types.json import Jsonb

from odpredict.domain.network import Station
from odpredict.settings.files import MEASURES
from odpredict.store.database import Connection

Row = dict[str, Any]
CREATED = "created stations"  # the kind of listing that --create-stations makes
TABLE_COLUMNS = {
    "links": ("from_key", "to_key", "line", "minutes", "capacity"),
    "calendar": ("date", "kind", "name"),
    "events": ("starts", "ends", "station", "to_station", "kind", "name", "attendance"),
}


def add_listing(connection: Connection, file_id: int, kind: str, rows: list[Row]) -> None:
    connection.execute(
        """insert into odpredict_store.listings values (%s, %s, %s)
           on conflict (kind, file_id) do update set rows = listings.rows || excluded.rows""",
        [file_id, kind, Jsonb(rows)],
    )


def remove_listings(connection: Connection, file_id: int) -> set[str]:
    """Returns the kinds that it had."""
    query = "delete from odpredict_store.listings where file_id = %s and kind <> %s returning kind"
    return {kind for (kind,) in connection.execute(query, [file_id, CREATED])}


def remove_unused_stations(connection: Connection) -> set[str]:
    """Stations that were made from a file's names stay for as long as it, or any ridership after it, is loaded."""
    rows = connection.execute(
        """delete from odpredict_store.listings where kind = %s and not exists (
               select from odpredict_store.files
               where id >= file_id and status = 'loaded' and kind in ('taps', 'trips', 'od', 'counts'))
           returning kind""",
        [CREATED],
    )
    return {kind for (kind,) in rows}


def read_listings(connection: Connection, kind: str) -> list[Row]:
    """In the order of loading."""
    files = connection.execute("select rows from odpredict_store.listings where kind = %s order by file_id", [kind])
    return [row for (rows,) in files for row in rows]


def write_stations(connection: Connection, stations: Sequence[Station]) -> None:
    """A station's key is its place in `stations`."""
    columns = "station_id", "name", "lat", "lon", "aliases", "opened_on", "closed_on", "like_station", "listed"
    connection.cursor().executemany(
        f"""insert into odpredict_store.stations (key, {", ".join(columns)}) values (%s{", %s" * len(columns)})
            on conflict (key) do update set {", ".join(f"{column} = excluded.{column}" for column in columns)}""",
        [
            (key, *(list(value) if isinstance(value, tuple) else value for value in astuple(station)))
            for key, station in enumerate(stations)
        ],
    )


def replace_table(connection: Connection, table: str, rows: Iterable[Row]) -> None:
    connection.execute(f"delete from odpredict_store.{table}")
    columns = TABLE_COLUMNS[table]
    with connection.cursor().copy(f"copy odpredict_store.{table} ({', '.join(columns)}) from stdin") as copy:
        for row in rows:
            copy.write_row([row.get(column) for column in columns])


def read_overrides(connection: Connection) -> dict[date, str]:
    return dict(connection.execute("select date, kind from odpredict_store.calendar").fetchall())


def read_disturbances(connection: Connection) -> list[tuple[datetime, datetime, int]]:
    """When which station is closed, or its counts are known to be unreliable."""
    query = "select starts, ends, station from odpredict_store.events where kind <> 'crowd' and to_station is null"
    return connection.execute(query).fetchall()


def add_weather(connection: Connection, file_id: int, hours: Iterable[Sequence[Any]]) -> None:
    """Each hour is its start, the time from which it was known, and its measures."""
    columns = ", ".join(("file_id", "is_forecast", "time", "known_at", *MEASURES))
    with connection.cursor().copy(f"copy odpredict_store.weather_values ({columns}) from stdin") as copy:
        for hour in hours:
            copy.write_row((file_id, False, *hour))


def remove_weather(connection: Connection, file_id: int) -> None:
    connection.execute("delete from odpredict_store.weather_values where file_id = %s", [file_id])
