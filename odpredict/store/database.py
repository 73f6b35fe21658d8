"""Connections and locks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.pool import NullPool

from odpredict.errors import DatabaseUnreachable, SettingsError, first_line

Connection = psycopg.Connection[Any]


class Database:
    """Every use opens a connection of its own, so a restart of the server or a killed process leaves nothing stale."""

    def __init__(self, url: str, timezone: str = "UTC") -> None:
        self.url = url.replace("postgresql+psycopg://", "postgresql://", 1)
        self.timezone = timezone
        try:
            self._parameters: dict[str, Any] = {"connect_timeout": 10, **conninfo_to_dict(self.url)}
        except psycopg.ProgrammingError:  # its text would quote the password
            raise SettingsError(
                "ODPREDICT_DATABASE_URL is not a PostgreSQL URL. Write it like postgresql://user:password@host/name."
            ) from None
        self._pool = NullPool(self._connect, reset_on_return=None)

    @contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[Connection]:
        """Commits on success. A read-only one sees a single state of the database throughout."""
        with self.connection() as connection:
            if read_only:
                connection.read_only = True
                connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            with connection.transaction():
                yield connection

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """In autocommit mode, with the views on its search path and times in the site's zone."""
        with closing(self._pool.connect()) as pooled:
            connection = cast(Connection, pooled.driver_connection)
            try:
                yield connection
            except psycopg.OperationalError as error:
                if not connection.broken:
                    raise
                pooled.invalidate()
                raise DatabaseUnreachable(f"The database went away: {first_line(error)}. Try again.") from None

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        """Wait for a lock and hold it across transactions. It is freed even if this process is killed."""
        with self.connection() as connection, holding(connection, name):
            yield

    def _connect(self) -> Any:
        try:
            connection = psycopg.connect(autocommit=True, **{**self._parameters, "client_encoding": "UTF8"})
            connection.execute(
                "select set_config('TimeZone', %s, false), set_config('search_path', 'odpredict, public', false),"
                " set_config('jit', 'off', false), set_config('DateStyle', 'ISO', false)",
                [self.timezone],
            )
        except psycopg.OperationalError as error:
            raise DatabaseUnreachable(
                f"Cannot reach the database: {first_line(error)}. Check that it runs, and ODPREDICT_DATABASE_URL."
            ) from None
        return connection


@contextmanager
def holding(connection: Connection, name: str) -> Iterator[None]:
    """Wait for a lock and hold it on this connection, across its transactions."""
    connection.execute("select pg_advisory_lock(hashtextextended(%s, 0))", [name])
    try:
        yield
    finally:
        with suppress(psycopg.Error):  # a lost connection has freed it already
            connection.execute("select pg_advisory_unlock(hashtextextended(%s, 0))", [name])


def lock(connection: Connection, name: str) -> None:
    """Wait for a lock and hold it until the transaction ends."""
    connection.execute("select pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def scalar(connection: Connection, query: Any, parameters: Any = None) -> Any:
    """The first value of the first row, or None if there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def server_time(connection: Connection) -> datetime:
    return scalar(connection, "select clock_timestamp()")
