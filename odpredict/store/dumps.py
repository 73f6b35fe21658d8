"""A site's schemas as an SQL script, written by pg_dump, and put back in one transaction."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from itertools import takewhile
from typing import IO, Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from odpredict.errors import OdpredictError, first_line
from odpredict.runtime.postgres import programs
from odpredict.store import migrations, own_views
from odpredict.store.access import read_analyst
from odpredict.store.database import SESSION_SETTINGS, Connection, Database, lock
from odpredict.store.identity import read_identity
from odpredict.store.own_views import OwnView

SCHEMAS = ("odpredict", "odpredict_store")
COPY_BEGINS, COPY_ENDS = re.compile(rb"COPY .* FROM stdin;\n"), b"\\.\n"
FOR_PSQL_ONLY = (b"\\restrict ", b"\\unrestrict ")


class DumpFailed(OdpredictError):
    pass


def dump(database: Database, script: IO[bytes]) -> list[OwnView]:
    """One consistent state, while the site goes on working. Roles and passwords stay behind.

    Users' own views are returned instead, as they may need tables that the script lacks.
    """
    with database.connection() as connection:
        folder = programs.find("pg_dump", connection.info.server_version // 10_000)
        views = own_views.find(connection, migrations.our_views(connection))
    given: dict[str, Any] = conninfo_to_dict(database.url)
    password = given.pop("password", None)  # other users can read a command line
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    command = [
        *(str(folder / "pg_dump"), "--no-password", f"--dbname={make_conninfo(**given)}"),
        *("--no-owner", "--no-privileges", "--encoding=UTF8", "--exclude-table-data=odpredict_store.analyst"),
        *(f"--schema={name}" for name in SCHEMAS),
        *(f"--exclude-table={view.name}" for view in views),
    ]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors) as job:
            assert job.stdout
            shutil.copyfileobj(job.stdout, script)
        if job.returncode:
            errors.seek(0)
            lines = errors.read().decode(errors="replace").splitlines() or ["no reason given"]
            cause = next((line for line in lines if "error" in line.lower()), lines[-1])
            raise DumpFailed(f"pg_dump failed, and no backup was made: {cause}")
    return [view._replace(access="") for view in views]


def load(database: Database, script: IO[bytes], saved_views: list[OwnView]) -> list[str]:
    """Replace the schemas and bring them up to date. The site keeps its id, its readers and its users' own views.

    Views that only the backup has are added. Returns a line on each of those that could not be.
    """
    with database.transaction() as connection:
        lock(connection, "migrations")
        site_id, analyst, readers = read_identity(connection).id, read_analyst(connection), _readers(connection)
        kept = migrations.set_own_views_aside(connection)
        _drop_schemas(connection)
        _run_script(connection, script)
        connection.execute("reset all")
        connection.execute(SESSION_SETTINGS, [database.timezone])
        saved_views = saved_views + migrations.set_own_views_aside(connection)  # those in a script of release 0.1.0
        connection.execute("update odpredict_store.site set id = %s", [site_id])
        if analyst:
            connection.execute("insert into odpredict_store.analyst values (%s, %s)", analyst)
        migrations.migrate(connection)
        for role in readers:
            connection.execute("select odpredict_store.admit(%s)", [role])
        own_views.create(connection, kept)
        lacking = [
            f"The backup's view {view.name} was left out: {cause}."
            for view in saved_views
            if view.name not in {each.name for each in kept} and (cause := own_views.try_to_create(connection, view))
        ]
    with database.connection() as connection:
        connection.execute("analyze")
    return lacking


def _readers(connection: Connection) -> list[str]:
    rows = connection.execute(
        """select distinct rolname from pg_namespace, aclexplode(nspacl) as given, pg_roles
           where nspname = 'odpredict' and pg_roles.oid = given.grantee and given.grantee <> nspowner"""
    )
    return [role for (role,) in rows]


def _drop_schemas(connection: Connection) -> None:
    """The views go first and without `cascade`, which would take users' functions and columns with them."""
    views = connection.execute(
        "select format('%%I.%%I', schemaname, viewname) from pg_views where schemaname = any (%s)", [list(SCHEMAS)]
    )
    try:
        connection.execute(f"drop view {', '.join(name for (name,) in views)}")
    except psycopg.errors.DependentObjectsStillExist as error:
        raise own_views.in_the_way(error) from None
    connection.execute(f"drop schema {', '.join(SCHEMAS)} cascade")


def _run_script(connection: Connection, script: IO[bytes]) -> None:
    """pg_dump's plain format: statements, with each table's rows after its COPY."""
    lines, statements = io.BufferedReader(cast(io.RawIOBase, script), 1 << 20), bytearray()
    try:
        for line in lines:
            if COPY_BEGINS.fullmatch(line):
                connection.execute(bytes(statements))
                statements.clear()
                with connection.cursor().copy(line) as copy:
                    for row in takewhile(COPY_ENDS.__ne__, lines):
                        copy.write(row)
            elif not line.startswith(FOR_PSQL_ONLY):
                statements += line
        connection.execute(bytes(statements))
    except psycopg.Error as error:
        if connection.broken:
            raise
        raise DumpFailed(f"The backup could not be loaded, and nothing was changed: {first_line(error)}.") from None
