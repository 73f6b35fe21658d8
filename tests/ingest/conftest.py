"""A small site to load text into, and its actuals as plain values."""

import itertools
from dataclasses import replace

import pytest

from odpredict.ingest import load_file, withdraw
from odpredict.settings import read_settings

STATIONS = "station_id,name\nA,North\nB,South\nC,East\n"
HEADERS = {
    "taps": "card,time,station,direction",
    "trips": "origin,destination,entry_time,exit_time",
    "od": "interval_start,interval_end,origin,destination,trips",
    "counts": "interval_start,interval_end,station,entries,exits",
}


class Agency:
    def __init__(self, site, query):
        self.site, self._query, self._numbers = site, query, itertools.count()

    def write(self, content, name=None):
        path = self.site.folder / (name or f"file-{next(self._numbers)}.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, kind, content, name=None, **options):
        return load_file(self.site, kind, self.write(content, name), **options)

    def rows(self, kind, *rows, more="", **options):
        """Rows under the default header. In them, @4 stands for the date 2024-03-04, a Monday."""
        text = "\n".join([HEADERS[kind] + more, *rows, ""]).replace("@", "2024-03-0")
        return self.load(kind, text, **options)

    def withdraw(self, *reports):
        withdraw(self.site, *(report.file_id for report in reports))

    def configure(self, toml):
        path = self.site.folder / "odpredict.toml"
        path.write_text(f"{path.read_text(encoding='utf-8')}\n{toml}\n", encoding="utf-8")
        self.site = replace(self.site, settings=read_settings(self.site.folder))

    def sql(self, text, *parameters):
        return self._query(self.site, text, *parameters)

    def one(self, text, *parameters):
        [row] = self.sql(text, *parameters)
        return row if len(row) > 1 else row[0]

    @property
    def trips(self):
        return self.sql(
            "select to_char(interval_start, 'FMDD HH24:MI'), origin, destination, trips from od_actual order by 1, 2, 3"
        )

    @property
    def counts(self):
        """Those that are not zero."""
        return self.sql(
            """select to_char(interval_start, 'FMDD HH24:MI'), station, entries, exits from station_actual
               where entries > 0 or exits > 0 order by interval_start, 2"""
        )

    @property
    def totals(self):
        return self.one("select sum(entries), sum(exits), (select sum(trips) from od_actual) from station_actual")

    @property
    def reasons(self):
        return self.sql("select row_number, reason from rejected_rows order by file_id, 1")

    def empty(self):
        """Quicker than a new site."""
        self.sql(
            """delete from odpredict_store.records; delete from odpredict_store.tallies;
               delete from odpredict_store.coverage; delete from odpredict_store.travellers;
               delete from odpredict_store.station_counts; delete from odpredict_store.od_cells;
               delete from odpredict_store.held_back; delete from odpredict_store.gaps;
               delete from odpredict_store.hindsight; delete from odpredict_store.weather_values;
               delete from odpredict_store.files where kind in ('taps', 'trips', 'od', 'counts', 'weather')"""
        )


@pytest.fixture
def make_agency(make_site, query):
    def make(toml="", timezone="UTC", stations=STATIONS):
        agency = Agency(make_site(toml, timezone), query)
        if stations:
            agency.load("stations", stations)
        return agency

    return make


@pytest.fixture
def agency(make_agency):
    """It takes a file with any share of bad rows, so that a test needs no padding."""
    return make_agency("[ingest]\nmax_rejected_share = 1\nsettle_seconds = 0")
