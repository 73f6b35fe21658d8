"""Publishing the cards feed: for each interval, the aggregates of one of taps, trips and od."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.derive.aggregates import Changes
from odpredict.ingest.derive.cells import NO_CELLS, NO_EXIT, keys_of, make_cells
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection
from odpredict.store.records import actuals, aggregates, coverage
from odpredict.store.records.actuals import Counts, Shape
from odpredict.store.records.packing import DECIMALS, cell_trips

SOURCES = ("taps", "trips", "od")
HELD_CELLS = 2_000_000


@dataclass
class Publisher:
    connection: Connection
    clock: Clock
    stations: int
    longest_lag: int  # of a trip that is made from taps

    def publish(self, changes: Changes, recorded: Iterable[Interval]) -> set[date]:
        """Write what has changed, also in the coverage of days whose records came or went.

        Returns the days that are different now.
        """
        touched = {*changes.intervals, *(interval for interval, _ in changes.added), *recorded}
        added = defaultdict(list)
        for interval, cells in changes.added:
            added[interval].append(cells)
        different = set()
        for day in sorted({self.clock.day(interval) for interval in touched}):
            span = self.clock.whole_day(day)
            plan, stored = self._plan(span), actuals.read_shapes(self.connection, self.clock, span)
            stale = {
                each
                for each in plan.keys() | stored.keys()
                if each in changes.intervals or plan.get(each) != stored.get(each)
            }
            if stale:
                different.add(day)
                actuals.remove_cells(self.connection, self.clock, stale & stored.keys())
                self._write({interval: plan[interval] for interval in stale & plan.keys()}, stale - plan.keys())
            grown = (each for each in added.keys() & plan.keys() - stale if plan[each].source == "taps")
            actuals.append_cells(self.connection, self.clock, {each: _joined(added[each]) for each in grown})
        return different

    def _plan(self, day: Intervals) -> dict[Interval, Shape]:
        """Each day uses one OD source: the one with the most passengers. The next fills in before and after it."""
        covered, ranked = coverage.by_kind(self.connection, day), []
        for kind in covered:
            found = aggregates.sums(self.connection, kind, day)
            entries, exits, trips = np.reshape([(e.entries, e.exits, e.trips) for e in found], (-1, 3)).sum(0).tolist()
            if kind == "taps" and not trips:  # the day's only trips may end on the next
                after = aggregates.sums(self.connection, kind, Intervals(day.stop, day.stop + self.longest_lag))
                exits, trips = exits + (ended := sum(each.trips for each in after)), ended
            has_exits = 2 * exits >= max(entries, 1) if kind == "trips" else exits > 0
            shape = Shape(kind, self.stations, has_exits, kind != "taps" or trips > 0)
            active = Intervals(found[0].interval, max(each.reach for each in found) + 1) if found else ()
            ranked.append(((not shape.has_od, -entries, SOURCES.index(kind)), shape, active))
        ranked.sort(key=lambda source: source[0])
        plan: dict[Interval, Shape] = {}
        for only_active in (False, True):
            for _, shape, active in reversed(ranked):
                plan |= {each: shape for each in covered[shape.source] if each in active or not only_active}
        return plan

    def _write(self, plan: dict[Interval, Shape], gone: set[Interval]) -> None:
        rows, held, size = [], {}, 0
        for source in {shape.source for shape in plan.values()}:
            wanted = {interval for interval, shape in plan.items() if shape.source == source}
            for interval, counts, cells in self._read(source, wanted):
                if not plan[interval].has_exits:
                    counts[:, 1] = -1
                rows.append(Counts(interval, plan[interval], counts[None], int(cells["lag"].max(initial=0))))
                held[interval], size = cells, size + len(cells)
                if size > HELD_CELLS:
                    actuals.add_cells(self.connection, self.clock, held)
                    held, size = {}, 0
        actuals.add_cells(self.connection, self.clock, held)
        actuals.replace_counts(self.connection, self.clock, "cards", gone, rows)

    def _read(self, source: str, wanted: set[Interval]) -> Iterator[tuple[Interval, np.ndarray, np.ndarray]]:
        """Each interval's counts, and its cells by entry."""
        span = Intervals(min(wanted), max(wanted) + 1)
        counts = np.zeros((len(span), self.stations, 2))
        if source == "trips":
            for interval, data in aggregates.cells_reaching(self.connection, span):
                cells = np.frombuffer(data, CELL)
                places = interval - span.start + cells["lag"].astype(np.intp)
                inside = (cells["lag"] != NO_EXIT) & (places >= 0) & (places < len(span))
                np.add.at(counts[..., 1], (places[inside], cells["destination"][inside]), cells["trips"][inside])
        ahead = self.longest_lag if source == "taps" else 0
        due = sorted(wanted, reverse=True)
        pieces: dict[Interval, list[np.ndarray]] = defaultdict(list)

        def finished(before: float) -> Iterator[tuple[Interval, np.ndarray, np.ndarray]]:
            while due and due[-1] + ahead < before:
                interval = due.pop()
                yield interval, counts[interval - span.start], _joined(pieces.pop(interval, []))

        for aggregate in aggregates.whole(self.connection, source, Intervals(span.start, span.stop + ahead)):
            yield from finished(aggregate.interval)
            cells = np.frombuffer(aggregate.cells, CELL)
            if source == "od":  # the aggregate's own counts lack the fractions
                entries = np.bincount(cells["origin"], cell_trips(cells), self.stations)
                counts[aggregate.interval - span.start, :, 0] = entries.round(DECIMALS)
            elif aggregate.interval in span:
                own = np.frombuffer(aggregate.counts, "<i4").reshape(-1, 2)
                counts[aggregate.interval - span.start, : len(own)] += own
            if source == "trips":
                cells = cells.compress(cells["origin"] != records.NOWHERE)
                cells["lag"][cells["lag"] == NO_EXIT] = 0
            for lag, part in records.groups(cells["lag"], cells) if ahead else [(0, cells)]:
                if aggregate.interval - lag in wanted:
                    pieces[aggregate.interval - lag].append(part)
        yield from finished(np.inf)


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    if len(pieces) <= 1:
        return pieces[0] if pieces else NO_CELLS
    cells = records.joined(pieces, CELL)
    return make_cells(keys_of(cells), cells["trips"])
