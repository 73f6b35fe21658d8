"""The intervals for which each file speaks. A span lies within one service day."""

from collections import defaultdict
from collections.abc import Iterable

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, scalar


def write(connection: Connection, file_id: int, kind: str, spans: Iterable[Intervals], is_cut: bool = False) -> None:
    connection.execute("delete from odpredict_store.coverage where file_id = %s", [file_id])
    rows = ((file_id, kind, span.start, span.stop, is_cut) for span in spans)
    copy_rows(connection, "coverage", by_column("file_id kind first stop is_cut_short", rows))


def by_kind(connection: Connection, day: Intervals) -> dict[str, set[Interval]]:
    query = "select distinct kind, first, stop from odpredict_store.coverage where first >= %s and first < %s"
    covered = defaultdict[str, set[Interval]](set)
    for kind, first, stop in connection.execute(query, [day.start, day.stop]):
        covered[kind].update(Intervals(first, stop))
    return covered


def is_cut_short(connection: Connection, day: Intervals) -> bool:
    """Whether every file that covers this whole day is."""
    query = "select bool_and(is_cut_short) from odpredict_store.coverage where first = %s and stop = %s"
    return bool(scalar(connection, query, [day.start, day.stop]))
