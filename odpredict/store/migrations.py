"""The schema's version, and the numbered SQL files that raise it."""

import re
from importlib.resources import files
from importlib.resources.abc import Traversable

import psycopg

from odpredict.errors import SchemaMismatch
from odpredict.store import own_views
from odpredict.store.database import Connection, lock, scalar
from odpredict.store.own_views import OwnView
from odpredict.store.readers import lock_out_others

OLDEST_SERVER = 15
MAKES_THE_ANALYST = 6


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
    """Apply what is pending, within the caller's transaction, and keep users' views. Returns the numbers applied."""
    if (major := connection.info.server_version // 10_000) < OLDEST_SERVER:
        raise SchemaMismatch(f"The server is PostgreSQL {major}. Use version {OLDEST_SERVER} or newer.")
    lock(connection, "migrations")
    if not (numbers := pending(connection)):
        return []
    connection.execute(
        "create schema if not exists odpredict_store;"
        " create table if not exists odpredict_store.migrations"
        " (number integer primary key, applied_at timestamptz not null default now())"
    )
    kept = set_own_views_aside(connection)
    ours = own_views.find(connection, ())  # all that are left
    for number in numbers:
        try:
            connection.execute(_script(number))
        except psycopg.errors.DependentObjectsStillExist as error:
            raise own_views.in_the_way(error) from None
        connection.execute("insert into odpredict_store.migrations (number) values (%s)", [number])
    own_views.grant_again(connection, ours)
    own_views.create(connection, kept)
    return numbers


def our_views(connection: Connection) -> set[str]:
    """The public views that the applied migrations made, with their schema."""
    found = (re.findall(r"create (?:or replace )?view (odpredict\.\w+)", _script(n)) for n in applied(connection))
    return set().union(*found)


def set_own_views_aside(connection: Connection) -> list[OwnView]:
    """Lock other sessions out, and drop users' own views for the caller to make again."""
    lock_out_others(connection)
    views = own_views.find(connection, our_views(connection))
    own_views.drop(connection, views)
    return views


def _script(number: int) -> str:
    text = available()[number].read_text(encoding="utf-8")
    if number == MAKES_THE_ANALYST:
        # This released script makes a password of hex digits. Cloud SQL's policy may ask for both cases and a symbol,
        # and would fail the script itself, so no later one could mend it.
        return text.replace("password text := ", "password text := 'Od-1' || ")
    return text
