"""Each file's taps, trips, od or counts as packed arrays, and the tallies that they add up to."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.database import Connection, scalar

PAGE_BYTES = 16 << 20


class Blob(NamedTuple):
    interval: Interval
    file_id: int
    is_new: bool  # written in this transaction
    data: bytes


class Tally(NamedTuple):
    interval: Interval
    reach: int
    entries: int
    exits: int
    trips: int
    filled: float
    counts: bytes = b""
    cells: bytes = b""


def copy_rows(connection: Connection, target: str, types: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """`rows` must not use the connection."""
    with connection.cursor().copy(f"copy odpredict_store.{target} from stdin (format binary)") as copy:
        copy.set_types(types)
        for row in rows:
            copy.write_row(row)


def add_records(connection: Connection, file_id: int, kind: str, blobs: Iterable[tuple[int, int, int, bytes]]) -> bool:
    """Each blob is its interval, its number of records, the entries among them, and their bytes. False if none came."""
    types, held = ["int8", "text", "int4", "int4", "int4", "bool", "bytea"], 0
    page: list[tuple] = []
    for interval, size, entries, data in blobs:
        if held > PAGE_BYTES // 4:  # the driver holds all of a COPY that the server has not yet taken
            copy_rows(connection, "records", types, page)
            page, held = [], 0
        page.append((file_id, kind, interval, size, entries, kind == "taps", _squeeze(kind, size, data)))
        held += len(data)
    copy_rows(connection, "records", types, page)
    return bool(page)


def _squeeze(kind: str, size: int, data: bytes) -> bytes:
    """The records' first bytes together, then their second, and so on, compress well. Card hashes never do."""
    if kind == "taps":
        return data
    planes = np.frombuffer(data, np.uint8).reshape(size, -1).T
    return bytes([len(planes)]) + pa.compress(planes.tobytes(), "zstd", asbytes=True)


def _unsqueeze(kind: str, size: int, data: bytes) -> bytes:
    if kind == "taps":
        return data
    planes = pa.decompress(memoryview(data)[1:], size * data[0], "zstd")
    return np.frombuffer(planes, np.uint8).reshape(-1, size).T.tobytes()


def remove_records(connection: Connection, file_id: int) -> list[int]:
    """Returns the intervals in which it had any."""
    query = "delete from odpredict_store.records where file_id = %s returning interval_number"
    return [interval for (interval,) in connection.execute(query, [file_id])]


def file_sizes(connection: Connection, file_id: int) -> list[tuple[int, int, int]]:
    """For each interval of a file, in order: its number, its records, and the entries among them."""
    return connection.execute(
        """select interval_number, sum(size), sum(entries) from odpredict_store.records
           where file_id = %s group by 1 order by 1""",
        [file_id],
    ).fetchall()


def _pages(connection: Connection, table: str, size: str, kind: str, span: Intervals) -> list[range]:
    """Consecutive parts of `span` that hold about PAGE_BYTES each, where a row holds `size`."""
    sizes = connection.execute(
        f"""select interval_number, sum({size}) from odpredict_store.{table}
            where kind = %s and interval_number >= %s and interval_number < %s and {size} is not null
            group by 1 order by 1""",
        [kind, span.start, span.stop],
    )
    pages: list[range] = []
    held = PAGE_BYTES
    for interval, length in sizes:
        first, held = (interval, length) if held >= PAGE_BYTES else (pages.pop().start, held + length)
        pages.append(range(first, interval + 1))
    return pages


def record_pages(connection: Connection, kind: str, span: Intervals) -> Iterator[list[Blob]]:
    """The records that are not sealed, some whole intervals at a time, in the order of time and then of loading."""
    for page in _pages(connection, "records", "case when data is not null then 16 * size end", kind, span):
        rows = connection.execute(
            """select interval_number, file_id, xmin = pg_current_xact_id()::xid, size, data
               from odpredict_store.records
               where kind = %s and interval_number >= %s and interval_number < %s and data is not null order by 1, 2""",
            [kind, page.start, page.stop],
            binary=True,
        )
        yield [Blob(at, file, is_new, _unsqueeze(kind, size, data)) for at, file, is_new, size, data in rows]


def read_tallies(connection: Connection, kind: str, span: Intervals, *, blobs: str = "") -> list[Tally]:
    """`blobs` names what to fetch besides the sums: "counts", or "counts, cells"."""
    rows = connection.execute(
        f"""select interval_number, reach, entries, exits, trips, filled {blobs and ", " + blobs}
            from odpredict_store.tallies
            where kind = %s and interval_number >= %s and interval_number < %s order by 1""",
        [kind, span.start, span.stop],
        binary=True,
    )
    return [Tally(*row) for row in rows]


def whole_tallies(connection: Connection, kind: str, span: Intervals) -> Iterator[Tally]:
    for page in _pages(connection, "tallies", "length(cells)", kind, span):
        yield from read_tallies(connection, kind, page, blobs="counts, cells")


def cells_reaching(connection: Connection, span: Intervals) -> Iterator[tuple[int, bytes]]:
    """The cells of trips files that began before the end of `span` and may end in it."""
    query = """select interval_number, cells from odpredict_store.tallies
               where kind = 'trips' and reach >= %s and interval_number < %s"""
    return connection.cursor().stream(query, [span.start, span.stop], binary=True)


