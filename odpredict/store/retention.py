"""Deleting the runs, what-ifs and model versions that have expired."""

from datetime import datetime

from odpredict.store.database import Connection, lock


def delete_empty_runs(connection: Connection, started_before: datetime) -> int:
    """Once its forecast is gone, an issue leaves the ledger too, so that a backfill can make it again."""
    return connection.execute(
        """delete from odpredict_store.runs r where started_at < %s and not exists (
               select from odpredict_store.slices s
               where (s.issued_at, s.outlook) = (r.issued_at, r.task = 'outlook'))""",
        [started_before],
    ).rowcount


def delete_scenarios(connection: Connection, created_before: datetime) -> None:
    connection.execute("delete from odpredict_store.scenarios where created_at < %s", [created_before])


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
