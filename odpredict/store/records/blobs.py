"""Each file's taps, trips, od or counts, as one packed array for each interval."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection
from odpredict.store.records.packing import compress, decompress

PAGE_BYTES = 16 << 20
IN_SPAN = "kind = %s and interval_number >= %s and interval_number < %s"


class Blob(NamedTuple):
    interval: Interval
    file_id: int
    is_new: bool  # written in this transaction
    size: int
    data: bytes


class Size(NamedTuple):
    interval: Interval
    records: int
    entries: int  # how many of them are not exit taps


def add(connection: Connection, file_id: int, kind: str, blobs: Iterable[tuple[Size, bytes]]) -> bool:
    """False if none came."""
    names, held = "file_id kind interval_number size entries has_cards data", 0
    page: list[tuple] = []
    for size, data in blobs:
        if held > PAGE_BYTES // 4:  # the driver holds all of a COPY that the server has not yet taken
            copy_rows(connection, "records", by_column(names, page))
            page, held = [], 0
        page.append((file_id, kind, *size, kind == "taps", data if kind == "taps" else compress(size.records, data)))
        held += len(data)
    copy_rows(connection, "records", by_column(names, page))
    return bool(page)


def remove(connection: Connection, file_id: int) -> list[Interval]:
    """Returns the intervals in which it had any."""
    query = "delete from odpredict_store.records where file_id = %s returning interval_number"
    return [interval for (interval,) in connection.execute(query, [file_id])]


def sizes(connection: Connection, file_id: int) -> list[Size]:
    query = """select interval_number, sum(size), sum(entries) from odpredict_store.records
               where file_id = %s group by 1 order by 1"""
    return [Size(*row) for row in connection.execute(query, [file_id])]


def page_spans(connection: Connection, table: str, size: str, kind: str, span: Intervals) -> list[Intervals]:
    """Consecutive parts of `span` that hold about PAGE_BYTES each, where a row holds `size`."""
    query = f"""select interval_number, sum({size}) from odpredict_store.{table}
                where {IN_SPAN} and {size} is not null group by 1 order by 1"""
    spans: list[Intervals] = []
    held = PAGE_BYTES
    for interval, length in connection.execute(query, [kind, span.start, span.stop]):
        first, held = (interval, length) if held >= PAGE_BYTES else (spans.pop().start, held + length)
        spans.append(Intervals(first, interval + 1))
    return spans


def pages(connection: Connection, kind: str, span: Intervals) -> Iterator[list[Blob]]:
    """The records that are not sealed, some whole intervals at a time, in the order of time and then of loading."""
    query = f"""select interval_number, file_id, xmin = pg_current_xact_id()::xid, size, data
                from odpredict_store.records where {IN_SPAN} and data is not null order by 1, 2"""
    for page in page_spans(connection, "records", "case when data is not null then 16 * size end", kind, span):
        rows = connection.execute(query, [kind, page.start, page.stop], binary=True)
        yield [Blob._make([*head, data if kind == "taps" else decompress(head[-1], data)]) for *head, data in rows]
