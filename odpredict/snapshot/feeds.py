"""A feed's counts and trips over a timeline, each with the time from which it was known."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Position
from odpredict.domain.verdicts import Verdict
from odpredict.snapshot.timeline import NEVER, Timeline
from odpredict.snapshot.verdicts import Verdicts

# The lag counts the intervals from entry to exit.
CELL = np.dtype([("origin", "<u2"), ("destination", "<u2"), ("lag", "<u2"), ("trips", "<u2")])
FRACTIONAL_CELL = np.dtype([*CELL.descr[:-1], ("trips", "<f4")])


class Record(NamedTuple):
    """One interval of one feed."""

    interval: Interval
    steps: np.ndarray  # [parts, stations, 2], negative where missing; it may lack the newest stations
    counts_trips: bool = False  # an entry is then known only with its trip's exit
    has_od: bool = False
    longest_lag: int = 0
    changed_at: float = 0  # it changes with the counts and with the trips


class Gap(NamedTuple):
    """A silence that is the feed's fault. It could not be known before the records of the interval `noticed`."""

    station: int | None
    start: Interval
    end: Interval
    noticed: Interval
    lasting: bool


class Hindsight(NamedTuple):
    """A count that could not be known before the records of a later interval, such as a zero between two rows."""

    interval: Interval
    station: int | None
    revealed_by: Interval


class Feed:
    def __init__(
        self,
        timeline: Timeline,
        stations: int,
        delay_minutes: int | None,
        records: Sequence[Record] = (),
        gaps: Sequence[Gap] = (),
        verdicts: Sequence[Verdict] = (),
        hindsight: Sequence[Hindsight] = (),
    ) -> None:
        self.delay_minutes, self.known_from = delay_minutes, timeline.known_from(delay_minutes)
        self.is_live = delay_minutes is not None
        t = timeline.position([record.interval for record in records])

        def by_position(facts: list, dtype: type) -> np.ndarray:
            table: np.ndarray = np.zeros(len(timeline), dtype)
            table[t] = facts
            return table

        self.parts = by_position([len(record.steps) for record in records], np.int64)  # 0 where there is no record
        self.has_od = by_position([record.has_od for record in records], bool)
        self.counts_trips = by_position([record.counts_trips for record in records], bool)
        self.longest_lag = by_position([record.longest_lag for record in records], np.int64)
        self.changed_at = by_position([record.changed_at for record in records], float)

        parts = math.lcm(*{len(record.steps) for record in records})
        self.steps = np.full((len(timeline) if records else 1, parts, stations, 2), -1, np.float32)
        for position, record in zip(t.tolist(), records, strict=True):
            spread = parts // len(record.steps)  # a coarser record is spread evenly, which keeps its sum
            values = record.steps if spread == 1 else np.repeat(record.steps / spread, spread, axis=0)
            self.steps[position, :, : values.shape[1]] = values
        self.steps[self.steps < 0] = np.nan
        self.totals = self.steps[:, 0] if parts == 1 else self.steps.sum(axis=1)

        # [T], and [T, N] or a single row: the first issue that knows a record, and a count, that needed hindsight.
        self.revealed_from = np.zeros(len(timeline), np.int32)
        has_stations = any(each.station is not None for each in hindsight)
        self.count_revealed_from = np.zeros((len(timeline) if has_stations else 1, stations), np.int32)
        known_from = cache(partial(timeline.clock.known_from, delay_minutes=delay_minutes))
        for position, each in zip(timeline.position([each.interval for each in hindsight]), hindsight, strict=True):
            if each.station is None:
                self.revealed_from[position] = known_from(each.revealed_by)
            else:
                self.count_revealed_from[position, each.station] = known_from(each.revealed_by)

        self.verdicts = Verdicts(timeline, stations, delay_minutes, verdicts)
        self.gap_known_from = np.full((len(timeline) if gaps else 1, stations), NEVER, np.int32)
        self.lasting_gap_known_from = self.gap_known_from.copy()
        for gap in gaps:
            where = timeline.between(gap.start, gap.end), slice(None) if gap.station is None else gap.station
            known = known_from(gap.noticed)
            for table in (self.gap_known_from, self.lasting_gap_known_from)[: 1 + gap.lasting]:
                table[where] = np.minimum(table[where], known)

    def agrees_with(self, other: "Feed", before: Position) -> bool:
        def tables(feed: Feed) -> list[np.ndarray]:
            masks = feed.gap_known_from, feed.revealed_from, feed.count_revealed_from
            hidden = (mask.take(np.arange(before), axis=0, mode="clip") for mask in masks)
            return [feed.known_from, feed.parts[:before], feed.changed_at[:before], *hidden]

        is_alike = self.steps.shape[1:] == other.steps.shape[1:] and self.verdicts.agrees_with(other.verdicts, before)
        return is_alike and all(map(np.array_equal, tables(self), tables(other)))


class Cells:
    """Trips by entry interval, fetched when first asked for: at 400 stations, weeks of them are too much to load."""

    def __init__(self, fetch: Callable[[list[Interval]], Mapping[Interval, np.ndarray]]) -> None:
        """`fetch` gives the CELL array of each of the intervals that has trips."""
        self._fetch = fetch
        self._fetched: dict[Interval, np.ndarray] = {}

    def of(self, intervals: list[Interval]) -> list[np.ndarray]:
        if wanted := sorted(set(intervals) - self._fetched.keys()):
            self._fetched |= dict.fromkeys(wanted, np.empty(0, CELL)) | dict(self._fetch(wanted))
        return [self._fetched[interval] for interval in intervals]

    def take_over(self, other: "Cells", intervals: Iterable[Interval]) -> None:
        self._fetched |= {interval: other._fetched[interval] for interval in intervals if interval in other._fetched}
