"""Reading the stations and links."""

from dataclasses import fields

from psycopg.rows import args_row

from odpredict.domain.network import Link, Network, Station
from odpredict.store.database import Connection

STATION_COLUMNS = ("station_id", *(field.name for field in fields(Station)[1:]))


def read_network(connection: Connection) -> Network:
    rows = connection.execute(f"select {', '.join(STATION_COLUMNS)} from odpredict_store.stations order by key")
    stations = tuple(Station(*row[:4], tuple(row[4]), *row[5:]) for row in rows)  # type: ignore[call-arg]
    links = connection.cursor(row_factory=args_row(Link)).execute(
        "select from_key, to_key, line, minutes, capacity, walk is true from odpredict_store.links order by 1, 2, 3"
    )
    return Network(stations, tuple(links))
