"""Shelves: a week's worth of written forecasts, which expire together."""

from typing import NamedTuple

import psycopg
from psycopg import sql

from odpredict.store.database import Connection, lock, scalar


class Shelves(NamedTuple):
    main: int
    extra: int


def current_shelves(connection: Connection) -> Shelves:
    """This week's, made if need be. Call it outside a transaction, so that its locks are brief."""
    return Shelves(_shelf(connection, "main"), _shelf(connection, "extra"))


def partition(shelf: int) -> str:
    return f"od_rows_{shelf}"


def drop_shelf(connection: Connection, shelf: int) -> bool:
    """False if a reader is in the way: to wait for it would hold up the next forecast."""
    try:
        with connection.transaction():
            connection.execute("delete from odpredict_store.shelves where id = %s", [shelf])
            connection.execute("set local lock_timeout = '2s'")
            connection.execute(sql.SQL("drop table if exists {}").format(_table(shelf)))
    except psycopg.errors.LockNotAvailable:
        return False
    return True


def _shelf(connection: Connection, kind: str) -> int:
    find = "select id from odpredict_store.shelves where kind = %s and week = date_trunc('week', now())::date"
    if shelf := scalar(connection, find, [kind]):
        return shelf
    with connection.transaction():
        lock(connection, "shelves")
        if shelf := scalar(connection, find, [kind]):
            return shelf
        add = "insert into odpredict_store.shelves (kind, week) values (%s, date_trunc('week', now())) returning id"
        shelf = scalar(connection, add, [kind])
        # Unlike "create table ... partition of", attaching does not wait for readers.
        statements = """create table {table} (like odpredict_store.od_rows including all);
                        alter table odpredict_store.od_rows attach partition {table} for values in ({shelf})"""
        connection.execute(sql.SQL(statements).format(table=_table(shelf), shelf=shelf))
    return shelf


def _table(shelf: int) -> sql.Identifier:
    return sql.Identifier("odpredict_store", partition(shelf))
