"""Pooled connections, and advisory locks. The server frees a lock when its holder ends, even if it is killed."""

import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row
from sqlalchemy import create_engine

from odpredict.errors import DatabaseUnreachable, SettingsError, first_line

Connection = psycopg.Connection[Any]
SESSION_SETTINGS = """select set_config('TimeZone', %s, false), set_config('search_path', 'odpredict, public', false),
                             set_config('jit', 'off', false), set_config('DateStyle', 'ISO', false)"""
# A session is wiped after each use, and psycopg would not notice that its prepared statements are gone.
CONNECTION_OPTIONS = {"autocommit": True, "client_encoding": "UTF8", "prepare_threshold": None}


class Database:
    """SQLAlchemy's engine pools the connections. Each is pinged before its use, and its session is wiped after it."""

    def __init__(self, url: str, timezone: str = "UTC") -> None:
        self.url, self.timezone = url.replace("postgresql+psycopg://", "postgresql://", 1), timezone
        try:
            parameters = {"connect_timeout": 10, **conninfo_to_dict(self.url), **CONNECTION_OPTIONS}
        except psycopg.ProgrammingError:  # its text would quote the password
            raise SettingsError(
                "ODPREDICT_DATABASE_URL is not a PostgreSQL URL. Write it like postgresql://user:password@host/name."
            ) from None
        # No limit on overflow: a job that holds one connection must never wait for its second.
        pooling = {"pool_size": 2, "max_overflow": -1, "pool_pre_ping": True, "pool_recycle": 240}
        self._engine = create_engine("postgresql+psycopg://", connect_args=parameters, **pooling)
        weakref.finalize(self, self._engine.dispose)

    @contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[Connection]:
        """Commits on success. A read-only one sees a single state of the database throughout."""
        with self.connection() as connection, connection.transaction():
            if read_only:
                connection.execute("set transaction isolation level repeatable read, read only")
            yield connection

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """In autocommit mode, with the views on its search path and times in the site's zone."""
        try:
            pooled = self._engine.raw_connection()
        except psycopg.OperationalError as error:
            raise DatabaseUnreachable(
                f"Cannot reach the database: {first_line(error)}. Check that it runs, and ODPREDICT_DATABASE_URL."
            ) from None
        with closing(pooled):
            connection = cast(Connection, pooled.driver_connection)
            try:
                connection.execute(SESSION_SETTINGS, [self.timezone])
                yield connection
            except psycopg.OperationalError as error:
                if not connection.broken:
                    raise
                raise DatabaseUnreachable(f"The database went away: {first_line(error)}. Try again.") from None
            finally:
                if not _wipe_session(connection):
                    pooled.invalidate()

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        """Wait for a lock, and hold it for the block."""
        with self.connection() as connection, holding(connection, name):
            yield

    @contextmanager
    def claiming(self, name: str) -> Iterator[bool]:
        """Take a lock for the block if it is free, and say whether it was."""
        with self.connection() as connection:
            yield _advisory(connection, "pg_try_advisory_lock", name)


def _wipe_session(connection: Connection) -> bool:
    """Drop its settings, role, locks and temporary tables. False if it is lost, or was left in mid-statement."""
    with suppress(psycopg.Error):
        if connection.info.transaction_status == TransactionStatus.IDLE:
            connection.execute("discard all")
            return True
    return False


@contextmanager
def holding(connection: Connection, name: str) -> Iterator[None]:
    """Wait for a lock, and hold it for the block on this connection, across its transactions."""
    _advisory(connection, "pg_advisory_lock", name)
    try:
        yield
    finally:
        with suppress(psycopg.Error):  # a lost connection has freed it already
            _advisory(connection, "pg_advisory_unlock", name)


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Wait for a lock, and hold it until the transaction ends. A shared one keeps out only an exclusive one."""
    _advisory(connection, "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock", name)


def try_lock(connection: Connection, name: str) -> bool:
    """Take a lock until the transaction ends if it is free, and say whether it was."""
    return _advisory(connection, "pg_try_advisory_xact_lock", name)


def _advisory(connection: Connection, function: str, name: str) -> bool:
    return bool(scalar(connection, f"select {function}(hashtextextended(%s, 0))", [name]))


def scalar(connection: Connection, query: Any, parameters: Any = None) -> Any:
    """The first value of the first row, or None if there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def server_time(connection: Connection) -> datetime:
    return scalar(connection, "select clock_timestamp()")


def dict_rows(connection: Connection, query: Any, parameters: Any = None) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(query, parameters).fetchall()
