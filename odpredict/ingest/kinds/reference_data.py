"""Stations, links, calendar and events: their rows as they are kept."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from odpredict.domain.calendar import DayKind
from odpredict.domain.events import EventKind
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.times import NONE
from odpredict.ingest.parse.values import StationNames, as_id
from odpredict.settings.files import COLUMNS
from odpredict.store.records.reference_data import Row

_COORDINATES = {"lat": ("latitude",), "lon": ("long", "lng", "longitude")}
SCHEMAS = {
    "stations": Schema("stations", COLUMNS["stations"], (("station_id",), ("name",)), _COORDINATES),
    "links": Schema("links", COLUMNS["links"], (("from_station",), ("to_station",))),
    "calendar": Schema("calendar", COLUMNS["calendar"], (("date",), ("kind",))),
    "events": Schema("events", COLUMNS["events"], (("start", "time", "hour"), ("end",), ("station",), ("kind",))),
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
    }
    return accepted(rows, **{name: values for name, values in columns.items() if name in rows})


def links(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    starts, ends = rows.stations("from_station", names), rows.stations("to_station", names)
    rows.reject(starts == ends, "it links a station to itself")
    return accepted(
        rows,
        from_key=starts,
        to_key=ends,
        line=[line and as_id(line) for line in rows.labels("line")],
        minutes=rows.numbers_in("minutes", 0, 1440),
        capacity=rows.numbers_in("capacity", 1, 10_000_000),
        one_way=rows.choice("one_way", _YES_OR_NO, False),
    )


def calendar(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    dates = times.dates(rows, "date")
    rows.reject(np.array([day is None for day in dates], bool), f"{rows.titles['date']} is blank")
    kinds = rows.choice("kind", {kind: kind for kind in DayKind})
    return accepted(rows, date=dates, kind=kinds, name=rows.labels("name"))


def events(rows: Rows, names: StationNames, times: TimeReader) -> list[Row]:
    start = times.start(rows, "start")
    end = times.end(rows, "end", start)
    rows.reject(end.seconds == NONE, f"{rows.titles['end']} is blank")
    starts, ends = times.whole_days(start, end)
    rows.reject(ends <= starts, "it does not end after its start")
    far_ends = rows.stations("to_station", names, optional=True)
    attendance = rows.numbers_in("attendance", 0, 100_000_000, whole=True)
    return accepted(
        rows,
        starts=_iso(starts),
        ends=_iso(ends),
        station=rows.stations("station", names),
        to_station=[key if key >= 0 else None for key in far_ends.tolist()],
        kind=rows.choice("kind", {kind: kind for kind in EventKind}),
        name=rows.labels("name"),
        attendance=[None if np.isnan(count) else int(count) for count in attendance],
    )


def _iso(seconds: np.ndarray) -> list[str]:
    return [datetime.fromtimestamp(max(second, 0), UTC).isoformat() for second in seconds.tolist()]


READERS = {"stations": stations, "links": links, "calendar": calendar, "events": events}
