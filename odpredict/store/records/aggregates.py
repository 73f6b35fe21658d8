"""What all files of taps, of trips or of od add up to in each interval. The table's name is `tallies`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection
from odpredict.store.records.blobs import IN_SPAN, page_spans


class Aggregate(NamedTuple):
    interval: Interval
    reach: Interval  # the latest in which one of its trips ends
    entries: int
    exits: int
    trips: int
    filled: float  # how far into the interval its last record lies, from 0 to 1
    counts: bytes = b""
    cells: bytes = b""


def sums(connection: Connection, kind: str, span: Intervals, *, more: str = "") -> list[Aggregate]:
    """Without the arrays."""
    query = f"""select interval_number, reach, entries, exits, trips, filled {more}
                from odpredict_store.tallies where {IN_SPAN} order by 1"""
    return [Aggregate(*row) for row in connection.execute(query, [kind, span.start, span.stop], binary=True)]


def whole(connection: Connection, kind: str, span: Intervals) -> Iterator[Aggregate]:
    for page in page_spans(connection, "tallies", "length(cells)", kind, span):
        yield from sums(connection, kind, page, more=", counts, cells")


def cells_reaching(connection: Connection, span: Intervals) -> Iterator[tuple[Interval, bytes]]:
    """The cells of trips files that began before the end of `span` and may end in it."""
    query = """select interval_number, cells from odpredict_store.tallies
               where kind = 'trips' and reach >= %s and interval_number < %s"""
    return connection.cursor().stream(query, [span.start, span.stop], binary=True)


def replace(connection: Connection, kind: str, gone: Iterable[Interval], new: Sequence[Aggregate]) -> None:
    query = "delete from odpredict_store.tallies where kind = %s and interval_number = any(%s::integer[])"
    connection.execute(query, [kind, [*gone, *(each.interval for each in new)]])
    names = "kind interval_number reach entries exits trips filled counts cells"
    copy_rows(connection, "tallies", by_column(names, ((kind, *each) for each in new)))
