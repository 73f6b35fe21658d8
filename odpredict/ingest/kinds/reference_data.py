"""Stations, links, service, calendar and events: their rows as they are kept."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from odpredict.domain.calendar import DayKind
from odpredict.domain.clock import Clock
from odpredict.domain.events import EventKind
from odpredict.domain.lines import stretch
from odpredict.domain.network import Network, Station
from odpredict.domain.timetable import DAY_MINUTES, ServiceDays
from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.account import Account
from odpredict.ingest.derive.reference_data import check_station_count
from odpredict.ingest.parse.columns import Schema, fold, printable
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.times import DAY_SECONDS, NONE, parse_as, parse_number_as_time, parse_time_of_day
from odpredict.ingest.parse.values import BadValue, StationNames, as_id, is_blank, plain_id
from odpredict.settings.base import nearest
from odpredict.settings.files import COLUMNS
from odpredict.store.records.reference_data import Row

_COORDINATES = {"lat": ("latitude",), "lon": ("long", "lng", "longitude")}
SCHEMAS = {
    "stations": Schema("stations", COLUMNS["stations"], (("station_id",), ("name",)), _COORDINATES),
    "links": Schema("links", COLUMNS["links"], (("from_station",), ("to_station",))),
    "service": Schema("service", COLUMNS["service"], (("line",), ("start",), ("end",), ("headway_minutes",))),
    "calendar": Schema("calendar", COLUMNS["calendar"], (("date",), ("kind", "service_end", "name"))),
    "events": Schema(
        "events",
        COLUMNS["events"],
        (("start", "time", "hour"), ("end",), ("station", "line", "factor"), ("kind", "attendance", "factor")),
    ),
}
_YES, _NO = ("1", "true", "yes", "y", "t", "x"), ("0", "false", "no", "n", "f")
_YES_OR_NO = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
DISTANT_KM = 2  # further apart than a correction of one station's place
MOST_NAMED = 10


class Known(NamedTuple):
    """What a file's cells are read against."""

    network: Network
    names: StationNames
    times: TimeReader


def read_rows(reading: Reading, network: Network, clock: Clock) -> list[Row]:
    """The accepted rows of a file of any of these kinds."""
    kind, found = reading.schema.kind, []
    site = Known(network, StationNames(network.stations), TimeReader(reading, clock))
    if kind == "service" and not network.lines:
        raise InputError("the site has no lines yet. Load a GTFS feed, or a links file with a line column, first.")
    for rows in reading:
        if reading.account.read > limits.LISTED_ROWS:
            raise InputError(f"it has more than the limit of {limits.LISTED_ROWS:,} rows. Check its kind.")
        found += READERS[kind](rows, site)
    return without_reused_ids(found, reading.account) if kind == "stations" else found


def without_reused_ids(rows: list[Row], account: Account) -> list[Row]:
    """The last row of an id wins. An earlier one far away is another station, whose name must not become an alias."""
    last = {row["station_id"]: row for row in rows}
    is_distant = [(km_apart(row, last[row["station_id"]]) or 0) > DISTANT_KM for row in rows]
    if lost := [row for row, distant in zip(rows, is_distant, strict=True) if distant]:
        named = ", ".join(
            printable(f"{row['station_id']} is {last[row['station_id']]['name']} and not {row['name']}", 200)
            for row in lost[:MOST_NAMED]
        )
        account.skipped += len(lost)
        account.notes.append(
            f"{len(lost):,} rows were skipped, as a later row gives the same id to a station more than {DISTANT_KM} km "
            f"away: {named}{' and more' * (len(lost) > MOST_NAMED)}. Give each station an id of its own."
        )
    return [row for row, distant in zip(rows, is_distant, strict=True) if not distant]


def km_apart(one: Row, other: Row) -> float | None:
    here, there = (Station("", "", row.get("lat"), row.get("lon")) for row in (one, other))
    return here.km_to(there)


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


def known_lines(rows: Rows, network: Network) -> np.ndarray:
    """As the links spell them, and None where blank."""
    spellings = {plain_id(fold(line)): line for line in network.lines} | {line: line for line in network.lines}

    def line(text: str) -> str | None:
        if (found := spellings.get(as_id(text)) or spellings.get(plain_id(fold(text)))) or not text.strip():
            return found
        closest = nearest(text, network.lines)
        raise BadValue("is not a known line. " + (f'The nearest is "{closest}"' if closest else "Load its links first"))

    return rows.parse("line", line, None)


def seconds_of_day(rows: Rows, name: str) -> np.ndarray:
    """NaN where blank. Hours past 24 run on, as in timetables."""

    def seconds(text: str) -> float:
        # A spreadsheet keeps a time of day on its day zero, or as a fraction of a day.
        clock = re.sub(r"^(1899-12-3[01]|1900-01-01|1970-01-01)[ T]", "", text.strip())
        if not re.fullmatch(r"\d+([.,]\d+)?", clock):
            found = parse_time_of_day(clock)
        elif rows.layout.time_format:
            found = parse_as(clock, rows.layout.time_format)
        else:
            found = parse_number_as_time(clock, beside_date=True)
        return np.nan if found.seconds == NONE else found.seconds

    return rows.parse(name, seconds, np.nan)


def stations(rows: Rows, site: Known) -> list[Row]:
    ids = rows.parse("station_id", as_id, None)
    rows.reject(~ids.astype(bool), f"{rows.titles['station_id']} is blank")
    check_station_count(len(set(ids[rows.ok])))
    opened, closed = site.times.dates(rows, "opened_on"), site.times.dates(rows, "closed_on")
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


