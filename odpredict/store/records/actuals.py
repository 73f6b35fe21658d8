"""Writing the counts, cells and gaps that snapshots and views read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import groupby
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.snapshot import Gap
from odpredict.store.binary import by_column, copy_rows, encode_with_nulls
from odpredict.store.database import Connection
from odpredict.store.records.packing import DECIMALS, read_steps, write_steps


class Shape(NamedTuple):
    """What an interval of a feed holds, apart from the numbers."""

    source: str
    stations: int
    has_exits: bool
    has_od: bool = False


class Counts(NamedTuple):
    interval: Interval
    shape: Shape
    steps: np.ndarray  # [parts, stations, 2], -1 where missing
    longest_lag: int = 0


class Totals(NamedTuple):
    counts: np.ndarray  # [intervals, stations, 2], NaN where missing
    sources: list[str | None]


def read_shapes(connection: Connection, clock: Clock, span: Intervals) -> dict[Interval, Shape]:
    rows = connection.execute(
        """select interval_start, source, cardinality(entries), cardinality(exits) > 0, has_od
           from odpredict_store.station_counts where feed = 'cards' and interval_start >= %s and interval_start < %s""",
        [clock.start(span.start), clock.start(span.stop)],
    )
    return {clock.interval(start): Shape(*shape) for start, *shape in rows}


def replace_counts(
    connection: Connection, clock: Clock, feed: str, gone: Iterable[Interval], new: Sequence[Counts]
) -> None:
    query = "delete from odpredict_store.station_counts where feed = %s and interval_start = any(%b::timestamptz[])"
    connection.execute(query, [feed, _starts(clock, {*gone, *(counts.interval for counts in new)})])
    rows = []
    for (shape, _), alike in groupby(new, lambda counts: (counts.shape, counts.steps.shape)):
        own = list(alike)
        steps = np.stack([counts.steps for counts in own]).astype(float, copy=False)
        totals = np.where((steps < 0).any(axis=1), np.nan, steps.sum(axis=1).round(DECIMALS))
        entries, exits = (
            encode_with_nulls(totals[..., 0]),
            encode_with_nulls(totals[:, : shape.has_exits * totals.shape[1], 1]),
        )
        for counts, *arrays, packed in zip(own, entries, exits, write_steps(steps), strict=True):
            rest = len(counts.steps), *packed, shape.has_od, counts.longest_lag
            rows.append((feed, clock.start(counts.interval), shape.source, *arrays, *rest))
    names = "feed interval_start source entries exits parts steps fractional has_od longest_lag"
    copy_rows(connection, "station_counts", by_column(names, rows))


def remove_cells(connection: Connection, clock: Clock, intervals: Iterable[Interval]) -> None:
    query = "delete from odpredict_store.od_cells where interval_start = any(%b::timestamptz[])"
    connection.execute(query, [_starts(clock, intervals)])


def add_cells(connection: Connection, clock: Clock, cells: Mapping[Interval, np.ndarray]) -> None:
    """Each interval's cells are sorted by origin."""
    copy_rows(connection, "od_cells", by_column("interval_start origin cells", _by_origin(clock, cells)))


def append_cells(connection: Connection, clock: Clock, cells: Mapping[Interval, np.ndarray]) -> None:
    """Add trips to intervals that are stored already."""
    if not cells:
        return
    connection.execute(
        """insert into odpredict_store.od_cells select * from unnest(%b::timestamptz[], %b::smallint[], %b::bytea[])
           on conflict (interval_start, origin) do update set cells = od_cells.cells || excluded.cells""",
        [list(column) for column in zip(*_by_origin(clock, cells), strict=True)],
    )
    connection.execute(
        """update odpredict_store.station_counts set longest_lag = greatest(longest_lag, lag), changed_at = now()
           from unnest(%b::timestamptz[], %b::integer[]) as added (start, lag)
           where feed = 'cards' and interval_start = start""",
        [_starts(clock, cells), [int(added["lag"].max()) for added in cells.values()]],
    )


def _by_origin(clock: Clock, cells: Mapping[Interval, np.ndarray]) -> Iterator[tuple[datetime, int, bytes]]:
    for interval, array in cells.items():
        if len(array):
            start, data, origins = clock.start(interval), array.tobytes(), array["origin"]
            firsts = np.flatnonzero(np.append(True, origins[1:] != origins[:-1]))
            edges = [*(firsts * array.itemsize).tolist(), len(data)]
            for origin, first, stop in zip(origins[firsts].tolist(), edges, edges[1:], strict=False):
                yield start, origin, data[first:stop]


def read_totals(connection: Connection, clock: Clock, feed: str, span: Intervals, stations: int) -> Totals:
    totals = np.full((len(span), stations, 2), np.nan, np.float32)
    sources: list[str | None] = [None] * len(span)
    for interval, source, steps in _steps(connection, clock, feed, span):
        place = interval - span.start
        sources[place] = source
        totals[place, : steps.shape[1]] = steps[0] if len(steps) == 1 else np.where(steps.min(0) < 0, -1, steps.sum(0))
    totals[totals < 0] = np.nan
    return Totals(totals, sources)


def read_gate_steps(connection: Connection, clock: Clock, span: Intervals) -> dict[Interval, np.ndarray]:
    return {interval: steps for interval, _, steps in _steps(connection, clock, "gates", span)}


def _steps(connection: Connection, clock: Clock, feed: str, span: Intervals) -> list[tuple[Interval, str, np.ndarray]]:
    rows = connection.execute(
        """select date_part('epoch', interval_start)::bigint, source, steps, parts, fractional
           from odpredict_store.station_counts where feed = %s and interval_start >= %s and interval_start < %s""",
        [feed, clock.start(span.start), clock.start(span.stop)],
        binary=True,
    )
    return [(clock.containing(epoch), source, read_steps(*packed)) for epoch, source, *packed in rows.fetchall()]


def stored_days(connection: Connection, feed: str, since: datetime) -> list[date]:
    rows = connection.execute(
        """select distinct (interval_start at time zone timezone - day_turns::interval)::date
           from odpredict_store.station_counts, odpredict_store.site
           where feed = %s and interval_start >= %s order by 1""",
        [feed, since],
    )
    return [day for (day,) in rows]


def read_gaps(connection: Connection, clock: Clock, feed: str, day: Intervals) -> set[Gap]:
    rows = connection.execute(
        """select station, starts, ends, noticed, lasting from odpredict_store.gaps
           where feed = %s and ends > %s and ends <= %s""",
        [feed, clock.start(day.start), clock.start(day.stop)],
    )
    number = clock.interval
    return {Gap(station, number(start), number(end), number(at), lasting) for station, start, end, at, lasting in rows}


def replace_gaps(connection: Connection, clock: Clock, feed: str, day: Intervals, gaps: Iterable[Gap]) -> None:
    query = "delete from odpredict_store.gaps where feed = %s and ends > %s and ends <= %s"
    connection.execute(query, [feed, clock.start(day.start), clock.start(day.stop)])
    rows = ((feed, gap.station, *_starts(clock, (gap.start, gap.end, gap.noticed)), gap.lasting) for gap in gaps)
    copy_rows(connection, "gaps", by_column("feed station starts ends noticed lasting", rows))


def _starts(clock: Clock, intervals: Iterable[Interval]) -> list[datetime]:
    return [clock.start(interval) for interval in intervals]
