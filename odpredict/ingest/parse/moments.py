"""Columns of dates and times, as instants."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.domain.clock import Clock
from odpredict.ingest.account import Account
from odpredict.ingest.parse import times
from odpredict.ingest.parse.arrays import as_text, mask, view
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.symptoms import check_business_dates
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, NONE, Moment
from odpredict.ingest.parse.values import Ambiguous, BadValue, is_blank, plain_id

TIME_FIELDS = ("date", "time", "entry_time", "exit_time", "exit_date", "interval_start", "interval_end", "start", "end")
DATE_FIELDS = ("opened_on", "closed_on")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
CLOCK = re.compile(r"\d\d:\d\d(:\d\d)?")
ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<offset>Z|[+-]\d\d(:?\d\d)?)?")
MAYBE_BAND = re.compile(r"\S+ \d\d:\d\d-")
NUMBER = r"^\s*\d+([.,]\d+)?\s*$"
TYPED = re.compile(r"\d{4}-\d\d?-\d|\d\d?:\d\d:\d\d")  # how a workbook's dates and times arrive, whatever they show
IN_UTC = re.compile(r"(?<![a-z])(utc|gmt)(?![a-z]| ?[+-])", re.IGNORECASE)


class Instants(NamedTuple):
    seconds: np.ndarray  # NONE where blank
    wall: np.ndarray  # as written, whatever the zone
    repeat: np.ndarray  # how much later the clock shows this time again; negative in an hour that it skips
    has_time: np.ndarray  # false for a bare date
    length: np.ndarray  # of a band such as 07:00-08:00, and else NONE


class Parts(NamedTuple):
    """A column as it is written, in seconds. Each part may be NONE."""

    midnight: np.ndarray  # of the date
    seconds: np.ndarray  # after it
    offset: np.ndarray  # from UTC
    length: np.ndarray


class TimeReader:
    """Reads the times of one file."""

    def __init__(self, reading: Reading, clock: Clock) -> None:
        self._reading, self._clock = reading, clock

    def start(self, rows: Rows, name: str) -> Instants:
        """A row's main time: the named column, or `date` with `time` or with `hour`."""
        name = next((each for each in (name, "time", "hour") if each in rows), "date")
        parts, title = self._parts(rows, name), rows.titles[name]
        is_blank = (parts.midnight == NONE) & (parts.seconds == NONE)
        on_business_date: np.ndarray | bool = "date" not in rows or name == "date"
        # A spreadsheet may put a time of day on a date in 1899.
        if not on_business_date and (undated := parts.midnight < times.EARLIEST).any():
            dates = np.where(undated & ~is_blank, self._parts(rows, "date").midnight, parts.midnight)
            parts, on_business_date = parts._replace(midnight=dates), undated
        rows.reject(is_blank, f"{title} is blank")
        rows.reject(
            (parts.midnight == NONE) & ~is_blank, f"{title} has no date. Name the column that holds it as `date`"
        )
        if np.any(on_business_date) and rows.layout.day_starts is None:
            check_business_dates(rows, parts.midnight, parts.seconds, self._clock)
        return self._instants(rows, name, _on_calendar_dates(rows, parts, on_business_date))

    def end(self, rows: Rows, name: str, start: Instants, date_name: str = "") -> Instants:
        """A time of day alone is the next such time after the start."""
        if name not in rows:
            blank = np.full(len(rows.ok), NONE)
            return Instants(blank, start.wall, np.zeros(len(rows.ok), int), ~rows.ok, blank)
        parts = self._parts(rows, name)
        # A spreadsheet may put a time of day on a date in 1899, but midnight on such a date is a placeholder.
        is_undated = (parts.midnight < 0) & (parts.seconds >= (parts.midnight != NONE))
        if date_name in rows and is_undated.any():
            parts = parts._replace(midnight=np.where(is_undated, self._parts(rows, date_name).midnight, parts.midnight))
        if rows.layout.day_starts:
            parts = _on_calendar_dates(rows, parts, parts.midnight + parts.seconds < start.wall)
        if (is_implied := is_undated & (parts.midnight < times.EARLIEST)).any():
            seconds = parts.seconds % DAY_SECONDS  # 24:10 is 00:10
            is_next_day = seconds + np.maximum(start.repeat, 0) < start.wall % DAY_SECONDS
            implied = (start.wall // DAY_SECONDS + is_next_day) * DAY_SECONDS - (parts.seconds - seconds)
            parts = parts._replace(midnight=np.where(is_implied, implied, parts.midnight))
        return self._instants(rows, name, parts)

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
        midnight, seconds, *_ = self._parts(rows, name)
        rows.reject((midnight == NONE) & (seconds != NONE), f"{rows.titles[name]} has no date")
        days = (midnight + np.maximum(seconds, 0)) // DAY_SECONDS
        return [str(np.datetime64(day, "D")) if day > NONE // DAY_SECONDS // 2 else None for day in days.tolist()]

    def _instants(self, rows: Rows, name: str, parts: Parts) -> Instants:
        midnight, seconds, offset, length = parts
        wall = midnight + np.maximum(seconds, 0)
        valid = (wall >= times.EARLIEST) & (wall < times.LATEST)
        if not valid.all():
            rows.reject(~valid & (midnight != NONE), f"{rows.titles[name]} is not between 1971 and 2200")
            wall = np.where(valid, wall, wall[valid][0] if valid.any() else times.EARLIEST)
        local, repeat = times.zone_offsets(wall, self._zone(rows, name))
        if (given := offset != NONE).any():
            local, repeat = np.where(given, offset, local), np.where(given, 0, repeat)
        instants = wall - local if valid.all() else np.where(valid, wall - local, NONE)
        return Instants(instants, wall, repeat, seconds != NONE, length)

    def _zone(self, rows: Rows, name: str) -> ZoneInfo:
        zone = rows.layout.timezone or (IN_UTC.search(rows.titles[name]) and "UTC")
        return ZoneInfo(zone) if zone else self._clock.zone

    def _parts(self, rows: Rows, name: str) -> Parts:
        column, is_undated = rows.columns[name], False
        is_date = name in ("date", "exit_date", *DATE_FIELDS)
        formats = times.formats_for(rows.layout.time_format or "", is_date=is_date)
        if pa.types.is_timestamp(column.type) and column.type.tz and is_date:
            column = pc.local_timestamp(column)
        if pa.types.is_string(column.type) and (not formats or formats[0].startswith(("%Y-%m-%d", "%H:%M"))):
            is_undated = bool(len(column) and CLOCK.fullmatch(column[0].as_py()))
            typed = _as_timestamps(pc.binary_replace_slice(column, 0, 0, "1970-01-01 ") if is_undated else column)
            column = column if typed is None else typed
        if not pa.types.is_timestamp(column.type):
            return Parts(*self._spelled(rows, name, column, formats).T)
        whole = view(column, np.int64) // PER_SECOND[column.type.unit]
        seconds, none = whole % DAY_SECONDS, np.broadcast_to(NONE, whole.shape)
        offset = np.broadcast_to(0, whole.shape) if column.type.tz else none
        parts = Parts(none if is_undated else whole - seconds, seconds, offset, none)
        if not column.null_count:
            return parts
        rest = np.flatnonzero(mask(column.is_null()))
        table = np.column_stack(parts)
        table[rest] = self._spelled(rows, name, pc.if_else(column.is_null(), rows.text(name), ""), formats)[rest]
        return Parts(*table.T)

    def _spelled(self, rows: Rows, name: str, column: pa.Array, formats: list[str]) -> np.ndarray:
        """A Moment for each row."""
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        texts = as_text(encoded.dictionary)

        @cache
        def is_all_numbers() -> bool:
            return bool(2 * pc.match_substring_regex(texts, NUMBER).true_count >= len(texts))

        def whole(text: str) -> Moment:
            text = plain_id(text.strip()) if "+0" in text else text  # a spreadsheet's 7E+00
            if re.match(NUMBER, text, re.ASCII):
                try:
                    return times.parse_number_as_time(text.strip(), beside_date="date" in rows and name != "date")
                except Ambiguous as fault:  # among proper times, it spoils only its row
                    raise fault if is_all_numbers() else BadValue(times.NOT_A_TIME) from None
            return times.parse_written(text, lambda *cell: self._date_order(rows, *cell))

        def formatted(text: str) -> Moment:
            for codes in formats:
                with suppress(BadValue):
                    return times.parse_as(text, codes)
            if not (is_blank(text) or TYPED.match(text)):
                raise BadValue(f'does not fit the time_format "{formats[0]}"')
            return whole(text)

        if formats:
            moments = rows.parse(name, formatted, Moment(), encoded)
        elif (split := pc.extract_regex(texts, times.DATE_AND_TIME)).null_count == len(texts):
            moments = rows.parse(name, whole, Moment(), encoded)
        else:
            dates, clocks = split.flatten()
            dates, clocks = pc.dictionary_encode(pc.coalesce(dates, texts)), pc.dictionary_encode(clocks.fill_null(""))
            day = rows.parse(name, whole, Moment(), dates.take(encoded.indices))
            clock = rows.parse(name, times.parse_time_of_day, Moment(), clocks.take(encoded.indices))
            moments = np.where(clock == NONE, day, clock)
        self._settle_bands(rows, name, Parts(*moments.T))
        return moments

    def _settle_bands(self, rows: Rows, name: str, parts: Parts) -> None:
        """07:00-08:00 is a band, or a time eight hours behind UTC. A column has two offsets at most."""
        is_band = parts.length != NONE
        if not (is_either := is_band & (parts.offset != NONE)).any():
            return
        offsets = set(np.unique(parts.offset[is_either]).tolist())
        zone = self._zone(rows, name)
        usual = {zone.utcoffset(datetime(2024, month, 1)) for month in (1, 7)}
        is_local = (parts.midnight != NONE).any() and {timedelta(seconds=each) for each in offsets} <= usual
        is_short = parts.length[is_either].max() <= 4 * HOUR
        has_bands = len(offsets) > 2 or (is_band & ~is_either).any() or (is_short and not is_local)
        (parts.offset if has_bands else parts.length)[is_either] = NONE

    def _date_order(self, rows: Rows, text: str, year_is_last: bool) -> str:
        given = rows.layout.date_order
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
        raise Ambiguous(
            "is ambiguous, as the day or the month may come first. Say which in odpredict.toml: "
            f'[files.{self._reading.schema.kind}] date_order = "dmy", "mdy" or "ymd"'
        )

    @cached_property
    def _orders_seen(self) -> set[str]:
        """What the whole file shows: a 13 can only be a day."""
        orders = set()
        for rows in replace(self._reading, account=Account(), only=None):
            for name in rows.columns.keys() & {*TIME_FIELDS, *DATE_FIELDS, "known_at"}:
                found = pc.extract_regex(rows.text(name).unique(), r"^\D*(?P<pair>\d\d?[/ -]\d\d?)[/ -]\d")
                for pair in found.flatten()[0].drop_null().unique().to_pylist():
                    first, second = map(int, re.findall(r"\d+", pair))
                    if min(first, second) <= 12 < max(first, second) <= 31:
                        orders.add("dmy" if first > second else "mdy")
        return orders


def _on_calendar_dates(rows: Rows, parts: Parts, on_business_date: np.ndarray | bool) -> Parts:
    """A time before `day_starts` is on the day after its date."""
    if not (turn := rows.layout.day_starts):
        return parts
    is_early = (parts.seconds >= 0) & (parts.seconds < turn.hour * HOUR + turn.minute * 60) & (parts.offset == NONE)
    return parts._replace(midnight=parts.midnight + DAY_SECONDS * (is_early & on_business_date & (parts.midnight > 0)))


def _as_timestamps(texts: pa.Array) -> pa.Array | None:
    """The quick way for ISO times: null where a cell is spelled otherwise, and None if most are."""
    sample = next(filter(None, map(ISO.fullmatch, texts[:20].to_pylist())), None)
    if sample is None or MAYBE_BAND.match(sample[0]):
        return None
    target = pa.timestamp("ns" if sample[2] else "s", "UTC" if sample["offset"] else None)
    with suppress(pa.ArrowInvalid):
        lengths = pc.binary_length(texts)
        alike = pc.equal(lengths, len(sample[0]))
        return (texts if alike.true_count == len(texts) else pc.if_else(alike, texts, None)).cast(target)
    return None
