"""The days ahead: the outlook's run, the trains that it needs, and what-ifs."""

from datetime import datetime

from odpredict.store.database import Connection, dict_rows
from odpredict.store.page.issue import Row


def newest_outlook(connection: Connection, until: datetime) -> Row | None:
    query = """select issued_at as at, status, reason from odpredict.outlook_runs
               where issued_at <= %s order by 1 desc limit 1"""
    return next(iter(dict_rows(connection, query, [until])), None)


def service_plan(connection: Connection, start: datetime, until: datetime) -> list[Row]:
    """Without the hours that a later outlook than `until` has replaced."""
    query = """select hour_start as start, line, towards, peak_from, peak_to, passengers::float8, trains::float8,
                      trains_needed as needed
               from odpredict.service_plan where hour_start >= %s and issued_at <= %s order by line, towards, 1"""
    return dict_rows(connection, query, [start, until])


def scenarios(connection: Connection, start: datetime, until: datetime, most: int) -> list[Row]:
    """The last to be worked out of those that reach beyond `start`."""
    query = """select id, name, issued_at as at, starts as start, ends as "end", summary from odpredict_store.scenarios
               where ends > %s and issued_at <= %s order by created_at desc limit %s"""
    return dict_rows(connection, query, [start, until, most])
