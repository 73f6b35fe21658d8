"""Columns of dates and times, as instants."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.parse import times
from odpredict.ingest.parse.rows import Reading, Rows, mask, view
from odpredict.ingest.parse.times import DAY_SECONDS, NONE, Moment
from odpredict.ingest.parse.values import BadValue, is_blank, plain_id

TIME_FIELDS = ("date", "time", "entry_time", "exit_time", "exit_date", "interval_start", "interval_end", "start", "end")
DATE_FIELDS = ("opened_on", "closed_on")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
CLOCK = re.compile(r"\d\d:\d\d(:\d\d)?")
ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<offset>Z|[+-]\d\d(:?\d\d)?)?")


class Instants(NamedTuple):
    seconds: np.ndarray  # NONE where blank
    wall: np.ndarray  # as written, whatever the zone
    repeat: np.ndarray  # how much later the clock shows this time again; negative in an hour that it skips
    has_time: np.ndarray  # false for a bare date


class Parts(NamedTuple):
    """A column as it is written, in seconds. Each part may be NONE."""

    midnight: np.ndarray  # of the date
    seconds: np.ndarray  # after it
    offset: np.ndarray  # from UTC


class TimeReader:
    """Reads the times of one file."""

    def __init__(self, reading: Reading, clock: Clock) -> None:
        self._reading, self._clock = reading, clock
        self._widths: dict[str, int] = {}
        self._zone = ZoneInfo(reading.layout.timezone) if reading.layout.timezone else clock.zone

    def start(self, rows: Rows, name: str) -> Instants:
        """A row's main time: the named column, or `date` with `time` or with `hour`."""
        name = next((each for each in (name, "time", "hour") if each in rows), "date")
        midnight, seconds, offset = self._parts(rows, name)
        # A spreadsheet may put a time of day on a date in 1899.
        if "date" in rows and name != "date" and (undated := midnight < times.EARLIEST).any():
            midnight = np.where(undated, self._parts(rows, "date").midnight, midnight)
            rows.reject(seconds == NONE, f"{rows.titles[name]} is blank")
        rows.reject((midnight == NONE) & (seconds == NONE), f"{rows.titles[name]} is blank")
        rows.reject(midnight == NONE, f"{rows.titles[name]} has no date. Name the column that holds it as `date`")
        return self._instants(rows, name, Parts(midnight, seconds, offset))

    def end(self, rows: Rows, name: str, start: Instants, date_name: str = "") -> Instants:
        """A time of day alone is the next such time after the start."""
        if name not in rows:
            return Instants(np.full(len(rows.ok), NONE), start.wall, np.zeros(len(rows.ok), int), ~rows.ok)
        midnight, seconds, offset = self._parts(rows, name)
        if (undated := (midnight == NONE) & (seconds != NONE)).any():
            is_next_day = seconds + np.maximum(start.repeat, 0) < start.wall % DAY_SECONDS
            implied = (start.wall // DAY_SECONDS + is_next_day) * DAY_SECONDS
            given = self._parts(rows, date_name).midnight if date_name in rows else implied
            midnight = np.where(undated, np.where(given == NONE, implied, given), midnight)
        return self._instants(rows, name, Parts(midnight, seconds, offset))

    def whole_days(self, start: Instants, end: Instants) -> tuple[np.ndarray, np.ndarray]:
        """From one bare date to another means those service days, the last one included."""
        starts, ends = start.seconds.copy(), end.seconds.copy()
        for row in np.flatnonzero(~start.has_time & ~end.has_time & (starts != NONE) & (ends != NONE)):
            first, last = (times.EPOCH.date() + timedelta(seconds=int(each.wall[row])) for each in (start, end))
            starts[row] = self._clock.start(self._clock.whole_day(first).start).timestamp()
            ends[row] = self._clock.start(self._clock.whole_day(last).stop).timestamp()
        return starts, ends

    def dates(self, rows: Rows, name: str) -> list[str | None]:
        """In ISO form."""
        if name not in rows:
            return [None] * len(rows.ok)
        midnight, seconds, _ = self._parts(rows, name)
        rows.reject((midnight == NONE) & (seconds != NONE), f"{rows.titles[name]} has no date")
        days = (midnight + np.maximum(seconds, 0)) // DAY_SECONDS
        return [str(np.datetime64(day, "D")) if day > NONE // DAY_SECONDS // 2 else None for day in days.tolist()]

    def _instants(self, rows: Rows, name: str, parts: Parts) -> Instants:
        midnight, seconds, offset = parts
        wall = midnight + np.maximum(seconds, 0)
        valid = (wall >= times.EARLIEST) & (wall < times.LATEST)
        if not valid.all():
            rows.reject(~valid & (midnight != NONE), f"{rows.titles[name]} is not between 1971 and 2200")
            wall = np.where(valid, wall, wall[valid][0] if valid.any() else times.EARLIEST)
        local, repeat = times.zone_offsets(wall, self._zone)
        if (given := offset != NONE).any():
            local, repeat = np.where(given, offset, local), np.where(given, 0, repeat)
        instants = wall - local if valid.all() else np.where(valid, wall - local, NONE)
        return Instants(instants, wall, repeat, seconds != NONE)

    def _parts(self, rows: Rows, name: str) -> Parts:
        column, is_undated = rows.columns[name], False
        if name == "hour":
            return Parts(*rows.parse(name, self._hour, Moment()).T)
        if pa.types.is_timestamp(column.type) and column.type.tz and name in ("date", *DATE_FIELDS):
            column = pc.local_timestamp(column)
        if not pa.types.is_timestamp(column.type):
            texts = rows.text(name)
            is_undated = bool(len(texts) and CLOCK.fullmatch(texts[0].as_py()))
            column = _as_timestamps(pc.binary_replace_slice(texts, 0, 0, "1970-01-01 ") if is_undated else texts)
            column = column if pa.types.is_timestamp(column.type) else texts
        if pa.types.is_timestamp(column.type):
            whole = view(column, np.int64) // PER_SECOND[column.type.unit]
            seconds, offset = whole % DAY_SECONDS, np.broadcast_to(0 if column.type.tz else NONE, whole.shape)
            parts = Parts(np.broadcast_to(NONE, whole.shape) if is_undated else whole - seconds, seconds, offset)
            if not column.null_count:
                return parts
            rest = np.flatnonzero(mask(column.is_null()))
            table = np.column_stack(parts)
            table[rest] = self._spelled(rows, name, pc.if_else(column.is_null(), rows.text(name), ""))[rest]
            return Parts(*table.T)
        return Parts(*self._spelled(rows, name, column).T)

    def _spelled(self, rows: Rows, name: str, texts: pa.Array) -> np.ndarray:
        self._widths.setdefault(name, pc.max(pc.binary_length(texts)).as_py() or 0)

        def undivided(text: str) -> Moment:
            if "date" in rows and name != "date" and 0 < len(text.strip().partition(".")[0]) <= 6 and "/" not in text:
                with suppress(BadValue):
                    return times.parse_bare_time(text, self._widths[name])
            return times.parse_date(text, self._date_order)

        encoded = pc.dictionary_encode(texts)
        split = pc.extract_regex(encoded.dictionary, times.DATE_AND_TIME)
        dates, clocks = split.flatten()
        day = rows.parse(name, undivided, Moment(), pc.coalesce(dates, encoded.dictionary).take(encoded.indices))
        clock = rows.parse(name, times.parse_time_of_day, Moment(), clocks.fill_null("").take(encoded.indices))
        return np.where(clock == NONE, day, clock)

    @staticmethod
    def _hour(text: str) -> Moment:
        return Moment() if is_blank(text) else times.parse_time_of_day(plain_id(text.strip()))

    def _date_order(self, text: str, year_is_last: bool) -> str:
        given = self._reading.layout.date_order
        if given and not (given == "ymd" and year_is_last):
            return given
        if "." in text:
            return "dmy"
        if (year_is_last or "/" in text) and len(self._orders_seen) == 1:
            return next(iter(self._orders_seen))
        first, second, _ = map(int, re.findall(r"\d+", text))
        if min(first, second) > 12 and year_is_last:
            raise BadValue(times.NOT_A_TIME)
        if first == second and year_is_last:
            return "dmy"
        raise InputError(
            f'the date "{text}" is ambiguous, as the day or the month may come first. Say which in odpredict.toml: '
            f'[files.{self._reading.schema.kind}] date_order = "dmy", "mdy" or "ymd"'
        )

    @cached_property
    def _orders_seen(self) -> set[str]:
        """What the whole file shows: a 13 can only be a day."""
        orders = set()
        for rows in replace(self._reading, account=Account(), only=None, parsed={}):
            for name in rows.columns.keys() & {*TIME_FIELDS, *DATE_FIELDS}:
                found = pc.extract_regex(rows.text(name).unique(), r"^\D*(?P<pair>\d\d?[/ -]\d\d?)[/ -]\d")
                for pair in found.flatten()[0].drop_null().unique().to_pylist():
                    first, second = map(int, re.findall(r"\d+", pair))
                    if min(first, second) <= 12 < max(first, second) <= 31:
                        orders.add("dmy" if first > second else "mdy")
        return orders


def _as_timestamps(texts: pa.Array) -> pa.Array:
    """The quick way for ISO times: null where a cell is spelled otherwise, and the texts themselves if most are."""
    sample = next(filter(None, map(ISO.fullmatch, texts[:20].to_pylist())), None)
    if sample is None:
        return texts
    target = pa.timestamp("ns" if sample[2] else "s", "UTC" if sample["offset"] else None)
    with suppress(pa.ArrowInvalid):
        lengths = pc.binary_length(texts)
        alike = pc.equal(lengths, len(sample[0]))
        return (texts if alike.true_count == len(texts) else pc.if_else(alike, texts, None)).cast(target)
    return texts
