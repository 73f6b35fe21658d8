"""Stations, links, calendar and events: their rows as they are kept."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from odpredict.domain.calendar import DayKind
from odpredict.domain.events import EventKind
from odpredict.ingest.parse.columns import Schema, fold
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.times import DAY_SECONDS, NONE, parse_bare_time, parse_time_of_day
from odpredict.ingest.parse.values import BadValue, StationNames, as_id, is_blank
from odpredict.settings.files import COLUMNS
from odpredict.store.records.reference_data import Row

_COORDINATES = {"lat": ("latitude",), "lon": ("long", "lng", "longitude")}
_NEW = {"stations": ("daily_entries",), "links": ("walk",), "calendar": ("service_end",)}
_NEW["events"] = "category", "known_at", "line", "factor"  # type: ignore[assignment]
COLUMNS = {kind: tuple(dict.fromkeys((*COLUMNS[kind], *new))) for kind, new in _NEW.items()}
SCHEMAS = {
    "stations": Schema("stations", COLUMNS["stations"], (("station_id",), ("name",)), _COORDINATES),
    "links": Schema("links", COLUMNS["links"], (("from_station",), ("to_station",))),
    "calendar": Schema("calendar", COLUMNS["calendar"], (("date",), ("kind", "service_end", "name"))),
    "events": Schema(
        "events",
        COLUMNS["events"],
        (("start", "time", "hour"), ("end",), ("station", "line", "factor"), ("kind", "attendance", "factor")),
    ),
}
_YES, _NO = ("1", "true", "yes", "y", "t", "x"), ("0", "false", "no", "n", "f")
_YES_OR_NO = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)


def accepted(rows: Rows, **columns: Iterable[Any]) -> list[Row]:
    """The rows that are still good, with None for what is blank."""
    lists = [values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values()]
    return [
        {name: value if value == value else None for name, value in zip(columns, row, strict=True)}
        for ok, *row in zip(rows.ok, *lists, strict=True)
        if ok
    ]


def coordinates(rows: Rows, lat: str, lon: str) -> dict[str, np.ndarray]:
    return {"lat": rows.numbers_in(lat, -90, 90), "lon": rows.numbers_in(lon, -180, 180)}


def lines(rows: Rows) -> np.ndarray:
    return rows.parse("line", lambda text: as_id(text) or None, None)


def seconds_of_day(rows: Rows, name: str) -> np.ndarray:
    """NaN where blank. Hours past 24 run on, as in timetables."""

    def seconds(text: str) -> float:
        # A spreadsheet keeps a time of day on its day zero, or as a fraction of a day.
        clock = re.sub(r"^(1899-12-3[01]|1900-01-01|1970-01-01)[ T]", "", text.strip())
        is_bare = re.fullmatch(r"\d{3,4}|0[.,]\d+", clock)
        found = parse_bare_time(clock, len("0730")) if is_bare else parse_time_of_day(clock)
        return np.nan if found.seconds == NONE else found.seconds

    return rows.parse(name, seconds, np.nan)


def stations(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    ids = rows.parse("station_id", as_id, None)
    rows.reject(~ids.astype(bool), f"{rows.titles['station_id']} is blank")
    opened, closed = times.dates(rows, "opened_on"), times.dates(rows, "closed_on")
    backwards = [bool(first and last and last < first) for first, last in zip(opened, closed, strict=True)]
    rows.reject(np.array(backwards, bool), "it closes before it opens")
    columns: dict[str, Iterable[Any]] = {
        "station_id": ids,
        "name": rows.labels("name"),
        **coordinates(rows, "lat", "lon"),
        "aliases": [list(filter(None, map(str.strip, (text or "").split("|")))) for text in rows.labels("aliases")],
        "opened_on": opened,
        "closed_on": closed,
        "like_station": rows.labels("like_station"),
        "daily_entries": rows.numbers_in("daily_entries", 0, 10_000_000),
    }
    return accepted(rows, **{name: values for name, values in columns.items() if name in rows})


def links(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    starts, ends = rows.stations("from_station", names), rows.stations("to_station", names)
    rows.reject(starts == ends, "it links a station to itself")
    return accepted(
        rows,
        from_key=starts,
        to_key=ends,
        line=lines(rows),
        minutes=rows.numbers_in("minutes", 0, 1440),
        capacity=rows.numbers_in("capacity", 1, 10_000_000),
        one_way=rows.choice("one_way", _YES_OR_NO, False),
        walk=rows.choice("walk", _YES_OR_NO, False),
    )


def _day_kind(text: str) -> DayKind | None:
    try:
        return None if is_blank(text) else DayKind(fold(text))
    except ValueError:
        raise BadValue(f"is not one of {', '.join(DayKind)}") from None


def calendar(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    dates = times.dates(rows, "date")
    rows.reject(np.array([day is None for day in dates], bool), f"{rows.titles['date']} is blank")
    ends = seconds_of_day(rows, "service_end")
    if "kind" in rows or "service_end" in rows:
        kinds = rows.parse("kind", _day_kind, None).tolist()
    else:  # dates with names are a list of holidays
        kinds = [DayKind.HOLIDAY] * len(dates)
    rows.reject(~np.array(kinds, bool) & np.isnan(ends), "it has neither a kind nor a service_end")
    columns: dict[str, Iterable[Any]] = {"date": dates, "kind": kinds, "name": rows.labels("name")}
    if "service_end" in rows:
        columns["service_end"] = [None if np.isnan(end) else str(timedelta(seconds=end % DAY_SECONDS)) for end in ends]
    return accepted(rows, **columns)


def events(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    start = times.start(rows, "start")
    end = times.end(rows, "end", start)
    rows.reject(end.seconds == NONE, f"{rows.titles['end']} is blank")
    starts, ends = times.whole_days(start, end)
    rows.reject(ends <= starts, "it does not end after its start")
    # A bare time is that day's.
    known = times.end(rows, "known_at", start._replace(wall=start.wall - start.wall % DAY_SECONDS))
    here, there = (rows.stations(name, names, optional=True) for name in ("station", "to_station"))
    attendance = rows.numbers_in("attendance", 0, 100_000_000, whole=True)
    factors, line = rows.numbers_in("factor", 0, 1000), lines(rows)
    if "kind" in rows:
        kinds = rows.choice("kind", {kind: kind for kind in EventKind})
    else:  # a file with a factor or an attendance can mean only these
        kinds = np.where(np.isnan(factors), EventKind.CROWD, EventKind.ADJUST)
    adjusts, closes, has_line = kinds == EventKind.ADJUST, kinds == EventKind.CLOSED, line.astype(bool)
    rows.reject(adjusts & np.isnan(factors), "it adjusts without a factor")
    rows.reject(adjusts & (there >= 0), "an adjustment is for one station or for the network, not for a stretch")
    rows.reject(adjusts & (here < 0) & has_line, "an adjustment is for one station or for the network, not for a line")
    rows.reject((here < 0) & ~adjusts & ~(closes & has_line & (there < 0)), "it names no station")
    rows.reject((here == there) & (here >= 0), "its stretch begins and ends at one station")
    return accepted(
        rows,
        starts=_iso(starts),
        ends=_iso(ends),
        station=[key if key >= 0 else None for key in here.tolist()],
        to_station=[key if key >= 0 else None for key in there.tolist()],
        kind=kinds,
        name=rows.labels("name"),
        attendance=[None if np.isnan(count) else int(count) for count in attendance],
        category=rows.labels("category"),
        known_at=_iso(known.seconds),
        line=line,
        factor=factors,
    )


def _iso(seconds: np.ndarray) -> list[str | None]:
    return [datetime.fromtimestamp(second, UTC).isoformat() if second >= 0 else None for second in seconds.tolist()]


READERS = {"stations": stations, "links": links, "calendar": calendar, "events": events}
