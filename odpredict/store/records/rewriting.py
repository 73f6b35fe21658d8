"""What `rebuild` and a merge of stations do to whole tables."""

from collections.abc import Iterable, Mapping

from odpredict.domain.axes import Interval
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection
from odpredict.store.records.blobs import Size

ASIDE = "old "  # before a kind, while its rows are being rewritten
DERIVED = ("station_counts", "od_cells", "gaps", "held_back", "hindsight", "travellers", "verdicts", "suspect_counts")


def clear_derived(connection: Connection) -> None:
    """The aggregates of taps are set aside, as those of sealed days cannot be derived again."""
    for table in DERIVED:
        connection.execute(f"delete from odpredict_store.{table}")
    connection.execute("delete from odpredict_store.tallies where kind <> 'taps'")
    connection.execute("update odpredict_store.tallies set kind = %s || kind", [ASIDE])


def set_records_aside(connection: Connection) -> None:
    connection.execute("update odpredict_store.records set kind = %s || kind", [ASIDE])


def drop_those_aside(connection: Connection) -> None:
    for table in ("records", "tallies"):
        connection.execute(f"delete from odpredict_store.{table} where starts_with(kind, %s)", [ASIDE])


def remove_unsealed(connection: Connection, kind: str, intervals: Iterable[Interval]) -> None:
    query = "delete from odpredict_store.records where kind = %s and interval_number = any(%s) and data is not null"
    connection.execute(query, [kind, list(intervals)])


def sealed_sizes(connection: Connection) -> list[tuple[int, Size]]:
    """How many taps each file had in each sealed interval."""
    query = "select file_id, interval_number, size, entries from odpredict_store.records where data is null"
    return [(file_id, Size(*size)) for file_id, *size in connection.execute(query)]


def add_sealed_sizes(connection: Connection, sizes: Iterable[tuple[int, Size]]) -> None:
    rows = ((file_id, "taps", *size, False) for file_id, size in sizes)
    copy_rows(connection, "records", by_column("file_id kind interval_number size entries has_cards", rows))


def cut_files(connection: Connection) -> set[int]:
    query = "select distinct file_id from odpredict_store.coverage where is_cut_short"
    return {file_id for (file_id,) in connection.execute(query)}


def mark_merged(connection: Connection, merges: Mapping[int, int]) -> None:
    """A station that was merged into one of these earlier follows it."""
    query = "update odpredict_store.stations set merged_into = %s where %s in (key, merged_into)"
    connection.cursor().executemany(query, [(into, key) for key, into in merges.items()])
