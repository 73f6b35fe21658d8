"""The schema's version, and the numbered SQL files that raise it."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from odpredict.errors import SchemaMismatch
from odpredict.store.database import Connection, lock, scalar

OLDEST_SERVER = 15


def available() -> dict[int, Traversable]:
    scripts = [entry for entry in files("odpredict.sql").iterdir() if entry.name.endswith(".sql")]
    return dict(sorted((int(script.name.partition("_")[0]), script) for script in scripts))


def applied(connection: Connection) -> set[int]:
    if scalar(connection, "select to_regclass('odpredict_store.migrations')") is None:
        return set()
    return {number for (number,) in connection.execute("select number from odpredict_store.migrations")}


def pending(connection: Connection) -> list[int]:
    done, known = applied(connection), available()
    if done - set(known):
        raise SchemaMismatch("The database's schema is newer than this odpredict. Install the newer odpredict.")
    return [number for number in known if number not in done]


def require_current(connection: Connection) -> None:
    if missing := pending(connection):
        if len(missing) == len(available()):
            raise SchemaMismatch("The database has no odpredict schema yet. Run `odpredict init`.")
        raise SchemaMismatch("The database's schema is older than this odpredict. Run `odpredict upgrade`.")


def migrate(connection: Connection) -> list[int]:
    """Apply what is pending, within the caller's transaction. Returns the numbers applied."""
    if (major := connection.info.server_version // 10_000) < OLDEST_SERVER:
        raise SchemaMismatch(f"The server is PostgreSQL {major}. Use version {OLDEST_SERVER} or newer.")
    lock(connection, "migrations")
    numbers = pending(connection)
    if numbers:
        connection.execute(
            "create schema if not exists odpredict_store;"
            " create table if not exists odpredict_store.migrations"
            " (number integer primary key, applied_at timestamptz not null default now())"
        )
    for number in numbers:
        connection.execute(available()[number].read_bytes())
        connection.execute("insert into odpredict_store.migrations (number) values (%s)", [number])
    return numbers
