"""Reading the stations and links."""

from psycopg.rows import args_row

from odpredict.domain.network import Link, Network, Station
from odpredict.store.database import Connection

# In the order of a `Station`'s fields.
STATION_COLUMNS = "station_id", "name", "lat", "lon", "aliases", "opened_on", "closed_on", "like_station", "listed"


def read_network(connection: Connection) -> Network:
    rows = connection.execute(f"select {', '.join(STATION_COLUMNS)} from odpredict_store.stations order by key")
    stations = tuple(Station(*row[:4], tuple(row[4]), *row[5:]) for row in rows)  # type: ignore[call-arg]
    links = connection.cursor(row_factory=args_row(Link)).execute(
        "select from_key, to_key, line, minutes, capacity from odpredict_store.links order by 1, 2, 3"
    )
    return Network(stations, tuple(links))
