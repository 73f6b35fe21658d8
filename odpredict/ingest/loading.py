"""Loading and withdrawing files. Each is one transaction, and safe to run twice."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.account import Account, LoadReport, Refused
from odpredict.ingest.cards import card_key
from odpredict.ingest.deriving.coverage import coverage_of
from odpredict.ingest.deriving.listed import CREATED, check_station_count, respell_ids
from odpredict.ingest.deriving.review import review
from odpredict.ingest.kinds import listed, ridership, weather
from odpredict.ingest.reading.columns import Schema, printable
from odpredict.ingest.reading.containers import damage_explained, open_tables
from odpredict.ingest.reading.moments import TimeReader
from odpredict.ingest.reading.rows import Reading, Rows
from odpredict.ingest.reading.values import StationNames
from odpredict.ingest.spool import Spool
from odpredict.ingest.update import FEEDS, LISTINGS, SEALING, Update
from odpredict.network import Station
from odpredict.settings.base import nearest
from odpredict.site import KINDS, Site
from odpredict.store.database import lock
from odpredict.store.network import read_network
from odpredict.store.records import ledger, listings, packed
from odpredict.store.records.ledger import File


def load_file(
    site: Site,
    kind: str,
    path: Path | str,
    *,
    replaces: int | Iterable[int] | None = None,
    create_stations: bool = False,
    checksum: str | None = None,
    wait_seconds: float | None = None,
) -> LoadReport:
    """Load a file, or retry its rejected rows if it is loaded already. A refused file raises InputError.

    With `wait_seconds`, a file that would have to wait longer for another load raises Busy instead.
    """
    path = Path(path)
    if kind not in KINDS:
        raise InputError(f'"{kind}" is not a kind of file. The nearest valid one is "{nearest(kind, KINDS)}".')
    if create_stations and kind not in FEEDS:
        raise InputError(f"--create-stations is for {', '.join(FEEDS)}. Leave it out.")
    checksum = checksum or checksum_of(path, kind)
    replaced = [] if replaces is None else [replaces] if isinstance(replaces, int) else list(dict.fromkeys(replaces))
    with site.database.transaction() as connection, ledger.patience(connection, wait_seconds):
        lock(connection, f"records: content {checksum}")
        ledger.share_lock(connection, SEALING)
        load = _Load(Update(site, connection), kind, path, create_stations)
        load.replace(replaced, checksum)
        earlier = ledger.by_content(connection, kind, checksum).get("loaded")
        if earlier and not earlier.rows_rejected and not replaced:
            return LoadReport.of(earlier, "unchanged")
        try:
            file = load.run(earlier or ledger.add(connection, printable(path.name, 255), kind, checksum, "loaded"))
        except InputError as error:
            error.args = (f"{printable(path.name, 255)}: {error}",)
            raise
        return LoadReport.of(file, "retried" if earlier else "loaded")


def withdraw(site: Site, *file_ids: int) -> list[File]:
    """Take loaded files out again. Trips, counts and gaps follow."""
    with site.database.transaction() as connection:
        ledger.share_lock(connection, SEALING)
        update = Update(site, connection)
        files = update.remove(list(dict.fromkeys(file_ids)), "withdrawn")
        update.rebuild_listings()
        update.derive()
        return files


def checksum_of(path: Path, kind: str) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file() and not (kind == "gtfs" and path.is_dir()):
        raise InputError(f"{path} is not a plain file. Name the files to load.")
    digest = hashlib.sha256()
    for part in sorted(path.glob("*.[tT][xX][tT]")) if path.is_dir() else [path]:
        if part.stat().st_size > limits.FILE_BYTES:
            raise InputError(f"{part.name} is larger than the limit of {limits.FILE_BYTES >> 30} GB. Split it.")
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


@dataclass
class _Load:
    update: Update
    kind: str
    path: Path
    create_stations: bool
    account: Account = field(default_factory=Account)
    _retried: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.site, self.connection, self.clock = self.update.site, self.update.connection, self.update.site.clock
        self.layout = self.site.settings.files.layout(self.kind, self.path.name)

    @cached_property
    def names(self) -> StationNames:
        if self.create_stations or self.kind in ("stations", "gtfs"):
            lock(self.connection, LISTINGS)
        stations = read_network(self.connection).stations
        needs_stations = self.kind in (*FEEDS, "links", "events") and not self.create_stations
        if needs_stations and not any(station.listed for station in stations):
            first_look = ", or pass --create-stations" if self.kind in FEEDS else ""
            raise InputError(f"the site has no stations yet. Load a stations file or a GTFS feed first{first_look}.")
        return StationNames(stations)

    def replace(self, file_ids: list[int], checksum: str) -> None:
        """Take out the files that this one replaces, unless it has done so before."""
        loaded = ledger.by_content(self.connection, self.kind, checksum).get("loaded")
        for file in [ledger.by_id(self.connection, file_id) for file_id in file_ids]:
            if file and loaded and file.status == "replaced":
                file_ids.remove(file.id)
            elif file and not any({file.kind, self.kind} <= set(alike) for alike in _ALIKE) and file.kind != self.kind:
                raise InputError(f"File {file.id}, {file.name}, holds {file.kind} and not {self.kind}. Check the id.")
        if file_ids:
            self.update.remove(file_ids, "replaced")

    def run(self, file: File) -> File:
        account, is_retry = self.account, file.rows_read > 0
        if is_retry and self.kind != "gtfs":
            self._retried = np.array([n for part in ledger.rejected_numbers(self.connection, file.id) for n in part])
        with damage_explained():
            read = (
                self._ridership
                if self.kind in FEEDS
                else {"weather": self._weather, "gtfs": self._gtfs}.get(self.kind, self._listed)
            )
            read(file)
        if not is_retry:
            self._refuse_if_too_bad()
        self.update.rebuild_listings()
        duplicates = self.update.derive(file.id)
        if self._retried is None:
            file.rows_read, file.rows_skipped = account.read, 0
        file.rows_rejected = account.rejected
        file.rows_skipped += account.skipped + max(0, duplicates - file.duplicates)
        file.duplicates = max(duplicates, file.duplicates)
        file.unknown_names = self.names.describe_unknown(account.unknown_names) if account.unknown_names else None
        file.notes = [*([self._why_rejected()] if account.rejected else []), *account.notes, *self._review(file)]
        ledger.write_rejections(self.connection, file.id, account.rejections())
        ledger.save(self.connection, file)
        return file

    def _reading(self, schema: Schema) -> Reading:
        return Reading(lambda: open_tables(self.path, self.layout), schema, self.layout, self.account, self._retried)

    def _refuse_if_too_bad(self) -> None:
        account, share = self.account, self.site.settings.ingest.max_rejected_share
        if account.rejected > share * (unskipped := account.read - account.skipped):
            bad = f"{account.rejected:,} of its {unskipped:,} rows are bad, which is more than {100 * share:g}%"
            raise Refused(f"refused, as {bad}. {self._why_rejected()}", account)
        if not unskipped and account.read and self.layout.keep:
            account.notes.append("Every row was skipped. Check `keep` in odpredict.toml.")

    def _why_rejected(self) -> str:
        account, parts = self.account, []
        if reason := account.main_reason():
            parts.append(f"Rejected {reason.rstrip('.')}{'' if reason.endswith('?') else '.'}")
        if account.unknown_names:
            unknown = self.names.describe_unknown(account.unknown_names)
            parts.append(f"Unknown stations: {unknown}. Add them or their aliases to the stations, and load it again.")
        return " ".join(parts)

    def _review(self, file: File) -> list[str]:
        if self.kind not in FEEDS or not file.first_date or not file.last_date:
            return []
        return review(self.connection, self.clock, self.kind, file.first_date, file.last_date, len(self.names.stations))

    def _ridership(self, file: File) -> None:
        reading, names = self._reading(ridership.SCHEMAS[self.kind]), self.names
        key = card_key(self.site, self.connection) if self.kind == "taps" else b""
        converter = ridership.Converter(self.kind, self.clock, TimeReader(reading, self.clock), names, key)
        known, freed = len(names.stations), {self.clock.day(each) for each in self.update.touched["taps"]}
        with tempfile.TemporaryFile() as scratch:
            spool = Spool(scratch)
            for rows in reading:
                rows.on_unknown_station = self._create_station if self.create_stations else None
                intervals, records = converter.convert(rows)
                if self.kind == "taps" and rows.ok.any():
                    self._reject_sealed(rows, intervals, freed)
                spool.add(*((intervals, records) if rows.ok.all() else (intervals[rows.ok], records.compress(rows.ok))))
            if self._retried is None:
                self._refuse_if_too_bad()
            packed.add_records(
                self.connection, file.id, self.kind, self._noted(ridership.settle(self.kind, iter(spool), self.account))
            )
        if created := [{"key": key, "name": each.name} for key, each in names.stations.items() if key >= known]:
            self._list(file, CREATED, created)
            self.account.notes.append(f"{len(created):,} stations were made from the names in it.")
        sizes = packed.file_sizes(self.connection, file.id)
        days = [self.clock.day(interval) for interval, *_ in sizes[:1] + sizes[-1:]]
        if self.kind != "counts":
            spans, days, strays = coverage_of(sizes, self.clock)
            packed.set_coverage(self.connection, file.id, self.kind, spans)
            if self.update.touched[self.kind]:
                self.update.touched[self.kind].update(interval for interval, *_ in sizes)
            if strays:
                self.account.notes.append(
                    f"{strays:,} stray records lie on other days. They count once a file covers those."
                )
        file.first_date, file.last_date = min(days, default=None), max(days, default=None)

    def _noted(self, blobs: Iterator[tuple[int, int, int, bytes]]) -> Iterator[tuple[int, int, int, bytes]]:
        for blob in blobs:
            self.update.touched[self.kind].add(blob[0])
            yield blob

    def _create_station(self, name: str) -> int:
        key = len(self.names.stations)
        check_station_count(key + 1)
        self.names.add(key, Station(name, name))
        return key

    def _reject_sealed(self, rows: Rows, intervals: np.ndarray, freed: set) -> None:
        """A sealed day takes no more taps, except from the file that replaces one of its files."""
        first, last = (self.clock.whole_day(self.clock.day(end(intervals[rows.ok]))) for end in (np.min, np.max))
        sealed = packed.sealed_intervals(self.connection, range(first.start, last.stop))
        for day in {self.clock.day(interval) for interval in sealed}:
            span = self.clock.whole_day(day)
            closed = (
                np.isin(intervals, list(sealed))
                if day in freed
                else (intervals >= span.start) & (intervals < span.stop)
            )
            rows.reject(
                closed, f"{day} is sealed, as its card hashes have expired. Replace the day whole, with --replaces"
            )

    def _weather(self, file: File) -> None:
        hours = weather.read_hours(self._reading(weather.SCHEMA), self.clock)
        listings.add_weather(self.connection, file.id, hours)
        days = [self.clock.day(self.clock.interval(hour[0])) for hour in hours[:1] + hours[-1:]]
        days += filter(None, (file.first_date, file.last_date))
        file.first_date, file.last_date = min(days, default=None), max(days, default=None)

    def _listed(self, file: File) -> None:
        reading, found = self._reading(listed.SCHEMAS[self.kind]), []
        times = TimeReader(reading, self.clock)
        for rows in reading:
            if self.account.read > limits.LISTED_ROWS:
                raise InputError(f"it has more than the limit of {limits.LISTED_ROWS:,} rows. Check its kind.")
            if self.kind == "stations":
                check_station_count(len(set(rows.labels("station_id")[rows.ok])))
            found += listed.READERS[self.kind](rows, self.names, times)
        if self.kind == "stations":
            respell_ids(found, self.names.stations.values())
        self._list(file, self.kind, found)

    def _gtfs(self, file: File) -> None:
        from odpredict.ingest.kinds.gtfs import read_feed

        stations, links = read_feed(self.path, self.layout, self.account)
        respell_ids(stations, self.names.stations.values())
        listings.remove_listings(self.connection, file.id)
        self._list(file, "stations", stations)
        self.update.rebuild_listings()
        names = StationNames(read_network(self.connection).stations)
        self._list(
            file, "links", [link | {end: names.key(link[end]) for end in ("from_key", "to_key")} for link in links]
        )
        self.account.notes.append(
            f"It gave {len(stations):,} stations and {len(links):,} links, by line and direction."
        )

    def _list(self, file: File, kind: str, rows: list[listings.Row]) -> None:
        listings.add_listing(self.connection, file.id, kind, rows)
        self.update.listings.add(kind)


_ALIKE = (("taps", "trips", "od"), ("stations", "links", "gtfs"))
