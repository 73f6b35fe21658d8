"""The ledger of unfinished backfills."""

from datetime import datetime

from odpredict.store.database import Connection, scalar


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