def links(rows: Rows, site: Known) -> list[Row]:
    starts, ends = rows.stations("from_station", site.names), rows.stations("to_station", site.names)
    rows.reject(starts == ends, "it links a station to itself")
    return accepted(
        rows,
        from_key=starts,
        to_key=ends,
        line=rows.parse("line", lambda text: as_id(text) or None, None),
        minutes=rows.numbers_in("minutes", 0, 1440),
        capacity=rows.numbers_in("capacity", 1, 10_000_000),
        one_way=rows.choice("one_way", _YES_OR_NO, False),
        walk=rows.choice("walk", _YES_OR_NO, False),
    )


def service(rows: Rows, site: Known) -> list[Row]:
    columns = {
        "line": known_lines(rows, site.network),
        "start": seconds_of_day(rows, "start") // 60 % DAY_MINUTES,
        "end": seconds_of_day(rows, "end") // 60 % DAY_MINUTES,
        "headway_minutes": rows.numbers_in("headway_minutes", 0.5, DAY_MINUTES),
    }
    for name, values in columns.items():
        rows.reject(~values.astype(bool) if name == "line" else np.isnan(values), f"{rows.titles[name]} is blank")
    return accepted(
        rows,
        starts=np.nan_to_num(columns.pop("start")).astype(int),
        ends=np.nan_to_num(columns.pop("end")).astype(int),
        **columns,
        days=rows.parse("days", lambda text: _one_of(ServiceDays, text), None),
        train_capacity=rows.numbers_in("train_capacity", 1, 100_000),
    )


def _one_of(choices: type[StrEnum], text: str) -> StrEnum | None:
    try:
        return None if is_blank(text) else choices(re.sub("[ -]", "_", fold(text)))
    except ValueError:
        raise BadValue(f"is not one of {', '.join(choices)}") from None


def calendar(rows: Rows, site: Known) -> list[Row]:
    dates = site.times.dates(rows, "date")
    rows.reject(np.array([day is None for day in dates], bool), f"{rows.titles['date']} is blank")
    ends = seconds_of_day(rows, "service_end")
    if "kind" in rows or "service_end" in rows:
        kinds = rows.parse("kind", lambda text: _one_of(DayKind, text), None).tolist()
    else:  # dates with names are a list of holidays
        kinds = [DayKind.HOLIDAY] * len(dates)
    rows.reject(~np.array(kinds, bool) & np.isnan(ends), "it has neither a kind nor a service_end")
    columns: dict[str, Iterable[Any]] = {"date": dates, "kind": kinds, "name": rows.labels("name")}
    if "service_end" in rows:
        columns["service_end"] = [None if np.isnan(end) else str(timedelta(seconds=end % DAY_SECONDS)) for end in ends]
    return accepted(rows, **columns)


def events(rows: Rows, site: Known) -> list[Row]:
    start = site.times.start(rows, "start")
    end = site.times.end(rows, "end", start)
    rows.reject(end.seconds == NONE, f"{rows.titles['end']} is blank")
    starts, ends = site.times.whole_days(start, end)
    rows.reject(ends <= starts, "it does not end after its start")
    # A bare time is that day's.
    known = site.times.end(rows, "known_at", start._replace(wall=start.wall - start.wall % DAY_SECONDS))
    here, there = (rows.stations(name, site.names, optional=True) for name in ("station", "to_station"))
    attendance = rows.numbers_in("attendance", 0, 100_000_000, whole=True)
    factors, line = rows.numbers_in("factor", 0, 1000), known_lines(rows, site.network)
    if "kind" in rows:
        kinds = rows.choice("kind", {kind: kind for kind in EventKind})
    else:  # a file with a factor or an attendance can mean only these
        kinds = np.where(np.isnan(factors), EventKind.CROWD, EventKind.ADJUST)
        rows.reject(there >= 0, "it is about a stretch, and has no kind. Add the column kind, with closed")
    adjusts, closes, has_line = kinds == EventKind.ADJUST, kinds == EventKind.CLOSED, line.astype(bool)
    rows.reject(adjusts & np.isnan(factors), "it adjusts without a factor")
    rows.reject(adjusts & (there >= 0), "an adjustment is for one station or for the network, not for a stretch")
    rows.reject(adjusts & (here < 0) & has_line, "an adjustment is for one station or for the network, not for a line")
    rows.reject((here < 0) & ~adjusts & ~(closes & has_line & (there < 0)), "it names no station")
    rows.reject((here == there) & (here >= 0), "its stretch begins and ends at one station")
    if site.network.links:
        _reject_closures_off_the_network(rows, site.network, closes & (here >= 0), here, there, line)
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


def _reject_closures_off_the_network(
    rows: Rows, network: Network, closes: np.ndarray, here: np.ndarray, there: np.ndarray, line: np.ndarray
) -> None:
    places = zip(*(column[closes & rows.ok].tolist() for column in (here, there, line)), strict=True)
    for one, other, name in dict.fromkeys(places):
        where = closes & (here == one) & (there == other) & (line == name)
        first, second = (f'"{network.stations[key].name}" ({network.ids[key]})' for key in (one, other))
        if other >= 0 and not stretch(network, one, other, name):
            runs = f'the line "{name}" does not run' if name else "no line runs"
            rows.reject(where, f"{runs} between {first} and {second}")
        elif name and not any(link.line == name and one in link.section for link in network.tracks):
            rows.reject(where, f'the line "{name}" does not call at {first}')


def _iso(seconds: np.ndarray) -> list[str | None]:
    return [datetime.fromtimestamp(second, UTC).isoformat() if second >= 0 else None for second in seconds.tolist()]


READERS = {"stations": stations, "links": links, "service": service, "calendar": calendar, "events": events}
