"""The stations, links, timetables, calendar and events that all loaded files add up to."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

from odpredict.domain.network import Station
from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.parse.values import BadValue, StationNames, plain_id
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import reference_data as stored
from odpredict.store.records.reference_data import CREATED, Row


def rebuild(connection: Connection, kinds: Iterable[str]) -> None:
    kinds = set(kinds)
    if kinds & {"stations", CREATED}:
        known = read_network(connection).stations
        created, from_files = (stored.read_rows(connection, kind) for kind in (CREATED, "stations"))
        stored.write_stations(connection, merge_stations(known, created, from_files))
    if "links" in kinds:
        stored.replace_table(connection, "links", _both_ways(stored.read_rows(connection, "links")))
    for kind in kinds & {"service", "feed_days", "departures"}:
        rows = stored.read_rows(connection, kind)
        stored.replace_table(connection, kind, (row | {"place": place} for place, row in enumerate(rows)))
    if "calendar" in kinds:
        dates: dict[str, Row] = {}
        for row in stored.read_rows(connection, "calendar"):  # a row without a kind leaves the day's kind and name
            given = {name: value for name, value in row.items() if value is not None or row["kind"]}
            dates[row["date"]] = dates.get(row["date"], {}) | given
        stored.replace_table(connection, "calendar", dates.values())
    if "events" in kinds:
        key = "starts", "station", "to_station", "kind", "line"
        newest = {tuple(map(row.get, key)): row for row in stored.read_rows(connection, "events")}
        stored.replace_table(connection, "events", newest.values())


def check_station_count(count: int) -> None:
    if count > limits.STATIONS:
        raise InputError(
            f"it would bring the site past the limit of {limits.STATIONS:,} stations. Check that its rows are stations "
            "and not gates or bus stops; `keep` or `route_types` leaves those out."
        )


def respell_ids(rows: list[Row], known: Iterable[Station]) -> None:
    """A spreadsheet drops leading zeros: 7 is the known station 007, unless the file lists both."""
    ids = {station.id for station in known}
    lacking = {plain_id(station_id): station_id for station_id in ids - {row["station_id"] for row in rows}}
    for row in rows:
        if row["station_id"] not in ids:
            row["station_id"] = lacking.get(plain_id(row["station_id"]), row["station_id"])


def merge_stations(known: Iterable[Station], created: list[Row], from_files: list[Row]) -> list[Station]:
    """Every station at its key. One that no file names any more keeps its key, unlisted."""
    stations = [replace(station, listed=False) for station in known]
    merges = {key: station.merged_into for key, station in enumerate(stations) if station.merged_into is not None}
    merged = _last_rows_win(from_files)
    check_station_count(len(merged))
    keys = {station.id: key for key, station in enumerate(stations)}
    proper = StationNames(merged)
    for row in created:  # a stations file takes over a station that was made from a name, with its records
        key = row["key"]
        if key in merges:
            continue
        stations += [Station("", "", listed=False)] * (key + 1 - len(stations))
        with suppress(BadValue):
            if keys.setdefault(merged[proper.key(row["name"])].id, key) == key:
                continue
        if stations[key].id not in {station.id for station in merged}:
            stations[key] = Station(row["name"], row["name"])
    for station in merged:
        key = keys.setdefault(station.id, len(stations))
        stations[key : key + 1] = [station]
    check_station_count(len(stations))
    for key, into in merges.items():  # it stays merged, whichever files list it, and its names lead to the other
        gone, kept = stations[key], stations[into]
        aliases = dict.fromkeys([*kept.aliases, gone.id, gone.name, *gone.aliases])
        stations[into] = replace(kept, aliases=tuple(alias for alias in aliases if alias not in (kept.id, kept.name)))
        stations[key] = replace(gone, listed=False, merged_into=into)
    names = StationNames(stations)
    return [replace(station, like_station=_id_of(station, names)) for station in stations]


def _last_rows_win(rows: list[Row]) -> list[Station]:
    """A column that a later file lacks keeps its value."""
    merged: dict[str, Row] = {}
    for row in rows:
        station_id = row["station_id"]
        earlier = merged.get(station_id, {})
        names = [*earlier.get("names", ()), *filter(None, [row.get("name")])]
        merged[station_id] = earlier | row | {"names": names}
    stations = []
    for station_id, row in merged.items():
        name = row["names"][-1] if row["names"] else station_id
        aliases = tuple(alias for alias in dict.fromkeys([*row.get("aliases", ()), *row["names"]]) if alias != name)
        opened, closed = (row.get(end) and date.fromisoformat(row[end]) for end in ("opened_on", "closed_on"))
        given: Row = {field: row.get(field) for field in ("lat", "lon", "like_station", "daily_entries")}
        stations.append(Station(station_id, name, aliases=aliases, opened_on=opened, closed_on=closed, **given))
    return stations


def _id_of(station: Station, names: StationNames) -> str | None:
    with suppress(BadValue):
        return station.like_station and names.stations[names.key(station.like_station)].id
    return None


def _both_ways(rows: list[Row]) -> Iterable[Row]:
    """A row stands for its way back too, unless it is one-way or the way back has a row of its own."""
    given: dict[tuple[Any, ...], Row] = {}
    for row in rows:  # a links file that corrects a feed's link leaves its direction
        key = row["from_key"], row["to_key"], row["line"], bool(row.get("walk"))
        given[key] = {"towards": given.get(key, {}).get("towards")} | row
    implied = {
        (end, start, *rest): row | {"from_key": end, "to_key": start, "towards": None}
        for (start, end, *rest), row in given.items()
        if not row["one_way"]
    }
    return (implied | given).values()
