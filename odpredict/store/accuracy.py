"""Daily scores, and what they were computed from."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from odpredict.store.database import Connection, scalar

MEASURES = ("rmse", "mae", "wmape", "bias", "coverage", "pinball")


class Score(NamedTuple):
    mode: str
    target: str
    model: str
    horizon: int
    published: bool
    cells: int
    partition: int  # the oldest that its forecasts are in
    measures: Mapping[str, float | None]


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
               (select string_agg(s::text, '' order by s) from odpredict_store.suspect_counts s
                where starts >= %(start)s::timestamptz - interval '12 hours' and starts < %(end)s),
               (select string_agg(e::text, '' order by e) from odpredict_store.events e
                where ends > %(start)s and starts < %(end)s)))""",
        {"start": start, "end": end},
    )


def any_adjusted(connection: Connection, start: datetime, end: datetime) -> bool:
    query = """select exists (select from odpredict_store.slices s join odpredict_store.station_rows r on r.slice = s.id
               where target = 'stations' and outlook in (false, true) and interval_start >= %s and interval_start < %s
                 and adjustment is not null)"""
    return scalar(connection, query, [start, end])


def replace_scores(connection: Connection, day: date, scores: Sequence[Score], actuals: str, newest_slice: int) -> None:
    """A score whose forecasts have expired, in whole or in part, cannot be made again. It stays."""
    connection.execute(
        """delete from odpredict_store.accuracy
           where service_date = %s and shelf in (select id from odpredict_store.shelves)""",
        [day],
    )
    connection.cursor().executemany(
        f"""insert into odpredict_store.accuracy as kept
                (service_date, mode, target, model, horizon, published, cells, shelf, {", ".join(MEASURES)})
            values ({", ".join(["%s"] * (8 + len(MEASURES)))})
            on conflict (service_date, mode, target, model, horizon) do update
                set (published, cells, shelf, {", ".join(MEASURES)})
                  = (excluded.published, excluded.cells, excluded.shelf, excluded.{", excluded.".join(MEASURES)})
                where kept.shelf is null or excluded.cells >= kept.cells""",
        [[day, *score[:-1], *map(score.measures.get, MEASURES)] for score in scores],
    )
    connection.execute(
        """insert into odpredict_store.scored_days values (%s, %s, %s) on conflict (service_date)
           do update set actuals = excluded.actuals, newest_slice = excluded.newest_slice""",
        [day, actuals, newest_slice],
    )
