"""A place for Prefect's own tables on the site's server."""

from typing import NamedTuple

import psycopg
from psycopg import sql

from odpredict.store.database import Database, scalar

PREFECT_SCHEMA = "odpredict_prefect"


class PrefectHome(NamedTuple):
    database: str
    search_path: str = '"$user",public'


def make_room_for_prefect(database: Database) -> PrefectHome:
    """A database of its own or, where we may not create one, a schema."""
    with database.connection() as connection:
        ours = connection.info.dbname
        name = f"{ours[:50]}_prefect"
        if scalar(connection, "select exists (select from pg_database where datname = %s)", [name]):
            return PrefectHome(name)
        try:
            connection.execute(sql.SQL("create database {}").format(sql.Identifier(name)))
        except psycopg.errors.InsufficientPrivilege:
            connection.execute(f"create schema if not exists {PREFECT_SCHEMA}")
            return PrefectHome(ours, f"{PREFECT_SCHEMA},public")
        connection.execute(sql.SQL("revoke all on database {} from public").format(sql.Identifier(name)))
    return PrefectHome(name)
