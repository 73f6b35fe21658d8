"""A site's schemas as an SQL script, written by pg_dump and read back by psql."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from odpredict.errors import OdpredictError
from odpredict.runtime.postgres import programs
from odpredict.store.access import read_analyst
from odpredict.store.database import Connection, Database
from odpredict.store.identity import read_identity

SCHEMAS = ("odpredict", "odpredict_store")


class DumpFailed(OdpredictError):
    pass


def dump(database: Database, script: IO[bytes]) -> None:
    """One consistent state, while the site goes on working. Roles and passwords stay behind."""
    options = ["--no-owner", "--no-privileges", "--encoding=UTF8", "--exclude-table-data=odpredict_store.analyst"]
    with _running(
        database, "pg_dump", *options, *(f"--schema={name}" for name in SCHEMAS), stdout=subprocess.PIPE
    ) as job:
        shutil.copyfileobj(job.stdout, script)


def load(database: Database, script: IO[bytes]) -> None:
    """Replace the schemas in one transaction. The site keeps its id and whoever may read its views."""
    with database.connection() as connection:
        closing = _closing(connection)
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]
    with _running(database, "psql", *options, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
        job.stdin.write(f"begin; drop schema if exists {', '.join(SCHEMAS)} cascade;\n".encode())
        shutil.copyfileobj(script, job.stdin)  # a damaged script raises here, and so is never committed
        job.stdin.write(f"{closing}; commit;\n".encode())
    with database.connection() as connection:
        connection.execute("analyze")


def _closing(connection: Connection) -> str:
    readers = connection.execute(
        """select distinct rolname from pg_namespace, aclexplode(nspacl) as given, pg_roles
           where nspname = 'odpredict' and pg_roles.oid = given.grantee and given.grantee <> nspowner"""
    )
    statements = [
        sql.SQL("update odpredict_store.site set id = {}").format(read_identity(connection).id),
        *(sql.SQL("select odpredict_store.admit({})").format(role) for (role,) in readers),
    ]
    if analyst := read_analyst(connection):
        statements.append(sql.SQL("insert into odpredict_store.analyst values ({}, {})").format(*analyst))
    return sql.SQL("; ").join(statements).as_string(connection)


@contextmanager
def _running(database: Database, program: str, *options: str, **pipes: Any) -> Iterator[Any]:
    with database.connection() as connection:
        folder = programs.find(program, connection.info.server_version // 10_000)
    given: dict[str, Any] = conninfo_to_dict(database.url)
    password = given.pop("password", None)  # other users can read a command line
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    command = [str(folder / program), "--no-password", f"--dbname={make_conninfo(**given)}", *options]
    with tempfile.TemporaryFile() as errors:
        with suppress(BrokenPipeError), subprocess.Popen(command, env=environment, stderr=errors, **pipes) as job:
            yield job
        if job.wait():
            errors.seek(0)
            lines = errors.read().decode(errors="replace").splitlines() or ["no reason given"]
            cause = next((line for line in lines if "error" in line.lower()), lines[-1])
            raise DumpFailed(f"{program} failed, and nothing was changed: {cause}")
