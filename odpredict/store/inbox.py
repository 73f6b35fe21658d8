"""What the inbox held when it was last looked at, so that only new files are opened."""

from datetime import datetime
from typing import NamedTuple

from odpredict.store.database import Connection, scalar


class Sighting(NamedTuple):
    stamp: str  # the file's size and time
    context: str  # a digest of the settings and stations with which it was read
    file_id: int
    by_forecast: bool
    out_of_turn: bool  # loaded ahead of older files


class Seen(NamedTuple):
    """A path's last sighting, and what the ledger knows of its content."""

    stamp: str
    context: str
    file_id: int
    by_forecast: bool
    out_of_turn: bool
    seen_at: datetime
    checksum: str
    has_rows_to_recover: bool


class Past(NamedTuple):
    """The older files of a folder, which only the nightly run looks at."""

    paths: frozenset[str] = frozenset()  # of files, and with its time of each folder that has only such files
    first_watched: str = ""  # the first in sort order of the newer paths


def read_seen(connection: Connection, kind: str, paths: list[str]) -> dict[str, Seen]:
    rows = connection.execute(
        """select path, seen.* from unnest(%s::text[]) wanted (path), lateral (
               select stamp, context, file_id, by_forecast, out_of_turn, seen_at, checksum,
                      status = 'refused' or status = 'loaded' and rows_rejected > 0
               from odpredict_store.inbox_files i join odpredict_store.files on id = file_id
               where (i.kind, i.path) = (%s, wanted.path) offset 0) seen""",
        [paths, kind],
    )
    return {path: Seen(*seen) for path, *seen in rows}


def mark_seen(connection: Connection, kind: str, path: str, sighting: Sighting) -> None:
    columns = (*Sighting._fields, "seen_at")
    connection.execute(
        f"""insert into odpredict_store.inbox_files (kind, path, {", ".join(columns)})
            values (%s, %s, %s, %s, %s, %s, %s, now())
            on conflict (kind, path) do update set {", ".join(f"{each} = excluded.{each}" for each in columns)}""",
        [kind, path, *sighting],
    )


def was_seen_under_any_name(connection: Connection, kind: str, checksum: str, stamp: str) -> bool:
    query = """select exists (select from odpredict_store.inbox_files i join odpredict_store.files f on id = file_id
                              where (f.kind, checksum, stamp) = (%s, %s, %s))"""
    return bool(scalar(connection, query, [kind, checksum, stamp]))


def renew_stamp(connection: Connection, kind: str, path: str, stamp: str) -> None:
    update = "update odpredict_store.inbox_files set stamp = %s where (kind, path) = (%s, %s)"
    connection.execute(update, [stamp, kind, path])


def forget_all_but(connection: Connection, kind: str, paths: list[str]) -> None:
    connection.execute(
        """delete from odpredict_store.inbox_files where kind = %(kind)s and path in (
               select path from odpredict_store.inbox_files where kind = %(kind)s
               except select unnest(%(paths)s::text[]))""",
        {"kind": kind, "paths": paths},
    )


def read_pasts(connection: Connection) -> dict[str, Past]:
    """By kind."""
    rows = connection.execute("select kind, paths, first_watched from odpredict_store.inbox_past", binary=True)
    return {kind: Past(frozenset(paths.decode().split("\0")), first) for kind, paths, first in rows}


def write_past(connection: Connection, kind: str, past: Past) -> None:
    if not past.paths:
        connection.execute("delete from odpredict_store.inbox_past where kind = %s", [kind])
        return
    connection.execute(
        """insert into odpredict_store.inbox_past values (%s, %b, %s) on conflict (kind)
           do update set (paths, first_watched) = (excluded.paths, excluded.first_watched)""",
        [kind, "\0".join(sorted(past.paths)).encode(), past.first_watched],
    )


def stations_digest(connection: Connection) -> str:
    query = """select md5(coalesce(string_agg((station_id, name, aliases)::text, '' order by key), ''))
               from odpredict_store.stations where listed"""
    return str(scalar(connection, query))
