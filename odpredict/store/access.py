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
from odpredict.store.prefect_home import PREFECT_SCHEMA

PRIVATE_SCHEMAS = ["odpredict_store", PREFECT_SCHEMA]


class Analyst(NamedTuple):
    role: str
    password: str


def read_analyst(connection: Connection) -> Analyst | None:
    row = connection.execute("select role, password from odpredict_store.analyst where to_regrole(role) is not null")
    return next((Analyst(*found) for found in row), None)


@contextmanager
def as_analyst(database: Database, *, users_text: bool = False) -> Iterator[Connection]:
    """A read-only transaction for a user's query, which is always rolled back. Send it one statement.

    It logs in as the analyst, since a query can undo a mere change of role. Where the server has no such role, or
    does not let it in, the owner's own login is all that there is. It then gives up the private schemas for a
    query that is `users_text`.
    """
    with database.connection() as owner, ExitStack() as stack:
        connection, analyst = owner, read_analyst(owner)
        if analyst:
            login = make_conninfo(database.url, user=analyst.role, password=analyst.password)
            with suppress(DatabaseUnreachable):
                connection = stack.enter_context(_pool(login, database.timezone).connection())
        with connection.transaction(force_rollback=True):
            if users_text and connection is owner:
                _give_up_private_schemas(owner)
            # After its first query, a transaction cannot be made writable again.
            connection.execute("set transaction read only; select")
            if analyst and connection is owner:
                with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
                    connection.execute("select set_config('role', %s, true)", [analyst.role])
            yield connection


def _give_up_private_schemas(owner: Connection) -> None:
    """Until the rollback, and unseen by other sessions. Views still work, as they hold their tables by number."""
    query = "select nspname, pg_get_userbyid(nspowner) from pg_namespace where nspname = any (%s) order by 1"
    for names in owner.execute(query, [PRIVATE_SCHEMAS]).fetchall():
        owner.execute(sql.SQL("revoke usage on schema {} from {}").format(*map(sql.Identifier, names)))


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
