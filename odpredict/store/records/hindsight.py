"""The gate counts that only later rows could settle, such as the zeros of a quiet hole."""

from collections.abc import Iterable

from odpredict.domain.axes import Intervals
from odpredict.snapshot.feeds import Hindsight
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection

IN_SPAN = "interval_number >= %s and interval_number < %s"


def read(connection: Connection, span: Intervals) -> list[Hindsight]:
    query = f"select interval_number, station, revealed_by from odpredict_store.hindsight where {IN_SPAN}"
    return list(map(Hindsight._make, connection.execute(query, [span.start, span.stop])))


def replace(connection: Connection, span: Intervals, found: Iterable[Hindsight]) -> None:
    connection.execute(f"delete from odpredict_store.hindsight where {IN_SPAN}", [span.start, span.stop])
    copy_rows(connection, "hindsight", by_column("interval_number station revealed_by", found))
