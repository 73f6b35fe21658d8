"""The packed form of ridership records, and array tools that loading and deriving share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.records.blobs import Blob

# `event` packs the rest so that it sorts by time, and within a second exits first. Its lowest bit is free.
TAP = np.dtype([("card", "<u8"), ("event", "<u8")])
SECOND_SHIFT, ENTRY_SHIFT, STATION_SHIFT, PASSENGER_SHIFT = 30, 29, 17, 1
ANONYMOUS = np.uint64(1)  # in the free bit while a file is read: the card is blank or shared
NAMED_TAP = np.dtype([*TAP.descr, ("id", "<u8")])
NOWHERE = 0xFFF  # as an end of a trip that is unknown. With no origin, `entry` is the time of the exit
# An exit of 0 is unknown, and an id of 0 is none.
TRIP = np.dtype(
    [("entry", "<i8"), ("exit", "<i8"), ("id", "<u8"), ("origin", "<u2"), ("destination", "<u2"), ("passengers", "<u2")]
)
# A row of counts or od. `series` is the station or pair with its device, and `minute` counts from the interval's start.
PERIOD = np.dtype([("series", "<u8"), ("minute", "u1"), ("minutes", "u1"), ("values", "<f8", 2)])
WHOLE_PERIOD = np.dtype([*PERIOD.descr[:-1], ("values", "<i4", 2)])  # as rows without fractions are stored
NOT_GIVEN, UNKNOWN = -1, -2  # as values: the row is not about that measure, or says that it is not known
MOST = 0xFFFF  # passengers in one record or cell


def tap_events(seconds: np.ndarray, is_entry: np.ndarray, stations: np.ndarray, passengers: np.ndarray) -> np.ndarray:
    events = seconds << SECOND_SHIFT
    for values, shift in ((is_entry, ENTRY_SHIFT), (stations, STATION_SHIFT), (passengers, PASSENGER_SHIFT)):
        events |= values.astype(np.int64) << shift
    return events.view(np.uint64)


def event_seconds(events: np.ndarray) -> np.ndarray:
    return events.view(np.int64) >> SECOND_SHIFT


def event_is_entry(events: np.ndarray) -> np.ndarray:
    return events & np.uint64(1 << ENTRY_SHIFT) != 0


def event_stations(events: np.ndarray) -> np.ndarray:
    return events.view(np.int64) >> STATION_SHIFT & 0xFFF


def event_passengers(events: np.ndarray) -> np.ndarray:
    return events.view(np.int64) >> PASSENGER_SHIFT & MOST


def series_of(first: np.ndarray, second: np.ndarray | int, devices: np.ndarray | int) -> np.ndarray:
    """Sorts by station or origin, then destination, then device. A device of 0 is none."""
    pair = first.astype(np.uint64) << np.uint64(12) | np.asarray(second).astype(np.uint64)
    return pair << np.uint64(40) | np.asarray(devices, np.uint64) >> np.uint64(24)


def series_stations(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (series >> np.uint64(52)).view(np.int64), (series >> np.uint64(40)).view(np.int64) & 0xFFF


def series_has_device(series: np.ndarray) -> np.ndarray:
    return series << np.uint64(24) != 0


def unpack(blobs: Iterable[bytes | memoryview], dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), dtype)


def to_blob(kind: str, interval: Interval, file_id: int, held: np.ndarray) -> Blob:
    entries = len(held)
    if kind == "taps":
        entries = int(event_is_entry(held["event"]).sum())
        if held.dtype == NAMED_TAP:
            words = held.view("<u8").reshape(-1, 3)
            return Blob(interval, file_id, len(held), entries, words[:, :2].tobytes(), words[:, 2].tobytes(), True)
    elif kind != "trips" and ((whole := held.astype(WHOLE_PERIOD))["values"] == held["values"]).all():
        held = whole
    return Blob(interval, file_id, len(held), entries, held.tobytes(), has_cards=kind == "taps")


def with_records(kind: str, blob: Blob, held: np.ndarray) -> Blob:
    """It keeps its file, its interval, and all that is known of its cards."""
    new = to_blob(kind, blob.interval, blob.file_id, held)
    return blob._replace(size=new.size, entries=new.entries, data=new.data, ids=new.ids)


def of_blobs(kind: str, stored: Iterable[Blob]) -> list[np.ndarray]:
    """Each one's records, as `to_blob` took them."""

    def records_of(blob: Blob) -> np.ndarray:
        if blob.ids:
            words = np.frombuffer(blob.data, "<u8").reshape(-1, 2), np.frombuffer(blob.ids, "<u8")
            return np.column_stack(words).view(NAMED_TAP).ravel()
        if kind in ("taps", "trips"):
            return np.frombuffer(blob.data, TAP if kind == "taps" else TRIP)
        is_whole = len(blob.data) == blob.size * WHOLE_PERIOD.itemsize
        return np.frombuffer(blob.data, WHOLE_PERIOD if is_whole else PERIOD).astype(PERIOD, copy=False)

    return list(map(records_of, stored))


