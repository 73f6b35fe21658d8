"""A GTFS feed's stations and links."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.kinds.gtfs.files import GtfsFiles, seconds
from odpredict.ingest.kinds.gtfs.timetable import LINK, read_timetable
from odpredict.ingest.kinds.reference_data import accepted, coordinates, km_apart, without_reused_ids
from odpredict.ingest.parse.columns import fold
from odpredict.settings.files import Layout
from odpredict.store.records.reference_data import Row

# Tram, metro, rail, cable tram, funicular and monorail, with their extended codes.
RAIL = {0, 1, 2, 5, 7, 12, *range(100, 200), *range(300, 700), *range(900, 1000), 1400}
STOP, STATION = 0, 1
SHORT_WALK_KM = 0.4
TRANSFER_ON_FOOT, NO_TRANSFER = (0, 1, 2), 3  # the other types are about staying in one's seat


class GtfsFeed(NamedTuple):
    """Links and departures have station ids for their ends."""

    stations: list[Row]
    links: list[Row]
    days: list[Row]
    departures: list[Row]


def read_feed(path: Path, layout: Layout, account: Account) -> GtfsFeed:
    """The account is of the rows of stops.txt."""
    feed = GtfsFiles(path, layout)
    trips = _trips(feed)
    calls, stops = _calls(feed, trips["line"].to_dict()), _stops(feed, account)
    homes = _homes(stops, set(calls.dropna(subset=["line"])["stop"]))
    calls["station"] = calls["stop"].map(homes)
    chosen = calls.dropna(subset=["line", "station"])
    served, served_at_all = set(chosen["station"]), set(calls["station"])
    stations: dict[str, Row] = {
        stop_id: {name: stop[name] for name in ("station_id", "name", "lat", "lon")} | {"aliases": []}
        for stop_id, stop in stops.items()
        if stop_id in served or (stop["kind"] == STATION and stop_id not in served_at_all)
    }
    homes = {stop_id: home for stop_id, home in homes.items() if home in stations}
    for stop_id, home in homes.items():  # fare records often name the platform
        if home != stop_id:
            stations[home]["aliases"].append(stop_id)
    account.skipped = account.read - account.rejected - len(stations)
    hops = _hops(chosen)
    links = [*_links(hops), *_walks(feed, homes)]
    return GtfsFeed(list(stations.values()), links, *read_timetable(feed, hops, trips["service"]))


def _stops(feed: GtfsFiles, account: Account) -> dict[str, Row]:
    found = []
    for rows in feed.rows("stops.txt", "stop_id", "stop_name stop_lat stop_lon location_type parent_station", account):
        ids = rows.labels("stop_id")
        rows.reject(~ids.astype(bool), "stop_id is blank")
        kinds = np.nan_to_num(rows.numbers_in("location_type", 0, 4, whole=True))
        place = coordinates(rows, "stop_lat", "stop_lon")
        names, parents = rows.labels("stop_name"), rows.labels("parent_station")
        found += accepted(rows, station_id=ids, name=names, parent=parents, kind=kinds, **place)
    return {stop["station_id"]: stop for stop in without_reused_ids(found, account) if stop["kind"] in (STOP, STATION)}


def _homes(stops: dict[str, Row], served: set[str]) -> dict[str, str]:
    """Each stop's station: its parent, or else the first of the served stops of its name within a short walk."""
    homes = {stop_id: stop["parent"] if stop["parent"] in stops else stop_id for stop_id, stop in stops.items()}
    parents, in_use = {home for stop_id, home in homes.items() if home != stop_id}, {homes.get(each) for each in served}
    namesakes: dict[str, list[Row]] = defaultdict(list)
    for stop_id, stop in sorted(stops.items(), key=lambda item: item[0] not in parents):
        if stop_id in in_use and stop["name"]:
            earlier = namesakes[fold(stop["name"])]
            near = (other for other in earlier if (km := km_apart(stop, other)) is not None and km <= SHORT_WALK_KM)
            if stop_id not in parents:
                homes[stop_id] = homes[next(near, stop)["station_id"]]
            earlier.append(stop)
    return homes


def _trips(feed: GtfsFiles) -> pd.DataFrame:
    """The line and service of each trip on a chosen type of route: by default rail, or all in a feed that has none."""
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
    trips = {
        trip: (lines[route], service or "")
        for rows in feed.rows("trips.txt", "trip_id route_id", "service_id")
        for trip, route, service in zip(*map(rows.labels, ("trip_id", "route_id", "service_id")), strict=True)
        if route in lines
    }
    return pd.DataFrame(list(trips.values()), list(trips), ["line", "service"])


