"""Taps, trips, od and counts: from rows to packed records."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.recfunctions import repack_fields

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.account import Account
from odpredict.ingest.cards import keyed_hash
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.directions import NEITHER, read_directions
from odpredict.ingest.parse.moments import Instants, TimeReader
from odpredict.ingest.parse.periods import PeriodReader
from odpredict.ingest.parse.rows import Rows, mask
from odpredict.ingest.parse.times import NONE
from odpredict.ingest.parse.values import StationNames, plain_id
from odpredict.ingest.records import MOST, NOT_GIVEN, PERIOD, TAP, TRIP, UNKNOWN
from odpredict.settings.files import COLUMNS
from odpredict.store.records.blobs import Size

_TIDES_TAPS = {
    "card": "token_id",
    "time": "event_timestamp",
    "station": "stop_id",
    "direction": "fare_action",
    "passengers": "num_riders",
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
_NUMBERED_PERIOD = np.dtype([*PERIOD.descr, ("row", "<u4")])
_PLACEHOLDERS = ("NULL", "null", "NA", "N/A", "#N/A", "NaN", "nan", "None", "\\N", "-")


@dataclass
class Converter:
    """Turns one file's rows into records, each with its interval."""

    kind: str
    clock: Clock
    times: TimeReader
    names: StationNames
    card_key: bytes = b""
    has_fractions: bool = False

    def __post_init__(self) -> None:
        self._period_reader = PeriodReader(self.times, self.clock)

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
        taps = np.empty(len(seconds), TAP)
        taps["card"], anonymous = _hashed(rows, "card", self.card_key, rows.layout.shared_cards)
        taps["event"] = records.tap_events(seconds, directions, stations, passengers)
        # A card of its own for each: it pairs with nothing, but is the same for an identical tap.
        taps["card"][anonymous] = records.mix(taps["card"][anonymous], taps["event"][anonymous])
        return seconds, taps

    def _trips(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        trips = np.empty(len(rows.ok), TRIP)
        trips["passengers"] = _passengers(rows)
        trips["origin"], trips["destination"] = (rows.stations(end, self.names) for end in ("origin", "destination"))
        entry = self._time_of_day(rows, "entry_time")
        end = self.times.end(rows, "exit_time", entry, "exit_date")
        exits = end.seconds + np.maximum(end.repeat, 0) * (end.seconds < entry.seconds)
        # An entry in an hour that the clock skips was moved an hour on, perhaps past its exit.
        exits = np.where((entry.repeat < 0) & (end.wall >= entry.wall), np.maximum(exits, entry.seconds), exits)
        rows.reject((end.seconds != NONE) & (exits < entry.seconds), "the exit is before the entry")
        trips["entry"], trips["exit"] = entry.seconds, np.where(end.seconds == NONE, 0, exits)
        trips["id"] = _digests(rows, "record_id", NO_SECRET)
        return entry.seconds, trips

    def _time_of_day(self, rows: Rows, name: str) -> Instants:
        start = self.times.start(rows, name)
        if not (start.has_time & rows.ok).any():  # among proper times, a bare date is how spreadsheets show midnight
            rows.reject(rows.ok.copy(), "the time is a bare date. Name the columns of both, as `date` and `time`")
        return start

    def _periods(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        periods = np.empty(len(rows.ok), _NUMBERED_PERIOD)
        is_od = self.kind == "od"
        first = rows.stations("origin" if is_od else "station", self.names)
        second = rows.stations("destination", self.names) if is_od else 0
        periods["series"] = records.series_of(first, second, _digests(rows, "device", NO_SECRET))
        seconds, length, values, is_unknown = self._period_reader.read(rows, periods["series"])
        periods["values"] = np.where(is_unknown, UNKNOWN, np.nan_to_num(values, nan=NOT_GIVEN))
        self.has_fractions |= bool((periods["values"][rows.ok] % 1).any())
        into = seconds - self.clock.epoch(self.clock.containing(seconds))
        periods["minute"], periods["minutes"], periods["row"] = into // 60, length // 60, rows.numbers
        return seconds, periods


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


def settle(kind: str, interval: Interval, held: np.ndarray, account: Account) -> tuple[Size, bytes]:
    """An interval's records as they are stored."""
    if kind in ("od", "counts"):
        held = _without_repeats(held, account)
    entries = int(records.event_is_entry(held["event"]).sum()) if kind == "taps" else len(held)
    return Size(interval, len(held), entries), held.tobytes() if kind in ("taps", "trips") else records.pack_periods(
        held
    )


def _without_repeats(periods: np.ndarray, account: Account) -> np.ndarray:
    """Of the rows for one key and measure the last counts. An earlier one is a duplicate, or contradicts it."""
    lacks = periods["values"] < 0
    when = periods["minute"].astype(np.uint16) << 8 | periods["minutes"] << 2 | lacks[:, 0] << 1 | lacks[:, 1]
    order = np.lexsort((periods["series"][::-1], when[::-1]))
    periods, when = periods[::-1].take(order), when[::-1].take(order)
    last = records.firsts(when, periods["series"])
    if not last.all():
        differs = (periods["values"] != periods["values"][last][np.cumsum(last) - 1]).any(axis=1)
        account.skipped += int((~last & ~differs).sum())
        account.reject(
            periods["row"][differs],
            "a later row has other counts for the same time and place. If they are parts of a sum, name the column "
            "that tells them apart as `device`",
        )
    return repack_fields(periods[last][list(PERIOD.names or ())])
