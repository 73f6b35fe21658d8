"""Weekly partitions of the written forecasts. Each expires as a whole. The tables call a partition a shelf."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import psycopg

from odpredict.store.database import Connection, lock, scalar


class PartitionKind(StrEnum):
    MAIN = "main"  # the published horizon 1
    DETAIL = "extra"  # everything else, which expires sooner


class Partitions(NamedTuple):
    main: int
    detail: int


def current_partitions(connection: Connection) -> Partitions:
    """This week's, made if need be. Call it outside a transaction, so that its locks are brief."""
    return Partitions(*(_current_partition(connection, kind) for kind in PartitionKind))


def partition_table(partition: int) -> str:
    return f"od_rows_{partition}"


def drop_expired_partitions(connection: Connection, kind: PartitionKind, written_before: datetime) -> int:
    """Those whose whole week lies before the time. Returns how many were dropped."""
    query = "select id from odpredict_store.shelves where kind = %s and week + 7 <= %s order by week"
    return sum(_drop(connection, partition) for (partition,) in connection.execute(query, [kind, written_before]))


def _drop(connection: Connection, partition: int) -> bool:
    """False if a reader is in the way: to wait for it would hold up the next forecast."""
    try:
        with connection.transaction():
            connection.execute("delete from odpredict_store.shelves where id = %s", [partition])
            connection.execute("set local lock_timeout = '2s'")
            connection.execute(f"drop table if exists odpredict_store.{partition_table(partition)}")
    except psycopg.errors.LockNotAvailable:
        return False
    return True


def _current_partition(connection: Connection, kind: PartitionKind) -> int:
    find = "select id from odpredict_store.shelves where kind = %s and week = date_trunc('week', now())::date"
    if partition := scalar(connection, find, [kind]):
        return partition
    with connection.transaction():
        lock(connection, "partitions")
        if partition := scalar(connection, find, [kind]):
            return partition
        add = "insert into odpredict_store.shelves (kind, week) values (%s, date_trunc('week', now())) returning id"
        partition = scalar(connection, add, [kind])
        table = f"odpredict_store.{partition_table(partition)}"
        # Unlike "create table ... partition of", attaching does not wait for readers.
        connection.execute(f"create table {table} (like odpredict_store.od_rows including all)")
        connection.execute(f"alter table odpredict_store.od_rows attach partition {table} for values in ({partition})")
    return partition
