"""A feed's counts and trips over a timeline, each with the time from which it was known."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from odpredict.snapshot.timeline import NEVER, Timeline

# The lag counts the intervals from entry to exit.
CELL = np.dtype([("origin", "<u2"), ("destination", "<u2"), ("lag", "<u2"), ("trips", "<u2")])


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
        self.is_live = delay_minutes is not None
        self.known_from = timeline.known_from(delay_minutes)
        self.parts = np.zeros(len(timeline), np.int64)  # 0 where the feed has no record
        self.has_od = np.zeros(len(timeline), bool)
        self.counts_trips = np.zeros(len(timeline), bool)  # an entry is then known only with its trip's exit
        self.longest_lag = np.zeros(len(timeline), np.int64)
        t = timeline.position([record.interval for record in records])
        self.parts[t] = [len(record.steps) for record in records]
        self.has_od[t] = [record.has_od for record in records]
        self.counts_trips[t] = [record.source == "trips" for record in records]
        self.longest_lag[t] = [record.longest_lag for record in records]
        self.steps = self._stack(t, records, (len(timeline) if records else 1, stations))
        self.totals = self.steps[:, 0] if self.steps.shape[1] == 1 else self.steps.sum(axis=1)
        gaps = list(gaps) if records else []
        self.gap_known_from = np.full((len(timeline) if gaps else 1, stations), NEVER, np.int32)
        self.lasting_gap_known_from = self.gap_known_from.copy()
        for gap in gaps:
            start, end = timeline.position([gap.start, gap.end])
            where = slice(start, end), slice(None) if gap.station is None else slice(gap.station, gap.station + 1)
            known = timeline.clock.known_from(gap.noticed, delay_minutes)
            for table in (self.gap_known_from, self.lasting_gap_known_from)[: 1 + gap.lasting]:
                np.minimum(table[where], known, out=table[where])

    @staticmethod
    def _stack(t: np.ndarray, records: Sequence[Record], shape: tuple[int, int]) -> np.ndarray:
        """[T, parts, N, 2]. A coarser record is spread evenly, which keeps its sum."""
        parts = math.lcm(*{len(record.steps) for record in records})
        steps = np.full((shape[0], parts, shape[1], 2), -1, np.float32)
        for position, record in zip(t.tolist(), records, strict=True):
            spread = parts // len(record.steps)
            values = record.steps if spread == 1 else np.repeat(record.steps / spread, spread, axis=0)
            steps[position, :, : values.shape[1]] = values
        steps[steps < 0] = np.nan
        return steps


class Cells:
    """Trips by entry interval, fetched when first asked for: at 400 stations, weeks of them are too much to load."""

    def __init__(self, fetch: Callable[[list[int]], Mapping[int, np.ndarray]]) -> None:
        """`fetch` gives the CELL array of each of the intervals that has trips."""
        self._fetch = fetch
        self._held: dict[int, np.ndarray] = {}

    def of(self, intervals: list[int]) -> list[np.ndarray]:
        if wanted := sorted(set(intervals) - self._held.keys()):
            self._held |= dict.fromkeys(wanted, np.empty(0, CELL)) | dict(self._fetch(wanted))
        return [self._held[interval] for interval in intervals]
