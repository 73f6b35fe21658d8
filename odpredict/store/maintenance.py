"""What has expired, and the ledgers of backups and unfinished backfills."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from odpredict.store.database import Connection, Database, lock, scalar


def expired_shelves(connection: Connection, kind: str, written_before: datetime) -> list[int]:
    """Those whose whole week lies before the time."""
    query = "select id from odpredict_store.shelves where kind = %s and week + 7 <= %s order by week"
    return [shelf for (shelf,) in connection.execute(query, [kind, written_before])]


def delete_empty_runs(connection: Connection, started_before: datetime) -> int:
    """Once its forecast is gone, an issue leaves the ledger too, so that a backfill can make it again."""
    return connection.execute(
        """delete from odpredict_store.runs r where started_at < %s and not exists (
               select from odpredict_store.slices s
               where (s.issued_at, s.outlook) = (r.issued_at, r.task = 'outlook'))""",
        [started_before],
    ).rowcount


def delete_unused_versions(connection: Connection, created_before: datetime) -> int:
    """All but those that a kept forecast names, the published ones, those to roll back to, and the newest training."""
    with connection.transaction():
        lock(connection, "versions")
        return connection.execute(
            """delete from odpredict_store.versions v
               where created_at < %s
                 and id not in (select distinct unnest(version_ids) from odpredict_store.runs)
                 and trained_until < (select max(trained_until) from odpredict_store.versions)
                 and not (accepted and 2 > (
                     select count(*) from odpredict_store.versions newer
                     where (newer.model, newer.task) = (v.model, v.task) and newer.accepted
                       and (newer.trained_until, newer.id) > (v.trained_until, v.id)))""",
            [created_before],
        ).rowcount


def note_backup(connection: Connection) -> None:
    connection.execute(
        """insert into odpredict_store.last_backup (made_at) values (now())
           on conflict (only_row) do update set made_at = excluded.made_at"""
    )


def without_backup_since(connection: Connection) -> datetime:
    """The time of the last backup, or else of the site's making."""
    return scalar(
        connection,
        """select coalesce((select made_at from odpredict_store.last_backup), min(applied_at))
           from odpredict_store.migrations""",
    )


def open_backfill(connection: Connection, start: datetime, end: datetime) -> datetime:
    """When this range's backfill began: now, unless one is unfinished and its inputs have not changed since."""
    return scalar(
        connection,
        """insert into odpredict_store.backfills as b (starts, ends) values (%s, %s)
           on conflict (starts, ends) do update set begun_at = case
               when exists (select from odpredict_store.versions
                            where created_at > b.begun_at and trained_until < b.ends)
                 or exists (select from odpredict_store.station_counts
                            where changed_at > b.begun_at and interval_start < b.ends)
               then now() else b.begun_at end
           returning begun_at""",
        [start, end],
    )


def backfill_begun_at(connection: Connection, start: datetime, end: datetime) -> datetime | None:
    query = "select begun_at from odpredict_store.backfills where (starts, ends) = (%s, %s)"
    return scalar(connection, query, [start, end])


def close_backfill(connection: Connection, start: datetime, end: datetime) -> None:
    connection.execute("delete from odpredict_store.backfills where (starts, ends) = (%s, %s)", [start, end])


@contextmanager
def claiming(database: Database, name: str) -> Iterator[bool]:
    """Take a lock if it is free, and say whether it was. It is freed even if this process is killed."""
    with database.connection() as connection:
        yield scalar(connection, "select pg_try_advisory_lock(hashtextextended(%s, 0))", [name])
