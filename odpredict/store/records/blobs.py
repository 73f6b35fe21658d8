"""Each file's taps, trips, od or counts, as one packed array for each interval."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, scalar
from odpredict.store.records.packing import compress, decompress

PAGE_BYTES = 16 << 20
ALL_TIME = Intervals(Interval(0), Interval(2**31 - 1))
IN_SPAN = "kind = %s and interval_number >= %s and interval_number < %s"
_IN_TURN = "order by interval_number, (select turn from odpredict_store.files where id = file_id), added_at"
_COLUMNS = "interval_number file_id size entries data ids has_cards has_lost_key added_at"


class Blob(NamedTuple):
    interval: Interval
    file_id: int
    size: int  # the number of records
    entries: int  # how many of them are not exits
    data: bytes
    ids: bytes | None = None  # for taps, the digest of each one's record_id
    has_cards: bool = False
    has_lost_key: bool = False
    added_at: datetime | None = None
    superseded: bytes | None = None  # the places of the taps whose id was sent again
    is_new: bool = True  # added in this transaction


class Size(NamedTuple):
    interval: Interval
    records: int
    entries: int


class Ids(NamedTuple):
    """A blob of taps that have ids."""

    address: str  # holds until its row is changed
    interval: Interval
    is_new: bool
    ids: bytes
    superseded: bytes | None


def add(connection: Connection, kind: str, blobs: Iterable[Blob]) -> set[Interval]:
    """Returns their intervals."""
    now, intervals, held = scalar(connection, "select now()"), set(), 0
    page: list[tuple] = []
    for blob in blobs:
        if held > PAGE_BYTES // 4:  # the driver holds all of a COPY that the server has not yet taken
            copy_rows(connection, "records", by_column(f"kind {_COLUMNS}", page))
            page, held = [], 0
        data = blob.data if kind == "taps" else compress(blob.size, blob.data)  # card hashes do not compress
        page.append((kind, *blob._replace(data=data, added_at=blob.added_at or now)[:-2]))
        intervals.add(blob.interval)
        held += len(blob.data)
    copy_rows(connection, "records", by_column(f"kind {_COLUMNS}", page))
    return intervals


def remove(connection: Connection, file_id: int) -> list[Interval]:
    """Returns the intervals in which it had any."""
    query = "delete from odpredict_store.records where file_id = %s returning interval_number"
    return [interval for (interval,) in connection.execute(query, [file_id])]


def sizes(connection: Connection, file_id: int) -> list[Size]:
    query = """select interval_number, sum(size), sum(entries) from odpredict_store.records
               where file_id = %s group by 1 order by 1"""
    return [Size(*row) for row in connection.execute(query, [file_id])]


def intervals_with(connection: Connection, kind: str, span: Intervals) -> list[Interval]:
    query = f"select distinct interval_number from odpredict_store.records where {IN_SPAN} order by 1"
    return [interval for (interval,) in connection.execute(query, [kind, span.start, span.stop])]


def last_before(connection: Connection, kind: str, interval: Interval) -> Interval | None:
    query = "select max(interval_number) from odpredict_store.records where kind = %s and interval_number < %s"
    return scalar(connection, query, [kind, interval])


def intervals_binned_by_exit(connection: Connection) -> set[Interval]:
    query = """select distinct interval_number from odpredict_store.records join odpredict_store.files on id = file_id
               where files.kind = 'od' and binned_by = 'exit' """
    return {interval for (interval,) in connection.execute(query)}


def intervals_of_others(connection: Connection, kind: str, span: Intervals, file_id: int) -> set[Interval]:
    query = f"select distinct interval_number from odpredict_store.records where {IN_SPAN} and file_id <> %s"
    return {interval for (interval,) in connection.execute(query, [kind, span.start, span.stop, file_id])}


def overtaken(connection: Connection, file_id: int) -> set[Interval]:
    """Where a later file may have replaced this one's records. Taps without ids never are."""
    query = """select distinct own.interval_number from odpredict_store.records own
               join odpredict_store.files on id = own.file_id
               where id = %s and (own.kind <> 'taps' or own.superseded is not null) and exists (
                   select from odpredict_store.files later
                   where (later.kind, later.status) = (files.kind, 'loaded') and later.turn > files.turn
                     and later.first_date <= files.last_date and later.last_date >= files.first_date)"""
    return {interval for (interval,) in connection.execute(query, [file_id])}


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


def pages(connection: Connection, kind: str, span: Intervals, file_id: int | None = None) -> Iterator[list[Blob]]:
    """The records that are not sealed, some whole intervals at a time, in the order of time and then of loading."""
    wanted = "data is not null" + (f" and file_id = {file_id:d}" if file_id else "")
    query = f"""select {", ".join(_COLUMNS.split())}, superseded, added_at = now()
                from odpredict_store.records where {IN_SPAN} and {wanted} {_IN_TURN}"""
    for page in page_spans(connection, "records", f"case when {wanted} then 16 * size end", kind, span):
        found = list(map(Blob._make, connection.execute(query, [kind, page.start, page.stop], binary=True)))
        is_packed = kind.endswith("taps")
        yield found if is_packed else [blob._replace(data=decompress(blob.size, blob.data)) for blob in found]


def each(connection: Connection, kind: str, span: Intervals, file_id: int | None = None) -> Iterator[Blob]:
    return (blob for page in pages(connection, kind, span, file_id) for blob in page)


def tap_ids(connection: Connection, span: Intervals) -> list[Ids]:
    """In the order of loading."""
    query = f"""select records.ctid::text, interval_number, added_at = now(), ids, superseded
                from odpredict_store.records where {IN_SPAN} and ids is not null
                order by (select turn from odpredict_store.files where id = file_id), added_at, interval_number"""
    return list(map(Ids._make, connection.execute(query, ["taps", span.start, span.stop], binary=True)))


def taps_at(connection: Connection, address: str) -> bytes:
    query = "select data from odpredict_store.records where ctid = %s::tid"
    return connection.execute(query, [address], binary=True).fetchall()[0][0]


def mark_superseded(connection: Connection, address: str, places: bytes | None) -> None:
    connection.execute("update odpredict_store.records set superseded = %b where ctid = %s::tid", [places, address])
