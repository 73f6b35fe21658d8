"""The facts behind /metrics."""

from datetime import datetime
from typing import NamedTuple

from odpredict.store.database import Connection, scalar


class LastRun(NamedTuple):
    task: str
    issued_at: datetime
    seconds: float | None
    is_degraded: bool


def last_runs(connection: Connection) -> list[LastRun]:
    """Of each task, the newest that did not fail."""
    rows = connection.execute(
        """select last.* from unnest(array['next', 'outlook']) wanted, lateral (
               select task, issued_at, extract(epoch from finished_at - started_at)::float8, status = 'degraded'
               from odpredict_store.runs where task = wanted and status <> 'failed'
               order by issued_at desc limit 1) last"""
    )
    return [LastRun(*row) for row in rows]


def recent_runs(connection: Connection) -> dict[str, int]:
    """The last day's issues, by status."""
    query = "select status, count(*) from odpredict.forecast_runs where issued_at > now() - interval '1 day' group by 1"
    return dict(connection.execute(query).fetchall())


def current_alerts(connection: Connection) -> dict[str, int]:
    query = """select kind, count(*) from odpredict.alerts
               where issued_at = (select max(issued_at) from odpredict.forecast_runs where status <> 'failed')
               group by 1"""
    return dict(connection.execute(query).fetchall())


def refused_files(connection: Connection) -> int:
    query = """select count(*) from odpredict.ingested_files
               where status = 'refused' and loaded_at > now() - interval '1 day'"""
    return scalar(connection, query)


def newest_errors(connection: Connection) -> list[tuple[str, float, float | None]]:
    """Each target's RMSE and WMAPE at horizon 1, as published on the newest scored day."""
    return connection.execute(
        """select distinct on (target) target, rmse, wmape from odpredict.forecast_accuracy
           where published and horizon = 1 and mode <> 'outlook' and rmse is not null
           order by target, service_date desc, cells desc"""
    ).fetchall()
