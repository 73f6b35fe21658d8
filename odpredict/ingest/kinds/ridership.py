"""Taps, trips, od and counts: from rows to packed records."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.cards import keyed_hash
from odpredict.ingest.parse.arrays import mask
from odpredict.ingest.parse.columns import Schema, fold
from odpredict.ingest.parse.directions import NEITHER, read_directions
from odpredict.ingest.parse.moments import Instants, TimeReader
from odpredict.ingest.parse.periods import PeriodReader
from odpredict.ingest.parse.repeated_hour import RepeatedHour
from odpredict.ingest.parse.reshape import PART
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.times import NONE
from odpredict.ingest.parse.values import BadValue, StationNames, plain_id
from odpredict.ingest.readings import device_of_file
from odpredict.ingest.records import MOST, NAMED_TAP, NOT_GIVEN, NOWHERE, TAP, TRIP, UNKNOWN
from odpredict.ingest.settling import READ_PERIOD
from odpredict.settings.files import COLUMNS, FILE_AS_DEVICE

_TIDES_TAPS = {
    "card": "token_id",
    "time": "event_timestamp",
    "station": "stop_id",
    "direction": "fare_action",
    "passengers": "num_riders",
    "record_id": "transaction_id",
}
_TIDES_COUNTS = {
    "interval_start": "time_period_start",
    "interval_end": "time_period_end",
    "station": "stop_id",
    "entries": "total_entries",
    "exits": "total_exits",
}
_START = ("interval_start", "time", "hour", "date")
SCHEMAS = {
    kind: Schema(kind, COLUMNS[kind], required, {name: (other,) for name, other in also_named.items()})
    for kind, required, also_named in (
        ("taps", (("card",), ("time", "hour"), ("station",), ("direction",)), _TIDES_TAPS),
        ("trips", (("origin",), ("destination",), ("entry_time", "time", "hour")), {}),
        ("od", (_START, ("origin",), ("destination",), ("trips",)), {}),
        ("counts", (_START, ("station",), ("entries", "exits", "count")), _TIDES_COUNTS),
    )
}
NO_SECRET = bytes(32)  # ids of records and devices need only be told apart
_PLACEHOLDERS = ("NULL", "null", "NA", "N/A", "#N/A", "NaN", "nan", "None", "\\N", "-")


@dataclass
class Converter:
    """Turns one file's rows into records, each with its interval."""

    kind: str
    clock: Clock
    times: TimeReader
    names: StationNames
    card_key: bytes = b""
    file_name: str = ""
    # What it has seen so far:
    has_fractions: bool = False
    one_ended: int = 0  # trips
    repeats: dict[Interval, Interval] = field(default_factory=dict)  # for a first of two like times, the second
    _tap: np.dtype | None = None

    def __post_init__(self) -> None:
        self._period_reader = PeriodReader(self.times, self.clock)
        self._repeated_hour = RepeatedHour(self.clock)

    def convert(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A value for every row; `rows.ok` tells which of them count."""
        seconds, packed = {"taps": self._taps, "trips": self._trips}.get(self.kind, self._periods)(rows)
        return self.clock.containing(seconds), packed

    def _taps(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        directions = read_directions(rows)
        rows.skip(directions == NEITHER)
        passengers = _passengers(rows)
        stations = rows.stations("station", self.names)
        seconds = self._time_of_day(rows, "time").seconds
        self._tap = self._tap or (NAMED_TAP if _has_tap_ids(rows) else TAP)
        taps = np.empty(len(seconds), self._tap)
        taps["card"], anonymous = _hashed(rows, "card", self.card_key, rows.layout.shared_cards)
        taps["event"] = records.tap_events(seconds, directions, stations, passengers) | anonymous
        if self._tap == NAMED_TAP:
            taps["id"] = _digests(rows, "record_id", NO_SECRET)
        return seconds, taps

    def _trips(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        trips = np.empty(len(rows.ok), TRIP)
        trips["passengers"] = _passengers(rows)
        origins, destinations = (
            self._end(rows, "origin", "entry_time", "time"),
            self._end(rows, "destination", "exit_time"),
        )
        no_origin = rows.ok & (origins == NOWHERE)
        rows.reject(no_origin & (destinations == NOWHERE), "it has neither an origin nor a destination")
        rows.reject(no_origin & ("exit_time" not in rows), "it has neither an origin nor an exit time")
        with _without(rows, no_origin):
            trips["entry"], trips["exit"] = self._entries_and_exits(rows)
        if (no_origin & rows.ok).any():
            with _without(rows, ~no_origin):
                exits = self.times.start(rows, "exit_time").seconds
            trips["entry"][no_origin] = trips["exit"][no_origin] = exits[no_origin]
        trips["origin"], trips["destination"], trips["id"] = (
            origins,
            destinations,
            _digests(rows, "record_id", NO_SECRET),
        )
        self.one_ended += int((rows.ok & (no_origin | (destinations == NOWHERE))).sum())
        return trips["entry"], trips

    def _end(self, rows: Rows, name: str, *times: str) -> np.ndarray:
        """NOWHERE for a blank, and for a word that is no station and stands only in rows that lack this end's time."""
        is_code = np.zeros(len(rows.ok), bool)
        if time := next((each for each in times if each in rows), None):
            column = rows.columns[time]
            is_blank = (
                pc.equal(pc.ascii_trim_whitespace(column), "") if column.type == pa.string() else column.is_null()
            )
            if 0 < pc.sum(is_blank, min_count=0).as_py() < len(column):
                texts = rows.text(name)
                words = set(texts.filter(is_blank).unique().to_pylist())
                words -= set(texts.filter(pc.invert(is_blank)).unique().to_pylist())
                codes = [word for word in words if self._is_no_station(word)]
                is_code = mask(pc.is_in(texts, pa.array(codes, pa.string())))
        with _without(rows, is_code):
            keys = rows.stations(name, self.names, optional=True)
        return np.where(is_code | (keys < 0), NOWHERE, keys)

    def _is_no_station(self, text: str) -> bool:
        try:
            self.names.key(text)
        except BadValue:
            return True
        return False

    def _entries_and_exits(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        entry = self._time_of_day(rows, "entry_time")
        end = self.times.end(rows, "exit_time", entry, "exit_date")
        exits = end.seconds + np.maximum(end.repeat, 0) * (end.seconds < entry.seconds)
        # An entry in an hour that the clock skips was moved an hour on, perhaps past its exit.
        exits = np.where((entry.repeat < 0) & (end.wall >= entry.wall), np.maximum(exits, entry.seconds), exits)
        rows.reject((end.seconds != NONE) & (exits < entry.seconds), "the exit is before the entry")
        return entry.seconds, np.where(end.seconds == NONE, 0, exits)

    def _time_of_day(self, rows: Rows, name: str) -> Instants:
        start = self.times.start(rows, name)
        if not (start.has_time & rows.ok).any():  # among proper times, a bare date is how spreadsheets show midnight
            rows.reject(rows.ok.copy(), "the time is a bare date. Name the columns of both, as `date` and `time`")
        return self._repeated_hour.place(start, rows.ok)

    def _periods(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        periods = np.empty(len(rows.ok), READ_PERIOD)
        is_od = self.kind == "od"
        first = rows.stations("origin" if is_od else "station", self.names)
        second = rows.stations("destination", self.names) if is_od else 0
        periods["series"] = records.series_of(first, second, self._devices(rows))
        # Two names of one station, such as its platforms, are parts of its sum.
        names = ("origin", "destination") if is_od else ("station",)
        periods["part"] = records.mix(*(rows.parse(name, _spelling, 0) for name in (*names, PART)))
        read = self._period_reader.read(rows, records.mix(periods["series"], periods["part"]))
        seconds, length, values, is_unknown = read.seconds, read.length, read.values, read.is_unknown
        periods["values"] = np.where(is_unknown, UNKNOWN, np.nan_to_num(values, nan=NOT_GIVEN))
        self.has_fractions |= bool((periods["values"][rows.ok] % 1).any())
        for row in np.flatnonzero((read.repeat > 0) & rows.ok).tolist():
            first_time, second_time = int(seconds[row]), int(seconds[row] + read.repeat[row])
            self.repeats[self.clock.containing(first_time)] = self.clock.containing(second_time)
        into = seconds - self.clock.epoch(self.clock.containing(seconds))
        periods["minute"], periods["minutes"], periods["row"] = into // 60, length // 60, rows.numbers
        return seconds, periods

    def _devices(self, rows: Rows) -> np.ndarray:
        """A gate is one wherever it is named, so that its rows add to those of the other gates' files."""
        of_file = device_of_file(self.kind, rows.layout, self.file_name)
        if rows.layout.constants.get("device") == FILE_AS_DEVICE:
            return keyed_hash(pa.array([of_file]), NO_SECRET)
        if "device" in rows or not (of_file or rows.shape.has_gates):
            return _digests(rows, "device", NO_SECRET)
        if rows.shape.has_gates:
            return records.mix(rows.parse(PART, _spelling, 0))
        rows.account.note(
            f'Its name says that it is of one device, "{of_file}", so it adds to the files of others. '
            'If it has whole stations, set constants = { device = "all" }.'
        )
        return keyed_hash(pa.array([of_file]), NO_SECRET)


@contextmanager
def _without(rows: Rows, where: np.ndarray) -> Iterator[None]:
    """These rows are neither read nor rejected for a while."""
    waiting = rows.ok & where
    rows.ok &= ~waiting
    yield
    rows.ok |= waiting


def _has_tap_ids(rows: Rows) -> bool:
    """Outside TIDES, a transaction's id may be a whole journey's, or start again at each gate."""
    if "record_id" not in rows or "record_id" in rows.layout.columns:
        return "record_id" in rows
    titles = {name: re.sub("[^a-z]", "", title.lower()) for name, title in rows.titles.items()}
    return titles["record_id"] == "recordid" or titles.get("direction") == "fareaction"


def _spelling(text: str) -> int:
    return zlib.crc32(plain_id(fold(text).replace(" ", "")).encode())


def _passengers(rows: Rows) -> np.ndarray:
    if "passengers" not in rows:
        return np.ones(len(rows.ok), np.uint16)
    passengers = np.nan_to_num(rows.numbers_in("passengers", 0, MOST, whole=True), nan=1)
    rows.skip(passengers == 0)
    return passengers


def _digests(rows: Rows, name: str, key: bytes) -> np.ndarray:
    """The hash of each id, and 0 for a blank one."""
    digests, blank = _hashed(rows, name, key)
    return np.where(blank, np.uint64(0), digests)


def _hashed(rows: Rows, name: str, key: bytes, shared: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The hash of each id, however a spreadsheet spelled it, and which of them are blank or shared."""
    if name not in rows:
        return np.zeros(len(rows.ok), np.uint64), np.ones(len(rows.ok), bool)
    written = pc.ascii_trim_whitespace(rows.text(name))
    data = (written.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if b"+" in data:
        written = _without_exponents(rows, name, written)
    texts = pc.replace_substring_regex(written, r"^(\d+)[.,]0+$", r"\1") if b"." in data or b"," in data else written
    digests = keyed_hash(pc.ascii_ltrim(texts, "0"), key)
    nobody = keyed_hash(pa.array([*_PLACEHOLDERS, *(plain_id(card).lstrip("0") for card in shared)]), key)
    anonymous = np.isin(digests, nobody) | mask(pc.equal(pc.binary_length(texts), 0))
    for pattern in (card for card in shared if "*" in card):
        anonymous |= mask(pc.match_substring_regex(texts, "^" + ".*".join(map(re.escape, pattern.split("*"))) + "$"))
    return digests, anonymous


def _without_exponents(rows: Rows, name: str, texts: pa.Array) -> pa.Array:
    """A spreadsheet writes a long number like 6.02141E+08, which is of use only if all its digits are there."""
    has_exponent = pc.match_substring_regex(texts, r"^\d([.,]\d*)?[eE]\+\d\d?$")
    numbers = [Decimal(text.replace(",", ".")) for text in texts.filter(has_exponent).to_pylist()]
    rounded = mask(has_exponent).copy()
    rounded[rounded] = [int(number.as_tuple().exponent) > 0 for number in numbers]
    rows.reject(rounded, f"{rows.titles[name]} was rounded by a spreadsheet. Export that column as text")
    return pc.replace_with_mask(texts, has_exponent, pa.array([f"{number:f}" for number in numbers], pa.string()))
