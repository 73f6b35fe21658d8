"""Days whose taps were deleted with their card hashes, so that only their counts and trips are left."""

from datetime import timedelta
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.database import Connection, scalar
from odpredict.store.records.blobs import IN_SPAN

_SEALED_WITH = """kind = 'taps' and interval_number in (
    select interval_number from odpredict_store.records where file_id = any(%(ids)s) and data is null)"""
_WITH_CARDS = "kind = 'taps' and file_id = %s and interval_number = %s and has_cards"


class Expired(NamedTuple):
    file_id: int
    interval: Interval
    is_covered: bool  # by that file


def sealed_intervals(connection: Connection, span: Intervals) -> set[Interval]:
    query = f"select distinct interval_number from odpredict_store.records where {IN_SPAN} and data is null"
    return {interval for (interval,) in connection.execute(query, ["taps", span.start, span.stop])}


def sealed_with(connection: Connection, file_ids: list[int]) -> dict[int, int]:
    """For each file, how many taps it had in the sealed intervals of these files."""
    query = f"select file_id, sum(size) from odpredict_store.records where {_SEALED_WITH} group by 1"
    return dict(connection.execute(query, {"ids": file_ids}).fetchall())


def unseal(connection: Connection, file_ids: list[int]) -> None:
    """Forget every other file's part in the sealed intervals of these files."""
    query = f"delete from odpredict_store.records where file_id <> all(%(ids)s) and {_SEALED_WITH}"
    connection.execute(query, {"ids": file_ids})


def expired(connection: Connection, age: timedelta) -> list[Expired]:
    """Where there are hashes that are too old."""
    query = """select distinct file_id, interval_number, exists (
                   select from odpredict_store.coverage where coverage.file_id = records.file_id
                   and first <= interval_number and interval_number < stop)
               from odpredict_store.records join odpredict_store.files on id = file_id
               where has_cards and loaded_at <= now() - %s"""
    return [Expired(*row) for row in connection.execute(query, [age])]


def seal(connection: Connection, day: Intervals) -> None:
    query = f"update odpredict_store.records set data = null, has_cards = false where {IN_SPAN} and data is not null"
    connection.execute(query, ["taps", day.start, day.stop])


def taps_with_cards(connection: Connection, where: Expired) -> bytes:
    return scalar(
        connection, f"select string_agg(data, '') from odpredict_store.records where {_WITH_CARDS}", where[:2]
    )


def strip_cards(connection: Connection, where: Expired, data: bytes) -> None:
    """`data` holds the same taps with made-up cards."""
    query = f"""with gone as (delete from odpredict_store.records where {_WITH_CARDS} returning *)
                insert into odpredict_store.records
                select file_id, kind, interval_number, sum(size), sum(entries), false, %s from gone group by 1, 2, 3"""
    connection.execute(query, [*where[:2], data])
