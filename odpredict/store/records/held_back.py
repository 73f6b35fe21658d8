"""The passengers in loaded rows of counts that are in no view, as their station lacks another row."""

from collections.abc import Mapping

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection

IN_SPAN = "interval_number >= %s and interval_number < %s"


def read(connection: Connection, span: Intervals) -> dict[Interval, tuple[float, ...]]:
    """Entries and exits."""
    query = f"select interval_number, entries, exits from odpredict_store.held_back where {IN_SPAN}"
    return {interval: tuple(held) for interval, *held in connection.execute(query, [span.start, span.stop])}


def replace(connection: Connection, span: Intervals, held: Mapping[Interval, tuple[float, ...]]) -> None:
    connection.execute(f"delete from odpredict_store.held_back where {IN_SPAN}", [span.start, span.stop])
    rows = ((interval, *own) for interval, own in held.items())
    copy_rows(connection, "held_back", by_column("interval_number entries exits", rows))
