"""Making two stations one, with all their records."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from odpredict.domain.network import Station
from odpredict.errors import InputError
from odpredict.ingest import records
from odpredict.ingest.derive.cells import keys_of, make_cells
from odpredict.ingest.parse.values import BadValue, StationNames
from odpredict.ingest.rebuilding import derive_all, sealed_as_aggregated
from odpredict.ingest.records import NOWHERE, STATION_SHIFT
from odpredict.ingest.update import SEALING, Update
from odpredict.site import Site
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection, lock
from odpredict.store.network import read_network
from odpredict.store.records import blobs, reference_data, rewriting, seals
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import ALL_TIME, Blob
from odpredict.store.records.ledger import FEED_OF_KIND
from odpredict.store.records.reference_data import Row

KEY_FIELDS = ("from_key", "to_key", "towards", "station", "to_station")  # of reference rows
FARTHEST_KM = 1  # an alias does not merge stations that are further apart, as two lists may use one code


def merge_stations(site: Site, source: str, target: str) -> tuple[Station, Station] | None:
    """Each is an id, a name or an alias. Returns the two as they were, or None if they are one station already."""
    with site.database.transaction() as connection:
        lock(connection, SEALING)
        update = Update(site, connection)
        update.require_stored_clock()
        names = StationNames(read_network(connection).stations)
        key, into = (_key_of(text, names) for text in (source, target))
        if key == into:
            return None
        merge(update, {key: into})
        return names.stations[key], names.stations[into]


def _key_of(text: str, names: StationNames) -> int:
    try:
        return names.key(text)
    except BadValue as fault:
        raise InputError(f'"{text}" {fault}. See `odpredict sql "select * from stations"`.') from None


def merge_aliased(update: Update, rows: list[Row]) -> list[str]:
    """Merge the stations that a stations file does not list, but names in its aliases. Returns a line on each.

    One that was only made from a name in the records is merged by that file's ids and names too.
    """
    stations, own = read_network(update.connection).stations, {row["station_id"] for row in rows}
    in_files = {row["station_id"] for row in reference_data.read_rows(update.connection, "stations")}
    others, made = (
        StationNames(replace(station, listed=station.listed and station.id not in ids) for station in stations)
        for ids in (own, in_files)
    )
    keys = {station.id: key for key, station in enumerate(stations) if station.listed}
    claims = set()
    for row in (row for row in rows if row["station_id"] in keys):
        into = keys[row["station_id"]]
        for names, texts in ((others, row.get("aliases") or ()), (made, (row["station_id"], row.get("name") or ""))):
            claims |= {(key, into) for key in _known_keys(texts, names) if _may_be_one(stations[key], stations[into])}
    claimants = Counter(key for key, _ in claims)
    if merges := {key: into for key, into in sorted(claims) if claimants[key] == 1}:
        merge(update, merges)
    return [
        f"{stations[key].id} was merged into {stations[into].id}, with its records." for key, into in merges.items()
    ]


def _known_keys(texts: Sequence[str], names: StationNames) -> Iterator[int]:
    for text in texts:
        with suppress(BadValue):
            yield names.key(text)


def _may_be_one(first: Station, second: Station) -> bool:
    return (first.km_to(second) or 0) <= FARTHEST_KM


def merge(update: Update, merges: Mapping[int, int]) -> None:
    """By the stations' keys. The caller has locked out all loading."""
    connection, keys = update.connection, np.arange(NOWHERE + 1)
    keys[list(merges)] = list(merges.values())
    rewriting.mark_merged(connection, merges)
    update.references |= {"stations"} | reference_data.rewrite_rows(connection, lambda rows: _merged_rows(rows, merges))
    update.rebuild_references()
    for kind in FEED_OF_KIND:
        _merge_records(connection, kind, keys)
    stored = seals.read_steps(connection, ALL_TIME)
    while steps := list(islice(stored, seals.STEPS_A_FETCH)):
        seals.replace_steps(connection, (), [_merged_aggregate(each, keys) for each in steps])
    sealed = sealed_as_aggregated(connection, update.site.clock)
    derive_all(update, sealed._replace(aggregates=(_merged_aggregate(each, keys) for each in sealed.aggregates)))


def _merged_rows(rows: list[Row], merges: Mapping[int, int]) -> list[Row]:
    """A link or a closure between the two goes."""
    merged = (row | {name: merges[row[name]] for name in KEY_FIELDS if row.get(name) in merges} for row in rows)
    pairs = ("from_key", "to_key"), ("station", "to_station")
    return [row for row in merged if all(row.get(end) is None or row[end] != row.get(start) for start, end in pairs)]


def _merge_records(connection: Connection, kind: str, keys: np.ndarray) -> None:
    for page in blobs.pages(connection, kind, ALL_TIME):
        changed: list[Blob] = []
        for _, group in groupby(page, lambda blob: blob.interval):
            stored = list(group)
            held = records.of_blobs(kind, stored)
            merged = (
                _merged_periods(kind, held, keys) if kind in ("od", "counts") else [_merged(own, keys) for own in held]
            )
            if any(old.tobytes() != new.tobytes() for old, new in zip(held, merged, strict=True)):
                changed += (records.with_records(kind, *pair) for pair in zip(stored, merged, strict=True))
        rewriting.remove_unsealed(connection, kind, {blob.interval for blob in changed})
        blobs.add(connection, kind, changed)


def _merged(held: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Taps or trips."""
    held = held.copy()
    if held.dtype == records.TRIP:
        held["origin"], held["destination"] = keys[held["origin"]], keys[held["destination"]]
    else:
        stations = records.event_stations(held["event"])
        held["event"] ^= ((stations ^ keys[stations]) << STATION_SHIFT).view(np.uint64)
    return held


def _merged_periods(kind: str, held: list[np.ndarray], keys: np.ndarray) -> list[np.ndarray]:
    """One interval's. Where both stations have rows, each becomes a device of the one, so that they add up."""
    rows = records.joined(held, records.PERIOD).copy()
    first, second = records.series_stations(rows["series"])
    was = records.series_of(first, second, 0)
    now = records.series_of(keys[first], keys[second] if kind == "od" else 0, 0)
    devices = (rows["series"] ^ was) << np.uint64(24)
    distinct = np.sort(now[np.unique(was, return_index=True)[1]])
    is_shared = np.isin(now, distinct[~records.firsts(distinct)])
    needs_own_device = is_shared & ((was != now) | (devices == 0))
    rows["series"] = now | records.series_of(
        first * 0, 0, np.where(needs_own_device, records.mix(rows["series"]), devices)
    )
    return np.split(rows, np.cumsum([len(own) for own in held])[:-1])


def _merged_aggregate(aggregate: Aggregate, keys: np.ndarray) -> Aggregate:
    own, cells = np.frombuffer(aggregate.counts, "<i4").reshape(-1, 2), np.frombuffer(aggregate.cells, CELL).copy()
    counts = np.zeros((keys[: len(own)].max(initial=-1) + 1, 2), "<i4")
    np.add.at(counts, keys[: len(own)], own)
    cells["origin"], cells["destination"] = keys[cells["origin"]], keys[cells["destination"]]
    return aggregate._replace(counts=counts.tobytes(), cells=make_cells(keys_of(cells), cells["trips"]).tobytes())
