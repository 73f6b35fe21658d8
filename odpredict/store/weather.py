"""Weather that was fetched, and the days that need no more fetching."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import NamedTuple

from odpredict.snapshot.weather import FACTORS
from odpredict.store.database import Connection, scalar

COLUMNS = ", ".join(("time", "known_at", "is_forecast", *FACTORS))


class Source(StrEnum):
    WEATHER = "weather"
    AIR = "air"


class WeatherRow(NamedTuple):
    time: datetime
    known_at: datetime
    is_forecast: bool
    values: dict[str, float]


def first_ridership(connection: Connection) -> datetime | None:
    return scalar(
        connection,
        """select min((select min(interval_start) from odpredict_store.station_counts where feed = f))
           from unnest(array['gates', 'cards']) f""",
    )


def fetched_rows(connection: Connection, hours: list[datetime]) -> dict[datetime, list[WeatherRow]]:
    """By hour in UTC, the oldest first."""
    found = defaultdict(list)
    for time, known_at, is_forecast, *values in connection.execute(
        f"select {COLUMNS} from odpredict_store.weather_values where time = any (%s) and file_id is null order by 2",
        [hours],
    ):
        known = {measure: value for measure, value in zip(FACTORS, values, strict=True) if value is not None}
        found[time.astimezone(UTC)].append(WeatherRow(time, known_at, is_forecast, known))
    return found


def add_rows(connection: Connection, rows: Iterable[WeatherRow]) -> None:
    with connection.cursor().copy(f"copy odpredict_store.weather_values ({COLUMNS}) from stdin") as copy:
        for row in rows:
            copy.write_row((row.time, row.known_at, row.is_forecast, *map(row.values.get, FACTORS)))


def settled_days(connection: Connection, source: Source) -> set[date]:
    rows = connection.execute("select day from odpredict_store.weather_days where source = %s", [source])
    return {day for (day,) in rows}


def settle_days(connection: Connection, source: Source, days: list[date]) -> None:
    connection.execute("insert into odpredict_store.weather_days select %s, unnest(%s::date[])", [source, days])