def read_periods(stored: Iterable[Blob]) -> np.ndarray:
    """A new array of them all."""
    stored = list(stored)
    if all(len(blob.data) == blob.size * WHOLE_PERIOD.itemsize for blob in stored):
        return unpack((blob.data for blob in stored), WHOLE_PERIOD).astype(PERIOD)
    return joined(of_blobs("counts", stored), PERIOD).copy()


def joined(parts: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Many times quicker than `np.concatenate` is for records."""
    return unpack((np.ascontiguousarray(part).data for part in parts), dtype)


def firsts(*sorted_keys: np.ndarray) -> np.ndarray:
    """Marks the first of each run of equal keys."""
    marks = np.zeros(len(sorted_keys[0]), bool)
    marks[:1] = True
    for keys in sorted_keys:
        marks[1:] |= keys[1:] != keys[:-1]
    return marks


def ranks(marks: np.ndarray) -> np.ndarray:
    """Each item's place within its run, given the `firsts`."""
    places = np.arange(len(marks))
    return places - np.maximum.accumulate(places * marks)


def groups(keys: np.ndarray, items: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The items of each key, in their order."""
    if len(keys):
        narrow = keys - keys.min()
        order = np.argsort(narrow.astype(np.uint16) if narrow.max() <= MOST else narrow, kind="stable")
        keys, items = keys.take(order), items.take(order)
        starts = np.flatnonzero(firsts(keys)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True):
            yield int(keys[start]), items[start:stop]


def mix(*columns: np.ndarray) -> np.ndarray:
    """A well-spread 64-bit digest of each row (the SplitMix64 finaliser). Not for secrets."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state


def digests(held: np.ndarray) -> np.ndarray:
    """The `mix` of each whole record."""
    words = np.zeros((len(held), -(-held.itemsize // 8)), np.uint64)
    words.view(np.uint8)[:, : held.itemsize] = np.frombuffer(held.tobytes(), np.uint8).reshape(-1, held.itemsize)
    return mix(*words.T)


def occurrences(keys: np.ndarray) -> np.ndarray:
    """How many equal keys come before each."""
    found, ordered = np.zeros(len(keys), np.int64), np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        found[np.argsort(keys, kind="stable")] = ranks(firsts(ordered))
    return found


def numbered(keys: np.ndarray) -> np.ndarray:
    """A digest that tells the first of some equal keys from the second, and is the same in every file."""
    return mix(keys, occurrences(keys))


def runs(intervals: Iterable[Interval], apart: int = 1) -> list[Intervals]:
    """Spans over the intervals, broken where two are more than `apart` from each other."""
    found: list[Intervals] = []
    for interval in sorted(intervals):
        first = found.pop().start if found and interval - found[-1][-1] <= apart else interval
        found.append(Intervals(first, interval + 1))
    return found
