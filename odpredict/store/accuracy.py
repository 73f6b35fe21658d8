"""Daily scores, and what they were computed from."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime

from odpredict.store.database import Connection, scalar

COLUMNS = ("mode", "target", "model", "horizon", "published", "cells", "rmse", "mae", "wmape", "bias", "coverage")


def newest_slice_by_interval(connection: Connection) -> list[tuple[datetime, int]]:
    query = "select interval_start, max(id) from odpredict_store.slices where interval_start < now() group by 1"
    return connection.execute(query).fetchall()


def scored_days(connection: Connection) -> dict[date, tuple[str, int]]:
    rows = connection.execute("select service_date, actuals, newest_slice from odpredict_store.scored_days")
    return {day: (actuals, newest_slice) for day, actuals, newest_slice in rows}


def state_of_actuals(connection: Connection, start: datetime, end: datetime) -> str:
    """A digest that changes whenever the actuals in a range do."""
    return scalar(
        connection,
        """select md5(concat_ws('|',
               (select (count(*), max(changed_at))::text from odpredict_store.station_counts
                where feed in ('gates', 'cards') and interval_start >= %(start)s and interval_start < %(end)s),
               (select string_agg(g::text, '' order by g) from odpredict_store.gaps g
                where lasting and ends > %(start)s and starts < %(end)s),
               (select string_agg(e::text, '' order by e) from odpredict_store.events e
                where ends > %(start)s and starts < %(end)s)))""",
        {"start": start, "end": end},
    )


def replace_scores(
    connection: Connection, day: date, rows: Iterable[Sequence[object]], actuals: str, newest_slice: int
) -> None:
    connection.execute("delete from odpredict_store.accuracy where service_date = %s", [day])
    with connection.cursor().copy(
        f"copy odpredict_store.accuracy (service_date, {', '.join(COLUMNS)}) from stdin"
    ) as copy:
        for row in rows:
            copy.write_row([day, *row])
    connection.execute(
        """insert into odpredict_store.scored_days values (%s, %s, %s) on conflict (service_date)
           do update set actuals = excluded.actuals, newest_slice = excluded.newest_slice""",
        [day, actuals, newest_slice],
    )
