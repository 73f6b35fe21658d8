"""The intervals for which each file speaks. A span lies within one service day."""

from collections import defaultdict
from collections.abc import Iterable

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, scalar


def write(
    connection: Connection,
    file_id: int,
    kind: str,
    spans: Iterable[Intervals],
    is_cut: bool = False,
    measures: list[int] | None = None,
) -> None:
    """`measures` is for counts: twice the key of each station whose entries are covered, and one more for exits."""
    connection.execute("delete from odpredict_store.coverage where file_id = %s", [file_id])
    rows = ((file_id, kind, span.start, span.stop, is_cut, measures) for span in spans)
    copy_rows(connection, "coverage", by_column("file_id kind first stop is_cut_short measures", rows))


def mark_cut_short(connection: Connection, file_id: int) -> None:
    connection.execute("update odpredict_store.coverage set is_cut_short = true where file_id = %s", [file_id])


def of_counts(connection: Connection, span: Intervals, longest: int) -> list[tuple[Intervals, list[int]]]:
    """Where absent rows are zero, and for which measures. No span is longer than `longest`."""
    query = """select first, stop, measures from odpredict_store.coverage
               where kind = 'counts' and first >= %s and first < %s and stop > %s"""
    rows = connection.execute(query, [span.start - longest, span.stop, span.start])
    return [(Intervals(first, stop), measures) for first, stop, measures in rows]


def newest(connection: Connection, kind: str, until: Interval) -> Interval | None:
    """The start of the newest span."""
    query = "select max(first) from odpredict_store.coverage where kind = %s and first <= %s"
    return scalar(connection, query, [kind, until])


def by_kind(connection: Connection, day: Intervals) -> dict[str, set[Interval]]:
    """Of the kinds of card records. An od file that seems to be binned by exit time covers nothing."""
    query = """select distinct coverage.kind, first, stop from odpredict_store.coverage
               join odpredict_store.files on id = file_id
               where first >= %s and first < %s and coverage.kind <> 'counts' and not seems_by_exit"""
    covered = defaultdict[str, set[Interval]](set)
    for kind, first, stop in connection.execute(query, [day.start, day.stop]):
        covered[kind].update(Intervals(first, stop))
    return covered


def is_cut_short(connection: Connection, day: Intervals) -> bool:
    """Whether every file that covers this whole day is."""
    query = """select bool_and(is_cut_short) from odpredict_store.coverage
               where first = %s and stop = %s and kind <> 'counts'"""
    return bool(scalar(connection, query, [day.start, day.stop]))
