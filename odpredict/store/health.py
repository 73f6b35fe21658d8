"""The facts behind `status`."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from psycopg.rows import dict_row

from odpredict.domain.clock import Clock
from odpredict.store.database import Connection, scalar
from odpredict.store.versions import ids_in_use


def covers_day(connection: Connection, clock: Clock, day: date) -> bool:
    """Whether most of a day's card records are in or, at a site that has none, its gate counts."""
    service = clock.service(day)
    query = """select count(*) from odpredict_store.station_counts where interval_start >= %s and interval_start < %s
               and feed = coalesce(
                   (select feed from odpredict_store.station_counts where feed = 'cards' limit 1), 'gates')"""
    return 2 * scalar(connection, query, [clock.start(service.start), clock.start(service.stop)]) > len(service)


def newest_interval(connection: Connection, feed: str) -> datetime | None:
    """The newest that has begun and that is not in a silence of the whole network."""
    return scalar(
        connection,
        """select interval_start from odpredict_store.station_counts c
           where feed = %s and interval_start < now() and not exists (
               select from odpredict_store.gaps g
               where g.feed = c.feed and station is null and starts <= interval_start and interval_start < ends)
           order by interval_start desc limit 1""",
        [feed],
    )


def newest_weather(connection: Connection) -> datetime | None:
    return scalar(connection, "select max(time) from odpredict_store.weather_values where not is_forecast")


def station_count(connection: Connection) -> int:
    return scalar(connection, "select count(*) from odpredict_store.stations where listed")


def last_run(connection: Connection) -> dict[str, Any] | None:
    query = "select issued_at, mode, status, reason, finished_at from odpredict.forecast_runs order by 1 desc limit 1"
    return connection.cursor(row_factory=dict_row).execute(query).fetchone()


def model_versions(
    connection: Connection, listed: Sequence[str] | None, *, published_only: bool = False
) -> list[dict[str, Any]]:
    """`listed` are the models that the settings allow."""
    query = """select id, model, task, trained_until, device, validation_rmse, id = any (%(ids)s) as published, note
               from odpredict_store.versions where id = any (%(ids)s) or not %(only)s order by id"""
    given = {"ids": list(ids_in_use(connection, None, listed)), "only": published_only}
    return connection.cursor(row_factory=dict_row).execute(query, given).fetchall()


def training_faults(connection: Connection, listed: Sequence[str] | None) -> list[dict[str, Any]]:
    """The `model`, `task`, `failure` and `shortfall` of each model whose last training had either."""
    query = """select * from (
                   select distinct on (model, task) model, task,
                          config ->> 'failure' as failure, config ->> 'shortfall' as shortfall
                   from odpredict_store.versions where coalesce(model = any (%s), true)
                   order by model, task, id desc) newest
               where coalesce(failure, shortfall) is not null"""
    return connection.cursor(row_factory=dict_row).execute(query, [listed and list(listed)]).fetchall()


def last_training(connection: Connection) -> datetime | None:
    return scalar(connection, "select max(trained_until) from odpredict_store.versions")


def targets_worse_than_profile(connection: Connection, days: int) -> list[str]:
    """Those whose published horizon 1 lost to the profile on each of the last `days` scored days."""
    rows = connection.execute(
        """select target from (
               select target, bool_or(ours.rmse > profile.rmse) as lost,
                      row_number() over (partition by target order by service_date desc) as age
               from odpredict_store.accuracy ours
               join odpredict_store.accuracy profile using (service_date, mode, target, horizon)
               where ours.published and profile.model = 'profile' and horizon = 1 and mode <> 'outlook'
               group by target, service_date) days
           where age <= %(days)s and lost group by target having count(*) = %(days)s order by 1""",
        {"days": days},
    )
    return [target for (target,) in rows]


def database_facts(connection: Connection) -> dict[str, Any]:
    query = """select split_part(current_setting('server_version'), ' ', 1) as version,
                      pg_database_size(current_database()) as bytes,
                      (select max(number) from odpredict_store.migrations) as schema"""
    return connection.cursor(row_factory=dict_row).execute(query).fetchall()[0]
