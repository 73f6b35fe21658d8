"""A GTFS feed as stations and links."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.kinds.reference_data import accepted, coordinates
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.containers import members, tables_in
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.tables import Table
from odpredict.ingest.parse.times import parse_time_of_day
from odpredict.ingest.parse.values import BadValue
from odpredict.settings.files import Layout
from odpredict.store.records.reference_data import Row

# Tram, metro, rail, cable tram, funicular and monorail, with their extended codes.
RAIL = {0, 1, 2, 5, 7, 12, *range(100, 200), *range(400, 500), *range(900, 1000), 1400}
STOP, STATION = 0, 1


class GtfsNetwork(NamedTuple):
    stations: list[Row]
    links: list[Row]  # with station ids for their ends


@dataclass(frozen=True)
class GtfsFiles:
    """The tables in a GTFS zip or folder."""

    path: Path
    layout: Layout

    def rows(self, name: str, required: str, optional: str, account: Account | None = None) -> Iterator[Rows]:
        fields = (*required.split(), *optional.split())
        schema = Schema("gtfs", fields, tuple((field,) for field in required.split()))
        layout = Layout(encoding=self.layout.encoding, separator=self.layout.separator)
        try:
            yield from Reading(lambda: self._tables(name, layout), schema, layout, account or Account())
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def _tables(self, name: str, layout: Layout) -> Iterator[Table]:
        stream: IO[bytes] | None = None
        if self.path.is_dir():
            stream = next((each.open("rb") for each in self.path.iterdir() if each.name.lower() == name), None)
        elif zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:  # an open member outlives its archive
                found = [each for each in members(archive) if PurePosixPath(each.filename.lower()).name == name]
                stream = archive.open(found[0]) if found else None
        if stream is None:
            raise InputError("the feed has no such file. Load a complete GTFS zip or folder.")
        with stream:
            yield from tables_in(stream, layout, nested=True)


def read_feed(path: Path, layout: Layout, account: Account) -> GtfsNetwork:
    """The account is of the rows of stops.txt."""
    feed = GtfsFiles(path, layout)
    calls = _calls(feed, _lines_of_trips(feed))
    stops: dict[str, Row] = {}
    for rows in feed.rows("stops.txt", "stop_id", "stop_name stop_lat stop_lon location_type parent_station", account):
        ids = rows.labels("stop_id")
        rows.reject(~ids.astype(bool), "stop_id is blank")
        kinds = np.nan_to_num(rows.numbers_in("location_type", 0, 4, whole=True))
        place = coordinates(rows, "stop_lat", "stop_lon")
        names, parents = rows.labels("stop_name"), rows.labels("parent_station")
        found = accepted(rows, station_id=ids, name=names, parent=parents, kind=kinds, **place)
        stops |= {stop["station_id"]: stop for stop in found}
    homes = {
        stop_id: stop["parent"] if stop["parent"] in stops else stop_id
        for stop_id, stop in stops.items()
        if stop["kind"] in (STOP, STATION)
    }
    calls["station"] = calls["stop"].map(homes)
    chosen = calls.dropna(subset=["line", "station"])
    served, served_at_all = set(chosen["station"]), set(calls["station"])
    stations: dict[str, Row] = {
        stop_id: {name: stop[name] for name in ("station_id", "name", "lat", "lon")} | {"aliases": []}
        for stop_id, stop in stops.items()
        if stop_id in served or (stop["kind"] == STATION and stop_id not in served_at_all)
    }
    for stop_id, home in homes.items():  # fare records often name the platform
        if home != stop_id and home in stations:
            stations[home]["aliases"].append(stop_id)
    account.skipped = account.read - account.rejected - len(stations)
    return GtfsNetwork(list(stations.values()), _links(chosen))


def _lines_of_trips(feed: GtfsFiles) -> dict[str, str]:
    """The line of each trip on a chosen type of route: by default rail, or everything in a feed that has none."""
    routes = [
        route
        for rows in feed.rows("routes.txt", "route_id route_type", "route_short_name route_long_name")
        for route in accepted(
            rows,
            id=rows.labels("route_id"),
            type=rows.numbers_in("route_type", 0, 9999, whole=True),
            short=rows.labels("route_short_name"),
            long=rows.labels("route_long_name"),
        )
    ]
    present = {int(route["type"]) for route in routes if route["type"] is not None}
    types = (present & RAIL or present) if feed.layout.route_types is None else set(feed.layout.route_types)
    if not types & present:
        raise InputError(f"it has only the route types {sorted(present)}. Correct [files.gtfs] route_types.")
    lines = {route["id"]: route["short"] or route["long"] or route["id"] for route in routes if route["type"] in types}
    return {
        trip: lines[route]
        for rows in feed.rows("trips.txt", "trip_id route_id", "")
        for trip, route in zip(rows.labels("trip_id"), rows.labels("route_id"), strict=True)
        if route in lines
    }


def _calls(feed: GtfsFiles, lines: dict[str, str]) -> pd.DataFrame:
    """The calls of the chosen trips, and one call without a line for each stop of the others."""

    def seconds(text: str) -> float:
        try:
            found = parse_time_of_day(text).seconds
        except BadValue:
            return np.nan
        return found if found >= 0 else np.nan

    parts = [pd.DataFrame(columns=["trip", "line", "stop", "sequence", "arrival", "departure"])]
    for rows in feed.rows("stop_times.txt", "trip_id stop_id stop_sequence", "arrival_time departure_time"):
        calls = pd.DataFrame(
            {
                "trip": rows.labels("trip_id"),
                "line": rows.parse("trip_id", lambda trip: lines.get(trip.strip()), None),
                "stop": rows.labels("stop_id"),
                "sequence": rows.numbers_in("stop_sequence", 0, 2**32),
                "arrival": rows.parse("arrival_time", seconds, np.nan),
                "departure": rows.parse("departure_time", seconds, np.nan),
            }
        )[rows.ok]
        parts.append(calls[calls["line"].notna() | ~calls.duplicated(["stop", "line"])])
    return pd.concat(parts[1:] or parts, ignore_index=True)


def _links(calls: pd.DataFrame) -> list[Row]:
    """Each line's median time from one departure to the next arrival. A frequency's template trip has it too."""
    calls = calls.sort_values(["trip", "sequence"], ignore_index=True)
    arrival = calls["arrival"].fillna(calls["departure"]).astype(float)
    departure = calls["departure"].astype(float).fillna(arrival)
    between = departure.interpolate()  # a stop that is not a timing point
    hops = pd.DataFrame(
        {
            "from_key": calls["station"],
            "to_key": calls["station"].shift(-1),
            "line": calls["line"],
            "minutes": (arrival.fillna(between).shift(-1) - between) / 60,
        }
    )
    hops = hops[(calls["trip"] == calls["trip"].shift(-1)) & (hops["from_key"] != hops["to_key"])]
    minutes = hops.groupby(["from_key", "to_key", "line"])["minutes"].median()
    return [
        {"from_key": start, "to_key": end, "line": line, "minutes": time if time > 0 else None, "one_way": True}
        for (start, end, line), time in minutes.items()
    ]