def replace_tallies(connection: Connection, kind: str, gone: Iterable[int], tallies: Sequence[Tally]) -> None:
    connection.execute(
        "delete from odpredict_store.tallies where kind = %s and interval_number = any(%s::integer[])",
        [kind, [*gone, *(tally.interval for tally in tallies)]],
    )
    types = ["text", "int4", "int4", "int8", "int8", "int8", "float4", "bytea", "bytea"]
    copy_rows(connection, "tallies", types, ((kind, *tally) for tally in tallies))


def set_coverage(
    connection: Connection, file_id: int, kind: str, spans: Iterable[range], is_cut_short: bool = False
) -> None:
    connection.execute("delete from odpredict_store.coverage where file_id = %s", [file_id])
    rows = ((file_id, kind, span.start, span.stop, is_cut_short) for span in spans)
    copy_rows(connection, "coverage", ["int8", "text", "int4", "int4", "bool"], rows)


def read_coverage(connection: Connection, day: Intervals) -> list[tuple[str, int, int]]:
    query = "select distinct kind, first, stop from odpredict_store.coverage where first >= %s and first < %s"
    return connection.execute(query, [day.start, day.stop]).fetchall()


def is_cut_short(connection: Connection, day: Intervals) -> bool:
    """Whether every file that covers this whole day is."""
    query = "select bool_and(is_cut_short) from odpredict_store.coverage where first = %s and stop = %s"
    return bool(scalar(connection, query, [day.start, day.stop]))


def read_travellers(connection: Connection, within: range, max_trip_minutes: int) -> tuple[int, bytes] | None:
    return connection.execute(
        """select interval_number, data from odpredict_store.travellers
           where interval_number >= %s and interval_number < %s and max_trip_minutes = %s order by 1 desc limit 1""",
        [within.start, within.stop, max_trip_minutes],
        binary=True,
    ).fetchone()


def forget_travellers(connection: Connection, changed: range) -> None:
    connection.execute(
        "delete from odpredict_store.travellers where interval_number > %s and interval_number < %s",
        [changed.start, changed.stop],
    )


def save_travellers(connection: Connection, interval: Interval, max_trip_minutes: int, data: bytes) -> None:
    """The two before it stay, for a live file that brings some late taps."""
    connection.execute(
        """delete from odpredict_store.travellers where interval_number <> all (array(
               select interval_number from odpredict_store.travellers
               where interval_number < %s order by 1 desc limit 2))""",
        [interval],
    )
    copy_rows(connection, "travellers", ["int4", "int4", "bytea"], [(interval, max_trip_minutes, data)])


def sealed_intervals(connection: Connection, span: Intervals) -> set[int]:
    rows = connection.execute(
        """select distinct interval_number from odpredict_store.records
           where kind = 'taps' and interval_number >= %s and interval_number < %s and data is null""",
        [span.start, span.stop],
    )
    return {interval for (interval,) in rows}


def sealed_with(connection: Connection, file_ids: list[int]) -> dict[int, int]:
    """For each file, how many taps it had in the sealed intervals of these files."""
    rows = connection.execute(
        """select file_id, sum(size) from odpredict_store.records where kind = 'taps' and interval_number in (
               select interval_number from odpredict_store.records where file_id = any(%s) and data is null)
           group by 1""",
        [file_ids],
    )
    return dict(rows.fetchall())


def unseal(connection: Connection, file_ids: list[int]) -> None:
    """Forget every file's part in the sealed intervals of these files."""
    connection.execute(
        """delete from odpredict_store.records where kind = 'taps' and file_id <> all(%(ids)s) and interval_number in (
               select interval_number from odpredict_store.records where file_id = any(%(ids)s) and data is null)""",
        {"ids": file_ids},
    )


def expired_records(connection: Connection, age: timedelta) -> list[tuple[int, int, bool]]:
    """The file and interval of the hashes that are too old, and whether that file covers the interval's whole day."""
    return connection.execute(
        """select distinct file_id, interval_number, exists (
               select from odpredict_store.coverage where coverage.file_id = records.file_id
               and first <= interval_number and interval_number < stop)
           from odpredict_store.records join odpredict_store.files on id = file_id
           where has_cards and loaded_at <= now() - %s""",
        [age],
    ).fetchall()


def seal(connection: Connection, day: Intervals) -> None:
    connection.execute(
        """update odpredict_store.records set data = null, has_cards = false
           where kind = 'taps' and interval_number >= %s and interval_number < %s and data is not null""",
        [day.start, day.stop],
    )


def taps_with_cards(connection: Connection, file_id: int, interval: Interval) -> bytes | None:
    query = """select string_agg(data, '') from odpredict_store.records
               where kind = 'taps' and file_id = %s and interval_number = %s and has_cards"""
    return scalar(connection, query, [file_id, interval])


def strip_cards(connection: Connection, file_id: int, interval: Interval, size: int, entries: int, data: bytes) -> None:
    connection.execute(
        """with gone as (delete from odpredict_store.records
                         where kind = 'taps' and file_id = %(file)s and interval_number = %(interval)s and has_cards)
           insert into odpredict_store.records
           values (%(file)s, 'taps', %(interval)s, %(size)s, %(entries)s, false, %(data)s)""",
        {"file": file_id, "interval": interval, "size": size, "entries": entries, "data": data},
    )
