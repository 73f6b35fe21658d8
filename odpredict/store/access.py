"""The analysts' role, which sees the views and nothing else."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from odpredict.errors import DatabaseUnreachable
from odpredict.store.database import Connection, Database
from odpredict.store.private_reads import refuse_private_reads


class Analyst(NamedTuple):
    role: str
    password: str


def read_analyst(connection: Connection) -> Analyst | None:
    row = connection.execute("select role, password from odpredict_store.analyst where to_regrole(role) is not null")
    return next((Analyst(*found) for found in row), None)


@contextmanager
def as_analyst(database: Database, query: str | None = None) -> Iterator[Connection]:
    """A read-only transaction for a user's query, which is always rolled back. Send it one statement.

    It logs in as the analyst, since a query can undo a mere change of role. Where the server has no such role, or
    does not let it in, the owner's own login is all that there is. So pass any `query` that a user wrote, to have it
    checked for what an analyst could not read.
    """
    with database.connection() as owner, ExitStack() as stack:
        connection, analyst = owner, read_analyst(owner)
        if analyst:
            login = make_conninfo(database.url, user=analyst.role, password=analyst.password)
            with suppress(DatabaseUnreachable):
                connection = stack.enter_context(_pool(login, database.timezone).connection())
        if query and connection is owner:
            refuse_private_reads(owner, query)
        connection.execute("set default_transaction_read_only = on")
        with connection.transaction(force_rollback=True):
            connection.execute("select")  # after its first query, a transaction cannot be made writable
            if analyst and connection is owner:
                with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
                    connection.execute("select set_config('role', %s, true)", [analyst.role])
            yield connection


@lru_cache(maxsize=1)
def _pool(login: str, timezone: str) -> Database:
    return Database(login, timezone)


def read_views(database: Database, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and the rows."""
    with as_analyst(database) as connection:
        cursor = connection.execute(query)
        return [column.name for column in cursor.description or ()], cursor.fetchall()


def analyst_url(database: Database, *, renew: bool = False) -> str | None:
    with database.transaction() as connection:
        if (analyst := read_analyst(connection)) is None:
            return None
        role, server = sql.Identifier(analyst.role), connection.info
        # So that psql and BI tools show the site's local time.
        connection.execute(sql.SQL("alter role {} set timezone = {}").format(role, database.timezone))
        if renew:
            analyst = analyst._replace(password=secrets.token_hex(32))
            verifier = connection.pgconn.encrypt_password(analyst.password.encode(), analyst.role.encode()).decode()
            connection.execute(sql.SQL("alter role {} password {}").format(role, verifier))
            connection.execute("update odpredict_store.analyst set password = %s", [analyst.password])
        host = f"[{server.host}]" if ":" in server.host else quote(server.host, safe="")
        return f"postgresql://{analyst.role}:{analyst.password}@{host}:{server.port}/{quote(server.dbname, safe='')}"