def _calls(feed: GtfsFiles, lines: dict[str, str]) -> pd.DataFrame:
    """The calls of the chosen trips, and one call without a line for each stop of the others."""
    parts = [pd.DataFrame(columns=["trip", "line", "stop", "sequence", "arrival", "departure"])]
    for rows in feed.rows("stop_times.txt", "trip_id stop_id stop_sequence", "arrival_time departure_time"):
        calls = pd.DataFrame(
            {
                "trip": rows.labels("trip_id"),
                "line": rows.parse("trip_id", lambda trip: lines.get(trip.strip()), None),
                "stop": rows.labels("stop_id"),
                "sequence": rows.numbers_in("stop_sequence", 0, 2**32),
                "arrival": seconds(rows, "arrival_time"),
                "departure": seconds(rows, "departure_time"),
            }
        )[rows.ok]
        parts.append(calls[calls["line"].notna() | ~calls.duplicated(["stop", "line"])])
    return pd.concat(parts[1:] or parts, ignore_index=True)


def _hops(calls: pd.DataFrame) -> pd.DataFrame:
    """Each trip's way from one station to the next, in order. Its minutes include the dwell at the next."""
    calls = calls.sort_values(["trip", "sequence"], ignore_index=True)
    arrival, departure = calls["arrival"].astype(float), calls["departure"].astype(float)
    is_last = calls["trip"] != calls["trip"].shift(-1)
    leaves = departure.fillna(arrival).mask(is_last, arrival.fillna(departure))
    leaves = leaves.interpolate()  # a stop that is not a timing point
    hops = pd.DataFrame(
        {
            "trip": calls["trip"],
            "from_key": calls["station"],
            "to_key": calls["station"].shift(-1),
            "line": calls["line"],
            "leaves": leaves,
            "minutes": (leaves.shift(-1) - leaves) / 60,
        }
    )
    return hops[~is_last & (hops["from_key"] != hops["to_key"])].reset_index(drop=True)


def _links(hops: pd.DataFrame) -> list[Row]:
    """With each line's median time. Links that trips run through in turn are one direction, named by its usual end."""
    if hops.empty:
        return []
    links = hops.groupby(LINK)
    number, runs_on = links.ngroup().to_numpy(), (hops["trip"] == hops["trip"].shift(-1)).to_numpy()
    turns = number[runs_on], number[1:][runs_on[:-1]]
    direction = connected_components(sparse.coo_array((np.ones(len(turns[0])), turns), (links.ngroups,) * 2))[1]
    towards = hops["to_key"][~runs_on].groupby(direction[number[~runs_on]]).agg(lambda ends: ends.mode()[0])
    return [
        dict(zip(LINK, link, strict=True)) | {"minutes": time if time > 0 else None, "one_way": True, "towards": end}
        for (link, time), end in zip(links["minutes"].median().items(), towards[direction], strict=True)
    ]


def _walks(feed: GtfsFiles, homes: dict[str, str]) -> list[Row]:
    """Transfers between different stations. One holds for the way back too, unless the feed rules that out."""
    walks: dict[tuple[str, str], float | None] = {}
    barred = set()
    for rows in feed.rows_if_any("transfers.txt", "transfer_type", "from_stop_id to_stop_id min_transfer_time"):
        kinds = np.nan_to_num(rows.numbers_in("transfer_type", 0, 99, whole=True))
        minutes = rows.numbers_in("min_transfer_time", 0, 86_400) / 60
        starts, ends = (map(homes.get, rows.labels(name)) for name in ("from_stop_id", "to_stop_id"))
        for row in accepted(rows, start=starts, end=ends, kind=kinds, minutes=minutes):
            if row["start"] and row["end"] and row["start"] != row["end"]:
                if row["kind"] in TRANSFER_ON_FOOT:
                    walks[row["start"], row["end"]] = row["minutes"]
                elif row["kind"] == NO_TRANSFER:
                    barred.add((row["start"], row["end"]))
    walk = {"line": None, "walk": True}
    return [
        walk | {"from_key": start, "to_key": end, "minutes": time, "one_way": (end, start) in barred}
        for (start, end), time in walks.items()
    ]
