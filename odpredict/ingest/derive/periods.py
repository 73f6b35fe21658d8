"""Rows of counts and od at their own resolution: which of them count, and what the gates add up to."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.records import PERIOD, firsts
from odpredict.store.database import Connection
from odpredict.store.records import actuals, blobs
from odpredict.store.records.actuals import Counts, Shape
from odpredict.store.records.blobs import Blob

FINEST_STEP = 5
DEVICE_MEMORY_MINUTES = 60


def _minutes_covered(rows: np.ndarray) -> np.ndarray:
    """A bit for each minute of the interval."""
    return ((np.int64(1) << rows["minutes"]) - 1) << rows["minute"]


def newest_rows(rows: np.ndarray) -> np.ndarray:
    """Marks the rows that count. They come in the order of loading, and a row drops out if a later one overlaps it.

    A sum over devices and the devices' own rows overlap too.
    """
    order = len(rows) - 1 - np.argsort(rows["series"][::-1], kind="stable")
    series, minutes = rows["series"][order], _minutes_covered(rows)[order]
    marks = firsts(series)
    group, rank = np.cumsum(marks) - 1, records.ranks(marks)
    taken, counted = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
    for _, places in records.groups(rank, np.arange(len(rows))):
        counted[order[places]] = minutes[places] & taken[group[places]] == 0
        taken[group[places]] |= minutes[places]
    by_device = records.series_has_device(rows["series"])
    if by_device.any() and not by_device.all():
        _, place = np.unique(records.series_of(*records.series_stations(rows["series"]), 0), return_inverse=True)
        newest_is_device = np.zeros(len(rows), bool)
        newest_is_device[place] = by_device
        counted &= by_device == newest_is_device[place]
    return counted


def replaced_rows(stored: list[Blob], new: np.ndarray) -> Counter[int]:
    """By file, the passengers of one interval's stored rows that `new` would replace with other numbers."""
    old, replaced = records.read_periods(stored), Counter[int]()
    files = np.repeat([blob.file_id for blob in stored], [blob.size for blob in stored])
    for measure in (0, 1):
        is_given, later = old["values"][:, measure] >= 0, new.compress(new["values"][:, measure] >= 0)
        if not is_given.any() or not len(later):
            continue
        earlier = old.compress(is_given)
        both = records.joined((earlier, later), PERIOD)
        before, after = np.pad(newest_rows(earlier), (0, len(later))), newest_rows(both)
        _, place = np.unique(records.series_of(*records.series_stations(both["series"]), 0), return_inverse=True)
        change = np.bincount(place, both["values"][:, measure] * (after.astype(int) - before))
        lost = np.flatnonzero(before & ~after & (np.abs(change) > 1e-6)[place])
        for file_id, passengers in records.groups(files[is_given][lost], both["values"][lost, measure]):
            replaced[file_id] += passengers.sum() or 1e-9
    return replaced


def derive_gates(connection: Connection, clock: Clock, touched: set[Interval], stations: int) -> set[Interval]:
    """Write the gate counts of these intervals again. Returns the intervals written or removed."""
    memory, written = DEVICE_MEMORY_MINUTES // clock.minutes, set[Interval]()
    for run in records.runs(touched, 2 * memory):
        span = Intervals(run.start, run.stop + memory)
        actuals.replace_counts(connection, clock, "gates", span, ())
        for page in _gate_pages(connection, clock, span, stations):
            actuals.replace_counts(connection, clock, "gates", (), page)
        written.update(span)
    return written


def _gate_pages(connection: Connection, clock: Clock, span: Intervals, stations: int) -> Iterator[list[Counts]]:
    memory = DEVICE_MEMORY_MINUTES // clock.minutes
    recent: deque[tuple[int, list[np.ndarray]]] = deque(maxlen=memory)
    for page in blobs.pages(connection, "counts", Intervals(span.start - memory, span.stop)):
        found = []
        for interval, own_blobs in groupby(page, lambda blob: blob.interval):
            rows = records.read_periods(own_blobs)
            by_measure = [rows.compress(rows["values"][:, measure] >= 0) for measure in (0, 1)]
            if interval in span:
                earlier = [devices for at, devices in recent if at >= interval - memory]
                counted = [
                    _complete_rows(own, clock.minutes, [devices[measure] for devices in earlier])
                    for measure, own in enumerate(by_measure)
                ]
                if any(map(len, counted)):
                    steps = _steps(counted, clock.minutes, stations)
                    found.append(Counts(interval, Shape("counts", stations, True), steps))
            recent.append((interval, [own["series"][records.series_has_device(own["series"])] for own in by_measure]))
        yield found


def _complete_rows(rows: np.ndarray, minutes: int, recent_devices: list[np.ndarray]) -> np.ndarray:
    """The rows of the stations whose whole interval is covered, by every device that has lately reported."""
    if not len(rows):
        return rows
    complete = _of_whole_stations(rows.compress(newest_rows(rows)), minutes, recent_devices)
    if len(complete) < len(rows):  # newer rows that cover only a part do not displace an older whole
        stations, done = records.series_stations(rows["series"])[0], records.series_stations(complete["series"])[0]
        rest = rows.compress(~np.isin(stations, done))
        rest = rest.take(np.lexsort((rest["minutes"], ~records.series_has_device(rest["series"]))))
        older = _of_whole_stations(rest.compress(newest_rows(rest)), minutes, recent_devices)
        return records.unpack((complete.tobytes(), older.tobytes()), PERIOD)
    return complete


def _of_whole_stations(rows: np.ndarray, minutes: int, recent_devices: list[np.ndarray]) -> np.ndarray:
    series, place = np.unique(rows["series"], return_inverse=True)
    lacking = series[np.bincount(place, rows["minutes"]) < minutes]
    stations = records.series_stations(rows["series"])[0]
    keep = ~np.isin(stations, records.series_stations(lacking)[0]) if len(lacking) else np.ones(len(rows), bool)
    if recent_devices and (by_device := records.series_has_device(rows["series"])).any():
        silent = np.setdiff1d(np.concatenate(recent_devices), series)
        keep &= ~by_device | ~np.isin(stations, records.series_stations(silent)[0])
    return rows.compress(keep)


def _steps(by_measure: list[np.ndarray], minutes: int, stations: int) -> np.ndarray:
    """[parts, stations, 2] in the finest equal parts that no row straddles."""
    starts = np.concatenate([rows["minute"] for rows in by_measure])
    lasts = starts + np.concatenate([rows["minutes"] for rows in by_measure]) - 1
    lengths = (step for step in range(FINEST_STEP, minutes + 1) if minutes % step == 0)
    step = next(step for step in lengths if (starts // step == lasts // step).all())
    steps = np.full((minutes // step, stations, 2), -1.0)
    for measure, rows in enumerate(by_measure):
        keys = records.series_stations(rows["series"])[0]
        places = (rows["minute"] // step).astype(np.intp) * stations + keys
        sums = np.bincount(places, rows["values"][:, measure], steps[..., 0].size).reshape(-1, stations)
        steps[:, keys, measure] = sums[:, keys]
    return steps
