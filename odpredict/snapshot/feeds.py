"""A feed's counts and trips over a timeline, each with the time from which it was known."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from odpredict.snapshot.timeline import NEVER, Timeline

# The lag counts the intervals from entry to exit.
CELL = np.dtype([("origin", "<u2"), ("destination", "<u2"), ("lag", "<u2"), ("trips", "<u2")])
Fetch = Callable[[list[int]], Mapping[int, np.ndarray]]


class Record(NamedTuple):
    """One interval of one feed."""

    interval: int
    steps: np.ndarray  # [parts, stations, 2], negative where missing; it may lack the newest stations
    source: str = "counts"
    has_od: bool = False
    longest_lag: int = 0


class Gap(NamedTuple):
    """A silence that is the feed's fault. It could not be known before the records of the interval `noticed`."""

    station: int | None
    start: int
    end: int
    noticed: int
    lasting: bool


class Feed:
    def __init__(
        self,
        timeline: Timeline,
        stations: int,
        delay_minutes: int | None,
        records: Sequence[Record] = (),
        gaps: Iterable[Gap] = (),
    ) -> None:
        self._timeline, self._delay_minutes, self.is_live = timeline, delay_minutes, delay_minutes is not None
        self.known_from = timeline.known_from(delay_minutes)
        self.parts = np.zeros(len(timeline), np.int64)  # 0 where the feed has no record
        self.has_od = np.zeros(len(timeline), bool)
        self.counts_trips = np.zeros(len(timeline), bool)  # an entry is then known only with its trip's exit
        self.longest_lag = np.zeros(len(timeline), np.int64)
        parts = math.lcm(*{len(record.steps) for record in records})
        self.steps = np.empty((len(timeline) if records else 1, parts, stations, 2), np.float32)
        self.totals = self.steps[:, 0] if parts == 1 else np.empty_like(self.steps[:, 0])
        self._gaps: list[Gap] | None = None
        self.renew(0, records, gaps)

    def has_room_for(self, records: Sequence[Record]) -> bool:
        """Not if they are the feed's first, or finer than all before them."""
        return all(len(self.steps) > 1 and not self.steps.shape[1] % len(record.steps) for record in records)

    def renew(self, start: int, records: Sequence[Record], gaps: Iterable[Gap]) -> None:
        """Replace the records from position `start` on, and all gaps."""
        t, parts = self._timeline.position([record.interval for record in records]), self.steps.shape[1]
        for table, facts in (
            (self.parts, [len(record.steps) for record in records]),
            (self.has_od, [record.has_od for record in records]),
            (self.counts_trips, [record.source == "trips" for record in records]),
            (self.longest_lag, [record.longest_lag for record in records]),
        ):
            table[start:], table[t] = 0, facts
        renewed = self.steps[start:]
        renewed[:] = -1
        for position, record in zip(t.tolist(), records, strict=True):
            spread = parts // len(record.steps)  # a coarser record is spread evenly, which keeps its sum
            values = record.steps if spread == 1 else np.repeat(record.steps / spread, spread, axis=0)
            self.steps[position, :, : values.shape[1]] = values
        renewed[renewed < 0] = np.nan
        if parts > 1:
            renewed.sum(axis=1, out=self.totals[start:])
        if (gaps := list(gaps)) != self._gaps:
            self._mark(gaps)

    def _mark(self, gaps: list[Gap]) -> None:
        timeline, self._gaps = self._timeline, gaps
        self.gap_known_from = np.full((len(timeline) if gaps else 1, self.steps.shape[2]), NEVER, np.int32)
        self.lasting_gap_known_from = self.gap_known_from.copy()
        for gap in gaps:
            start, end = timeline.position([gap.start, gap.end])
            where = slice(start, end), slice(None) if gap.station is None else slice(gap.station, gap.station + 1)
            known = timeline.clock.known_from(gap.noticed, self._delay_minutes)
            for table in (self.gap_known_from, self.lasting_gap_known_from)[: 1 + gap.lasting]:
                np.minimum(table[where], known, out=table[where])


class Cells:
    """Trips by entry interval, fetched when first asked for: at 400 stations, weeks of them are too much to load."""

    def __init__(self, fetch: Fetch) -> None:
        """`fetch` gives the CELL array of each of the intervals that has trips."""
        self._fetch = fetch
        self._held: dict[int, np.ndarray] = {}

    def renew(self, since: int, fetch: Fetch) -> None:
        """Forget the intervals from `since` on."""
        self._fetch, self._held = fetch, {interval: cells for interval, cells in self._held.items() if interval < since}

    def of(self, intervals: list[int]) -> list[np.ndarray]:
        if wanted := sorted(set(intervals) - self._held.keys()):
            self._held |= dict.fromkeys(wanted, np.empty(0, CELL)) | dict(self._fetch(wanted))
        return [self._held[interval] for interval in intervals]
