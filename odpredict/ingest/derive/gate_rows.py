"""The stored rows of counts for a day or two, as arrays over all their intervals."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.ingest import records
from odpredict.ingest.derive.absence import REPORT
from odpredict.ingest.derive.periods import minutes_covered, newest_rows
from odpredict.store.database import Connection
from odpredict.store.records import blobs, ledger

FINEST_STEP = 5
PLACE_SHIFT = np.uint64(40)  # counts have no destination, so those bits of a series hold the interval's place
PLACE_BITS = np.uint64(0xFFF) << PLACE_SHIFT


class Absent(IntEnum):
    """What the files of an interval say of their absent rows. Where they differ, they say nothing."""

    NO_FILE, UNSTATED, ZERO, MISSING = range(4)


@dataclass(frozen=True)
class Rows:
    """Rows of one measure in the order of loading, with the interval's place in each series."""

    rows: np.ndarray
    measure: int
    shape: tuple[int, int]  # intervals and stations
    minutes: int

    def where(self, marks: np.ndarray) -> "Rows":
        return self if marks.all() else self.of(self.rows.compress(marks))

    def of(self, rows: np.ndarray) -> "Rows":
        return Rows(rows, self.measure, self.shape, self.minutes)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's interval and station."""
        return records.series_stations(self.rows["series"])[::-1]

    @cached_property
    def newest(self) -> "Rows":
        return self.where(newest_rows(self.rows)) if len(self.rows) else self

    @cached_property
    def has_devices(self) -> bool:
        return bool(records.series_has_device(self.rows["series"]).any())

    @cached_property
    def marks(self) -> np.ndarray:
        """[T, N] where there are any."""
        marks = np.zeros(self.shape, bool)
        marks[self.cells] = True
        return marks

    def sums(self, parts: int = 1) -> np.ndarray:
        """[T, parts, N]; a row is in the part in which it starts."""
        (intervals, stations), (t, keys) = self.shape, self.cells
        places = (t * parts + self.rows["minute"] // (self.minutes // parts)) * stations + keys
        sums = np.bincount(places, self.rows["values"][:, self.measure], intervals * parts * stations)
        return sums.reshape(intervals, parts, stations)

    def straddles(self, parts: int) -> np.ndarray:
        """[T] whether any row lies in two of so many equal parts."""
        step, starts = self.minutes // parts, self.rows["minute"]
        crossing = starts // step != (starts + self.rows["minutes"] - 1) // step
        return np.bincount(self.cells[0][crossing], minlength=self.shape[0]) > 0

    def steps_covered(self) -> np.ndarray:
        """[T, steps] the five minutes of each interval in which any station has a row."""
        covered = np.zeros(self.shape[0], np.int64)
        np.bitwise_or.at(covered, self.cells[0], minutes_covered(self.rows))
        return self._by_step(covered)

    @cached_property
    def partial(self) -> np.ndarray:
        """[T, N] where a series does not cover its whole interval. For rows that do not overlap."""
        partial = np.zeros(self.shape, bool)
        if (self.rows["minutes"] < self.minutes).any():
            t, reports = self._reports
            partial[t[~reports["is_whole"]], reports["station"][~reports["is_whole"]]] = True
        return partial

    @cached_property
    def reports(self) -> list[np.ndarray]:
        """For each interval. For rows that do not overlap."""
        t, reports = self._reports
        return [reports[start:stop] for start, stop in pairwise(t.searchsorted(np.arange(self.shape[0] + 1)).tolist())]

    @cached_property
    def _reports(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.rows["series"])
        rows = self.rows.take(order.take(np.argsort(self.cells[0].take(order).astype(np.uint16), kind="stable")))
        starts = np.flatnonzero(records.firsts(rows["series"]))
        values, reports = rows["values"][:, self.measure], np.empty(len(starts), REPORT)
        reports["station"], t = records.series_stations(rows["series"][starts])
        covered = np.bitwise_or.reduceat(minutes_covered(rows), starts)
        reports["series"], reports["total"] = rows["series"][starts] & ~PLACE_BITS, np.add.reduceat(values, starts)
        reports["least"] = np.minimum.reduceat(values * np.maximum(FINEST_STEP / rows["minutes"], 1), starts)
        reports["minutes"] = FINEST_STEP * self._by_step(covered).sum(axis=1)
        reports["is_whole"] = covered == (1 << self.minutes) - 1
        return t, reports

    def _by_step(self, covered: np.ndarray) -> np.ndarray:
        return covered[:, None] >> np.arange(0, self.minutes, FINEST_STEP) & (1 << FINEST_STEP) - 1 > 0


class Window:
    """All rows of some consecutive intervals."""

    def __init__(self, connection: Connection, span: Intervals, minutes: int, stations: int) -> None:
        stored = list(blobs.each(connection, "counts", span))
        files = ledger.by_ids(connection, (blob.file_id for blob in stored)) if stored else {}
        stated = {None: Absent.UNSTATED, "zero": Absent.ZERO, "missing": Absent.MISSING}
        policies, sizes = [stated[files[blob.file_id].absent] for blob in stored], [blob.size for blob in stored]
        places = [blob.interval - span.start for blob in stored]
        rows = records.read_periods(stored)
        rows["series"] |= np.repeat(np.array(places, np.uint64), sizes) << PLACE_SHIFT
        by_measure = [Rows(rows, measure, (len(span), stations), minutes) for measure in (0, 1)]
        self.given = [each.where(rows["values"][:, each.measure] >= 0) for each in by_measure]
        self.unknown = [each.where(rows["values"][:, each.measure] == records.UNKNOWN) for each in by_measure]

        self.policy = np.full(len(span), Absent.NO_FILE)  # [T]
        for place, policy in zip(places, policies, strict=True):
            self.policy[place] = policy if self.policy[place] in (Absent.NO_FILE, policy) else Absent.UNSTATED
        self.station_policy = np.full((len(span), stations), Absent.NO_FILE)  # [T, N] that of its latest file
        self.station_policy[by_measure[0].cells] = np.repeat(np.array(policies, int), sizes)
