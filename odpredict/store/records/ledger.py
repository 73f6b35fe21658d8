"""Which files were loaded, what became of their rows, and the locks under which that changes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from psycopg.errors import LockNotAvailable
from psycopg.rows import class_row

from odpredict.domain.feeds import FeedName
from odpredict.errors import OdpredictError
from odpredict.store.database import Connection, scalar

FileStatus = Literal["loaded", "refused", "replaced", "withdrawn"]
FEED_OF_KIND: dict[str, FeedName] = {"taps": "cards", "trips": "cards", "od": "cards", "counts": "gates"}


class Busy(OdpredictError):
    """Another load holds the lock, and this one was told not to wait."""


@dataclass
class File:
    id: int
    name: str
    kind: str
    status: FileStatus
    first_date: date | None = None
    last_date: date | None = None
    rows_read: int = 0
    rows_skipped: int = 0
    rows_rejected: int = 0
    unknown_names: str | None = None
    notes: list[str] = field(default_factory=list)
    has_fractions: bool = False


def _files(connection: Connection, condition: str, parameters: Sequence[object]) -> list[File]:
    query = f"select {', '.join(File.__dataclass_fields__)} from odpredict_store.files where {condition}"
    return connection.cursor(row_factory=class_row(File)).execute(query, parameters).fetchall()


def by_id(connection: Connection, file_id: int) -> File | None:
    return next(iter(_files(connection, "id = %s", [file_id])), None)


def by_content(connection: Connection, kind: str, checksum: str) -> dict[FileStatus, File]:
    """The newest file of each status that has this content."""
    files = _files(connection, "checksum = %s and kind = %s order by id", [checksum, kind])
    return {file.status: file for file in files}


def add(connection: Connection, name: str, kind: str, checksum: str, status: FileStatus) -> File:
    """Enter a file. It takes the place of an earlier refusal of the same content."""
    connection.execute(
        "delete from odpredict_store.files where checksum = %s and kind = %s and status = 'refused'", [checksum, kind]
    )
    file_id = scalar(
        connection,
        "insert into odpredict_store.files (name, kind, checksum, status) values (%s, %s, %s, %s) returning id",
        [name, kind, checksum, status],
    )
    return File(file_id, name, kind, status)


def save(connection: Connection, file: File) -> None:
    columns = list(File.__dataclass_fields__)[1:]
    assignments = ", ".join(f"{column} = %({column})s" for column in columns)
    connection.execute(f"update odpredict_store.files set {assignments} where id = %(id)s", vars(file))


def write_rejections(connection: Connection, file_id: int, rejections: Iterable[tuple[str, list[int]]]) -> None:
    connection.execute("delete from odpredict_store.rejections where file_id = %s", [file_id])
    rows = ((file_id, *each) for each in rejections)
    connection.cursor().executemany("insert into odpredict_store.rejections values (%s, %s, %b::bigint[])", rows)


def rejected_numbers(connection: Connection, file_id: int) -> Iterator[list[int]]:
    query = "select row_numbers from odpredict_store.rejections where file_id = %s"
    return (numbers for (numbers,) in connection.execute(query, [file_id], binary=True))


@contextmanager
def patience(connection: Connection, seconds: float | None) -> Iterator[None]:
    """Within this transaction, give up on a lock after so long."""
    if seconds is not None:
        connection.execute("select set_config('lock_timeout', %s, true)", [f"{max(1, round(1000 * seconds))}ms"])
    try:
        yield
    except LockNotAvailable:
        raise Busy("Another file is being loaded. Try again.") from None


def key_fingerprint(connection: Connection) -> str | None:
    """That of the key with which the stored hashes were made; None if there are none."""
    return scalar(
        connection,
        """select fingerprint from odpredict_store.card_key
           where exists (select from odpredict_store.records where has_cards)""",
    )


def set_key_fingerprint(connection: Connection, fingerprint: str) -> None:
    connection.execute(
        """insert into odpredict_store.card_key (fingerprint) values (%s)
           on conflict (only_row) do update set fingerprint = excluded.fingerprint""",
        [fingerprint],
    )
