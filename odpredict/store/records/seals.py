"""Days whose taps were deleted with their card hashes, so that only their counts and trips are left."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.snapshot.feeds import CELL
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, scalar
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import IN_SPAN
from odpredict.store.records.packing import compress, decompress

STEPS_A_FETCH = 48
_SEALED_WITH = """kind = 'taps' and interval_number in (
    select interval_number from odpredict_store.records where file_id = any(%(ids)s) and data is null)"""


class Expired(NamedTuple):
    file_id: int
    interval: Interval
    is_covered: bool  # by that file


def sealed_intervals(connection: Connection, span: Intervals) -> set[Interval]:
    query = f"select distinct interval_number from odpredict_store.records where {IN_SPAN} and data is null"
    return {interval for (interval,) in connection.execute(query, ["taps", span.start, span.stop])}


def has_sealed_taps(connection: Connection, file_id: int) -> bool:
    query = "select exists (select from odpredict_store.records where file_id = %s and data is null)"
    return scalar(connection, query, [file_id])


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
               where has_cards and least(loaded_at, added_at) <= now() - %s"""
    return [Expired(*row) for row in connection.execute(query, [age])]


def seal(connection: Connection, span: Intervals) -> None:
    connection.execute(
        f"""update odpredict_store.records set data = null, ids = null, superseded = null, has_cards = false
            where {IN_SPAN} and data is not null""",
        ["taps", span.start, span.stop],
    )


def remove_taps(connection: Connection, where: Expired) -> None:
    connection.execute("delete from odpredict_store.records where file_id = %s and interval_number = %s", where[:2])


def forget_key(connection: Connection) -> None:
    """The hashes that are left still pair with each other, but not with those of the next key."""
    connection.execute("update odpredict_store.records set has_lost_key = true where has_cards and not has_lost_key")
    connection.execute("delete from odpredict_store.card_key")


def read_steps(connection: Connection, span: Intervals) -> Iterator[Aggregate]:
    """What sealed taps add up to in each five minutes. `span` counts those too, and the sums are left at zero."""
    query = """select step, filled, counts, size, cells from odpredict_store.sealed_taps
               where step >= %s and step < %s order by 1 limit %s"""
    start = span.start
    while rows := connection.execute(query, [start, span.stop, STEPS_A_FETCH], binary=True).fetchall():
        for step, filled, counts, size, cells in rows:
            yield Aggregate(step, step, 0, 0, 0, filled, counts, decompress(size, cells) if size else b"")
        start = rows[-1][0] + 1


def stored_steps(connection: Connection) -> list[Interval]:
    return [step for (step,) in connection.execute("select step from odpredict_store.sealed_taps where counts <> ''")]


def replace_steps(connection: Connection, gone: Iterable[Interval], new: Sequence[Aggregate]) -> None:
    query = "delete from odpredict_store.sealed_taps where step = any(%s::integer[])"
    connection.execute(query, [[*gone, *(each.interval for each in new)]])
    rows = [
        (each.interval, each.filled, each.counts, size, compress(size, each.cells) if size else b"")
        for each in new
        for size in [len(each.cells) // CELL.itemsize]
    ]
    copy_rows(connection, "sealed_taps", by_column("step filled counts size cells", rows))
