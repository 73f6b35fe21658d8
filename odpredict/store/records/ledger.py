"""Which files were loaded, what became of their rows, and the locks under which that changes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from psycopg.errors import LockNotAvailable
from psycopg.rows import class_row
from psycopg.types.json import Jsonb

from odpredict.domain.feeds import FeedName
from odpredict.errors import OdpredictError
from odpredict.store.database import Connection, scalar

FileStatus = Literal["loaded", "refused", "replaced", "withdrawn"]
Reading = list[dict[str, object]]  # the settings of each layout, less those left at their default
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
    rows_repeated: int = 0  # of the skipped rows, those that are stored, but count as another's duplicates
    turn: int = 0  # its place in the order of loading
    reading: Reading | None = None
    absent: Literal["zero", "missing"] | None = None
    binned_by: Literal["entry", "exit"] | None = None


def _files(connection: Connection, condition: str, parameters: Sequence[object]) -> list[File]:
    query = f"select {', '.join(File.__dataclass_fields__)} from odpredict_store.files where {condition}"
    return connection.cursor(row_factory=class_row(File)).execute(query, parameters).fetchall()


def by_id(connection: Connection, file_id: int) -> File | None:
    return next(iter(_files(connection, "id = %s", [file_id])), None)


def by_content(connection: Connection, kind: str, checksum: str) -> dict[FileStatus, File]:
    """The newest file of each status that has this content."""
    files = _files(connection, "checksum = %s and kind = %s order by id", [checksum, kind])
    return {file.status: file for file in files}


def loaded_with_content(connection: Connection, kind: str, checksum: str) -> list[File]:
    return _files(connection, "checksum = %s and kind = %s and status = 'loaded' order by id", [checksum, kind])


def loaded_ridership(connection: Connection) -> list[File]:
    return _files(connection, "status = 'loaded' and kind = any(%s) order by turn", [list(FEED_OF_KIND)])


def by_ids(connection: Connection, file_ids: Iterable[int]) -> dict[int, File]:
    return {file.id: file for file in _files(connection, "id = any(%s)", [list(set(file_ids))])}


def namesake(connection: Connection, file: File) -> File | None:
    """The newest other loaded file with this name and reading."""
    condition = "(name, kind, status, reading) = (%s, %s, 'loaded', %s) and id <> %s order by id desc limit 1"
    return next(iter(_files(connection, condition, [file.name, file.kind, Jsonb(file.reading), file.id])), None)


def grow(connection: Connection, earlier: File, file: File) -> File:
    """The earlier file takes the new one's content and turn, and the new one leaves the ledger."""
    connection.execute(
        """with new as (delete from odpredict_store.files where id = %s returning checksum, loaded_at, turn)
           update odpredict_store.files set (checksum, loaded_at, turn) = (select * from new) where id = %s""",
        [file.id, earlier.id],
    )
    return replace(earlier, turn=file.turn)


def is_overtaken(connection: Connection, file: File, kinds: Iterable[str]) -> bool:
    query = "select exists (select from odpredict_store.files where kind = any(%s) and status = 'loaded' and turn > %s)"
    return scalar(connection, query, [list(kinds), file.turn])


def set_turn(connection: Connection, file: File, turn: int | None = None) -> None:
    """By default a later one than any file's. Turns are drawn with the ids, so that a new file's is its id."""
    turn = turn or scalar(connection, "select nextval(pg_get_serial_sequence('odpredict_store.files', 'id'))")
    if file.kind == "weather":
        connection.execute(
            "update odpredict_store.weather_values set file_id = %s where file_id = %s", [turn, file.turn]
        )
    file.turn = turn
    save(connection, file)


def od_of_unstated_binning(connection: Connection, first: date, last: date) -> list[File]:
    """The od files of these days that count as binned by entry, though the settings do not say so."""
    condition = """kind = 'od' and status = 'loaded' and binned_by is null and not seems_by_exit
                   and first_date <= %s and last_date >= %s"""
    return _files(connection, condition, [last, first])


def set_seems_by_exit(connection: Connection, files: Iterable[File]) -> None:
    query = "update odpredict_store.files set seems_by_exit = true where id = any(%s)"
    connection.execute(query, [[file.id for file in files]])


def names_without_reading(connection: Connection) -> list[tuple[str, str]]:
    """The kind and name of each."""
    query = "select distinct kind, name from odpredict_store.files where reading is null and status = 'loaded'"
    return connection.execute(query).fetchall()


def set_readings(connection: Connection, readings: Mapping[tuple[str, str], Reading]) -> None:
    query = "update odpredict_store.files set reading = %s where (kind, name) = (%s, %s) and reading is null"
    connection.cursor().executemany(query, [(Jsonb(reading), *key) for key, reading in readings.items()])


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
    file = File(file_id, name, kind, status, turn=file_id)
    save(connection, file)
    return file


def save(connection: Connection, file: File) -> None:
    columns = list(File.__dataclass_fields__)[1:]
    values = vars(file) | {"reading": file.reading and Jsonb(file.reading)}
    assignments = ", ".join(f"{column} = %({column})s" for column in columns)
    connection.execute(f"update odpredict_store.files set {assignments} where id = %(id)s", values)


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
