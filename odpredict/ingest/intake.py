"""Reading one file of any kind, and storing what it holds. Nothing is derived here."""

import tempfile
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.network import Station
from odpredict.errors import InputError
from odpredict.ingest.account import Account, Refused
from odpredict.ingest.card_order import stops_short
from odpredict.ingest.cards import card_key
from odpredict.ingest.derive.reference_data import check_station_count, respell_ids
from odpredict.ingest.kinds import reference_data as reference_kinds
from odpredict.ingest.kinds import ridership, weather
from odpredict.ingest.merging import merge_aliased
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.containers import damage_explained, open_tables
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.values import StationNames
from odpredict.ingest.spool import Spool
from odpredict.ingest.storing import Storing, cover
from odpredict.ingest.update import REFERENCES, Update
from odpredict.store.database import lock
from odpredict.store.network import read_network
from odpredict.store.records import coverage, reference_data, seals
from odpredict.store.records.ledger import FEED_OF_KIND, File


@dataclass
class Intake:
    update: Update
    file: File
    path: Path
    create_stations: bool = False
    retried: np.ndarray | None = None  # the numbers of the only rows to read. Ridership is always read whole
    has_grown: bool = False  # `file` has become its earlier version's
    account: Account = field(default_factory=Account)
    _created: list[reference_data.Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.site, self.connection, self.clock = self.update.site, self.update.connection, self.update.site.clock
        self.kind, self._is_retry = self.file.kind, self.file.rows_read > 0
        self.layout = self.site.settings.files.layout(self.kind, self.path.name)

    def run(self) -> None:
        others = {"weather": self._weather, "gtfs": self._gtfs}
        with damage_explained():
            (self._ridership if self.kind in FEED_OF_KIND else others.get(self.kind, self._reference_data))()
        self._refuse_if_too_bad()
        if self.account.is_cut_short:
            self.account.notes.append("It ends in the middle of a row, and so may have been cut short.")
        if self.layout.keep and self.retried is None and 0 < self.account.read == self.account.skipped:
            self.account.notes.append("Every row was skipped. Check `keep` in odpredict.toml.")

    @cached_property
    def names(self) -> StationNames:
        if self.create_stations or self.kind in ("stations", "gtfs"):
            lock(self.connection, REFERENCES)
        stations = read_network(self.connection).stations
        needs_stations = self.kind in (*FEED_OF_KIND, "links", "events") and not self.create_stations
        if needs_stations and not any(station.listed for station in stations):
            first_look = ", or pass --create-stations" if self.kind in FEED_OF_KIND else ""
            raise InputError(f"the site has no stations yet. Load a stations file or a GTFS feed first{first_look}.")
        return StationNames(stations)

    @cached_property
    def unknown_names(self) -> str | None:
        return self.names.describe_unknown(self.account.unknown_names) if self.account.unknown_names else None

    def why_rejected(self) -> list[str]:
        lines = self.account.main_reasons()
        if self.unknown_names:
            lines.append(f"Unknown stations: {self.unknown_names}. Add them or their aliases, and load the file again.")
        return lines

    def _refuse_if_too_bad(self) -> None:
        account, share = self.account, self.site.settings.ingest.max_rejected_share
        unskipped = account.read - account.skipped
        if not self._is_retry and account.rejected > share * unskipped:
            bad = f"{account.rejected:,} of its {unskipped:,} rows are bad, which is more than {100 * share:g}%"
            raise Refused(" ".join([f"refused, as {bad}.", *self.why_rejected()]), account)

    def reading(self, schema: Schema) -> Reading:
        layouts = self.site.settings.files.layouts(self.kind, self.path.name)
        return Reading(lambda: open_tables(self.path, *layouts), schema, self.layout, self.account, self.retried)

    def _ridership(self) -> None:
        reading, names = self.reading(ridership.SCHEMAS[self.kind]), self.names
        key = card_key(self.site, self.connection) if self.kind == "taps" else b""
        converter = ridership.Converter(
            self.kind, self.clock, TimeReader(reading, self.clock), names, key, self.file.name
        )
        replaced_days = {self.clock.day(interval) for interval in self.update.touched["taps"]}
        with tempfile.TemporaryFile() as scratch:
            spool = Spool(scratch)
            for rows in reading:
                rows.on_unknown_station = self._create_station if self.create_stations else None
                intervals, records = converter.convert(rows)
                if self.kind == "taps" and rows.ok.any():
                    self._reject_sealed(rows, intervals, replaced_days)
                spool.add(*((intervals, records) if rows.ok.all() else (intervals[rows.ok], records.compress(rows.ok))))
            self._refuse_if_too_bad()
            if self._created:
                self.account.notes.append(f"{len(self._created):,} stations were made from the names in it.")
            storing = Storing(self.update, self.file, spool, self.account)
            storing.place_repeated_hour(converter.repeats)
            storing.run()
        self.file, self.has_grown = storing.file, storing.has_grown
        if self._created:
            self.add_rows(reference_data.CREATED, self._created)
        self._describe(converter)

    def _describe(self, converter: ridership.Converter) -> None:
        file, layout, notes = self.file, self.layout, self.account.notes
        file.has_fractions, file.absent = converter.has_fractions, layout.absent
        file.binned_by = layout.binned_by if "binned_by" in layout.model_fields_set else None
        if strays := cover(self.connection, self.clock, file, self.account.is_cut_short):
            notes.append(f"Stray records on other days: {strays:,}. They count once those are loaded.")
        if self.kind == "taps" and stops_short(self.connection, self.clock, file.id):
            coverage.mark_cut_short(self.connection, file.id)
            notes.append(
                "It is sorted by card, and stops short of the cards of earlier days. It may have been cut short."
            )
        if converter.one_ended:
            notes.append(
                f"Trips with one end unknown: {converter.one_ended:,}. They count as an entry or an exit only."
            )

    def _create_station(self, name: str) -> int:
        stations = self.names.stations
        key = next((key for key, station in stations.items() if station.id == name), len(stations))
        check_station_count(key + 1)
        self.names.add(key, Station(name, name))
        self._created.append({"key": key, "name": name})
        return key

    def _reject_sealed(self, rows: Rows, intervals: np.ndarray, replaced_days: set[date]) -> None:
        """A sealed day takes no more taps, except in place of those of a replaced file."""
        first, last = (self.clock.whole_day(self.clock.day(end(intervals[rows.ok]))) for end in (np.min, np.max))
        sealed = seals.sealed_intervals(self.connection, Intervals(first.start, last.stop))
        for day in sorted({self.clock.day(interval) for interval in sealed}):
            closed = [each for each in self.clock.whole_day(day) if each in sealed or day not in replaced_days]
            reason = f"{day} is sealed, as its card hashes have expired. Replace the day whole, with --replaces"
            rows.reject(np.isin(intervals, closed), reason)

    def _weather(self) -> None:
        hours = weather.read_hours(self.reading(weather.SCHEMA), self.clock)
        reference_data.add_weather(self.connection, self.file.turn, hours)
        self.set_dates([self.clock.day(self.clock.interval(hour[0])) for hour in hours[:1] + hours[-1:]])

    def _reference_data(self) -> None:
        reading, names = self.reading(reference_kinds.SCHEMAS[self.kind]), self.names
        found = reference_kinds.read_rows(reading, read_network(self.connection), self.clock)
        if self.kind == "stations":
            self._add_stations(found, names)
        else:
            self.add_rows(self.kind, found)
        self.set_dates([date.fromisoformat(row["date"]) for row in found if "date" in row])

    def _gtfs(self) -> None:
        from odpredict.ingest.kinds.gtfs import read_feed

        stations, links, days, departures = read_feed(self.path, self.layout, self.account)
        reference_data.remove_rows(self.connection, self.file.id)
        self._add_stations(stations, self.names)
        names = StationNames(read_network(self.connection).stations)
        for kind, rows in {"links": links, "feed_days": days, "departures": departures}.items():
            for row in rows:
                row |= {end: names.key(row[end]) for end in ("from_key", "to_key", "towards") if end in row}
                row["feed"] = self.file.id
            self.add_rows(kind, rows)
        self.account.notes.append(
            f"It gave {len(stations):,} stations, and {len(links):,} links by line and direction."
        )

    def _add_stations(self, rows: list[reference_data.Row], known: StationNames) -> None:
        self._refuse_if_too_bad()
        respell_ids(rows, known.stations.values())
        self.add_rows("stations", rows)
        self.update.rebuild_references()
        self.account.notes += merge_aliased(self.update, rows)

    def add_rows(self, kind: str, rows: list[reference_data.Row]) -> None:
        reference_data.add_rows(self.connection, self.file.id, kind, rows)
        self.update.references.add(kind)

    def set_dates(self, days: list[date]) -> None:
        days = [*days, *filter(None, (self.file.first_date, self.file.last_date))]
        self.file.first_date, self.file.last_date = min(days, default=None), max(days, default=None)
