"""Running a user's query, which may only read."""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import psycopg
from psycopg import pq, sql
from psycopg.postgres import types

from odpredict.errors import InputError, first_line
from odpredict.store.database import Connection

# PostgreSQL's own text for these is "t" and "+08", which CSV readers do not all understand.
SPELLINGS = {
    types["bool"].oid: "{}::text",
    types["timestamptz"].oid: "replace(to_json({}) #>> '{{}}', 'T', ' ')",
}
EXPLAIN_OR_SHOW = re.compile(r"\s*(explain|show)\b", re.IGNORECASE)
CHUNK_BYTES = 1 << 16


def csv_chunks(connection: Connection, query: str) -> Generator[bytes, None, None]:
    """The whole result as UTF-8 CSV with a header, a piece at a time. The transaction must be read-only."""
    query = one_statement(query)
    with errors_explained(connection):
        columns = describe(connection, query)
        if EXPLAIN_OR_SHOW.match(query):  # neither can be a subquery
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([[name for name, _ in columns], *connection.execute(query)])
            yield text.getvalue().encode()
        else:
            yield from _copy(connection, query, columns)


def texts(connection: Connection, query: str) -> Generator[str, None, None]:
    """The values of a query's one text column, as they come."""
    with connection.cursor().copy(f"copy ({query}) to stdout") as copy:
        for (text,) in copy.rows():
            yield text


def one_statement(query: str) -> str:
    """Without its closing semicolon."""
    return re.sub(r";\s*(--[^\n']*)?$", "", query.strip())


@contextmanager
def errors_explained(connection: Connection) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if connection.broken:
            raise
        hint = (
            error.diag.message_hint
            or "The views are listed by: select viewname from pg_views where schemaname = 'odpredict'"
        )
        raise InputError(f"The query failed: {first_line(error)}. {hint}") from None


def describe(connection: Connection, query: str) -> list[tuple[str, int]]:
    """Each column's name and type. The server parses the text as one whole statement, and does not run it."""
    result = connection.pgconn.prepare(b"", query.encode())
    if result.status == pq.ExecStatus.COMMAND_OK:
        result = connection.pgconn.describe_prepared(b"")
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)
    if not result.nfields or re.match(r"\s*(insert|update|delete|merge)\b", query, re.IGNORECASE):
        raise InputError("`odpredict sql` is read-only, and takes one query that returns rows. Write a SELECT.")
    return [((result.fname(column) or b"").decode(), result.ftype(column)) for column in range(result.nfields)]


def _copy(connection: Connection, query: str, columns: list[tuple[str, int]]) -> Iterator[bytes]:
    places = [sql.Identifier(f"c{place}") for place in range(len(columns))]
    selected = (
        sql.SQL("{} as {}").format(sql.SQL(SPELLINGS.get(oid, "{}")).format(place), sql.Identifier(name))
        for place, (name, oid) in zip(places, columns, strict=True)
    )
    statement = sql.SQL("copy (select {} from ({}\n) q ({})) to stdout (format csv, header)").format(
        sql.SQL(", ").join(selected), sql.SQL(query), sql.SQL(", ").join(places)
    )
    chunk = bytearray()
    with connection.cursor().copy(statement) as copy:
        for row in copy:
            chunk += row
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    yield bytes(chunk)
