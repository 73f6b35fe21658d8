"""A view's rows as JSON, a page at a time, and what the views say of themselves."""

import json
from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import psycopg

from odpredict.domain.clock import Clock
from odpredict.errors import InputError, first_line
from odpredict.store.database import Connection
from odpredict.store.views import PERIOD_COLUMNS, View

QUERY_SECONDS = 10.0


class Cursor(NamedTuple):
    """Where a page begins. A later page starts from a time, so it costs no more than the first."""

    since: datetime | None = None
    skip: int = 0


class PageRequest(NamedTuple):
    view: str
    start: str | None
    end: str | None
    equal: Mapping[str, list[str]]
    cursor: Cursor
    limit: int


class Page(NamedTuple):
    rows: list[str]  # each a JSON object
    next: Cursor | None


class Column(NamedTuple):
    name: str
    type: str
    comment: str | None


class ViewFacts(NamedTuple):
    name: str
    comment: str | None
    columns: list[Column]


def read_page(connection: Connection, clock: Clock, request: PageRequest) -> Page:
    """Within a transaction, which this gives a time limit."""
    connection.execute(f"set local statement_timeout = {1000 * QUERY_SECONDS:.0f}")
    view, (since, skip) = View(connection, clock, request.view), request.cursor
    query = view.json_query(request.start, request.end, request.equal, since=since, skip=skip, limit=request.limit + 1)
    try:
        rows = [text for (text,) in connection.execute(query).fetchall()]
    except psycopg.errors.QueryCanceled:
        raise InputError(
            f"The query took more than {QUERY_SECONDS:g} seconds. Narrow it with from, to or a column's value."
        ) from None
    except (psycopg.DataError, psycopg.ProgrammingError) as error:  # in a view of the user's own
        raise InputError(f"The query failed: {first_line(error)}.") from None
    if len(rows) <= request.limit:
        return Page(rows, None)
    return Page(rows[:-1], _cursor_of_last(rows, view.time_column, request.cursor))


def _cursor_of_last(rows: list[str], time_column: str | None, first: Cursor) -> Cursor:
    def time_of(row: str) -> str | None:
        return json.loads(row)[time_column] if time_column in PERIOD_COLUMNS else None

    if (last := time_of(rows[-1])) is None or last == time_of(rows[0]):
        return first._replace(skip=first.skip + len(rows) - 1)
    earlier = bisect_left(rows, True, key=lambda row: time_of(row) == last)
    return Cursor(datetime.fromisoformat(last), len(rows) - 1 - earlier)


def describe_views(connection: Connection) -> list[ViewFacts]:
    rows = connection.execute(
        """select relname, obj_description(c.oid), attname, format_type(atttypid, null), col_description(c.oid, attnum)
           from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0
           where relnamespace = 'odpredict'::regnamespace and relkind = 'v' and has_table_privilege(c.oid, 'select')
           order by relname, attnum"""
    )
    return [
        ViewFacts(name, comment, [Column(*row[2:]) for row in own])
        for (name, comment), own in groupby(rows, lambda row: row[:2])
    ]
