"""What the report shows of an issue, as it stood then."""

from datetime import date, datetime
from typing import Any

from psycopg.rows import dict_row

from odpredict.store.database import Connection, scalar
from odpredict.store.forecasts import Slice


def newest_issue(connection: Connection, until: datetime) -> datetime | None:
    """The newest whose forecast is still kept."""
    query = "select max(issued_at) from odpredict_store.slices where issued_at <= %s and published and not outlook"
    return scalar(connection, query, [until])


def published_slices(
    connection: Connection, target: str, issued_at: datetime, start: datetime, end: datetime
) -> list[Slice]:
    """For each interval of a range, the newest published slice up to an issue."""
    rows = connection.execute(
        """select distinct on (interval_start) id, shelf, target, interval_start, mode, model, horizon, published
           from odpredict_store.slices join odpredict.forecast_runs runs using (issued_at)
           where target = %s and not outlook and interval_start >= %s and interval_start < %s
             and published and issued_at <= %s
           order by interval_start, issued_at desc""",
        [target, start, end, issued_at],
    )
    return [Slice(*row) for row in rows]


def section_rows(connection: Connection, slice_: Slice) -> list[tuple[int, int, float, float | None]]:
    query = "select from_key, to_key, passengers, load_factor from odpredict_store.section_values where id = %s"
    return connection.execute(query, [slice_.id]).fetchall()


def issue_alerts(connection: Connection, issued_at: datetime) -> list[dict[str, Any]]:
    """The gravest first."""
    query = """select interval_start, kind, measure, station, to_station, value, usual
               from odpredict_store.alerts a join odpredict_store.slices s on s.id = a.slice where a.issued_at = %s
               order by kind <> 'network', abs(ln((value + 0.1) / (usual + 0.1))) desc,
                        interval_start, station, to_station"""
    return connection.cursor(row_factory=dict_row).execute(query, [issued_at]).fetchall()


def daily_accuracy(connection: Connection, until: date, days: int) -> list[dict[str, Any]]:
    """Horizon 1 on the last scored days. A day that was issued both live and by backfill shows its larger part."""
    query = """with scores as (
                   select * from odpredict_store.accuracy
                   where horizon = 1 and mode <> 'outlook' and service_date <= %s and rmse is not null),
               shown as (
                   select distinct on (service_date) service_date, mode from scores
                   order by service_date desc, cells desc, mode desc limit %s)
               select service_date::text as day, target, model, published, cells, rmse, wmape, coverage
               from scores join shown using (service_date, mode) order by 1, 2, 3"""
    return connection.cursor(row_factory=dict_row).execute(query, [until, days]).fetchall()
