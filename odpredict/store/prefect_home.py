"""A place for Prefect's own tables on the site's server."""

from typing import NamedTuple

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from odpredict.errors import SettingsError, first_line
from odpredict.store.database import Database, scalar

PREFECT_SCHEMA = "odpredict_prefect"


class PrefectHome(NamedTuple):
    database: str
    search_path: str = '"$user",public'


def make_room_for_prefect(database: Database) -> PrefectHome:
    """With the extension that Prefect's migrations need. Left to them, a refusal would be lost in a traceback."""
    home = _make_home(database)
    with Database(make_conninfo(database.url, dbname=home.database)).transaction() as connection:
        connection.execute("select set_config('search_path', %s, true)", [home.search_path])
        if not scalar(connection, "select exists (select from pg_extension where extname = 'pg_trgm')"):
            try:
                connection.execute("create extension pg_trgm")
            except psycopg.DatabaseError as error:
                raise SettingsError(
                    f'Prefect needs the extension pg_trgm in the database "{home.database}": {first_line(error)}. '
                    "Have it installed or allowed. On Azure, add it to the server parameter azure.extensions."
                ) from None
    return home


def _make_home(database: Database) -> PrefectHome:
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
