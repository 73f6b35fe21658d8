"""A place for Prefect's own tables on the site's server."""

import psycopg
from psycopg import sql

from odpredict.store.database import Database, scalar

PREFECT_SCHEMA = "odpredict_prefect"


def make_room_for_prefect(database: Database) -> tuple[str, bool]:
    """A database of its own or, where we may not create one, a schema. Returns the name, and whether it is ours."""
    with database.connection() as connection:
        ours = connection.info.dbname
        name = f"{ours[:50]}_prefect"
        if scalar(connection, "select exists (select from pg_database where datname = %s)", [name]):
            return name, False
        try:
            connection.execute(sql.SQL("create database {}").format(sql.Identifier(name)))
        except psycopg.errors.InsufficientPrivilege:
            connection.execute(f"create schema if not exists {PREFECT_SCHEMA}")
            return ours, True
        connection.execute(sql.SQL("revoke all on database {} from public").format(sql.Identifier(name)))
    return name, False
