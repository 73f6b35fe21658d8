import re
import shlex
from datetime import date
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from odpredict.assignment.assignment import assignment_for
from odpredict.assignment.service import service_at
from odpredict.assignment.supply import Supply
from odpredict.errors import InputError
from odpredict.ingest import load_file
from odpredict.simulation import Simulator
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history

QUICK = ("--model", "profile")
SHANGHAI = """
columns = { card = "卡号", date = "交易日期", time = "交易时间", station = "站点名称", direction = "交易金额" }
entry = ["0.00"]
exit = "*"
keep = { "行业名称" = ["地铁"] }
"""
SHENZHEN = """
[files.stations]
header = ["line", "line_name", "place", "name", "station_id"]
[files.taps]
columns = { card = "card_no", time = "deal_date", direction = "deal_type" }
entry = ["地铁入站"]
exit = ["地铁出站"]
keep = { deal_type = ["地铁入站", "地铁出站"] }
"""
BAY_AREA = """
interval_minutes = 60
country = "US"
[files.trips]
columns = { origin = "start_terminal", destination = "end_terminal", entry_time = "start_date", exit_time = "end_date" }
[training]
models = ["residual"]
max_minutes = 0.01
residual = { members = 1, steps = 20 }
"""


def test_the_shanghai_sample_gives_the_same_in_any_encoding_and_split(make_agency, shared_data):
    header, *rows = (shared_data / "shanghai/taps-sample.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    bare = f'[[files.taps]]\nmatch = "bare*"\nencoding = "gb18030"\nheader = {header.strip().split(",")}'
    stations = (shared_data / "shanghai/stations.csv").read_bytes()
    agency = make_agency(f"{bare}{SHANGHAI}[[files.taps]]{SHANGHAI}", "Asia/Shanghai", stations)
    halves = [(header + "".join(part), None) for part in (rows[:601], rows[401:])]
    for files in (
        [(header + "".join(rows), None)],
        [("".join(rows).encode("gb18030"), "bare.csv")],
        halves,
        halves[::-1],
    ):
        agency.empty()
        assert sum(agency.load("taps", *file).rows_loaded for file in files) == 1000
        assert agency.totals == (508, 492, 491)


def test_every_shenzhen_row_is_accounted_for(make_agency, shared_data):
    agency, taps = make_agency(SHENZHEN, "Asia/Shanghai", stations=""), shared_data / "shenzhen/taps.csv"
    report = load_file(agency.site, "taps", taps, create_stations=True)
    assert (report.rows_loaded, report.rows_skipped, report.rows_rejected) == (17_346, 18_119, 1_535)
    assert sum(agency.totals[:2]) == 17_346
    agency.withdraw(report)
    load_file(agency.site, "stations", shared_data / "shenzhen/line-stations.csv")
    with pytest.raises(InputError, match=r"refused.*罗湖站 \(458, closest: 罗湖\)"):
        load_file(agency.site, "taps", taps)


def test_a_year_of_bay_area_trips_loads_whole_and_then_trains_and_forecasts(make_agency, shared_data, command):
    agency = make_agency(BAY_AREA, "America/Los_Angeles", (shared_data / "bayarea/stations.csv").read_bytes())
    assert load_file(agency.site, "trips", shared_data / "bayarea/trips.csv.gz").rows_loaded == 326_339
    assert agency.one("select sum(trips), count(distinct origin) from od_actual") == (326_339, 70)
    assert agency.one("select count(*) from odpredict_store.gaps where lasting") == 0
    assert command("train", "--until", "2014-11-04").status == 0
    assert command("forecast", "--at", "2014-11-04T08:00").status == 0
    at_eight = "select sum(trips) from {} where interval_start = '2014-11-04 08:00'"
    assert agency.one(at_eight.format("od_forecast")) == pytest.approx(
        agency.one(at_eight.format("od_actual")), rel=0.3
    )


def test_the_new_york_feed_gives_every_pair_a_route_and_each_link_the_trains_of_its_stop_times(
    make_agency, shared_data
):
    agency = make_agency("interval_minutes = 60", "America/New_York", stations="")
    load_file(agency.site, "gtfs", feed := shared_data / "gtfs/nyc_subway.zip")
    assert agency.one("select count(*) from stations") == 413
    assert agency.one("select line, minutes from links where (from_station, to_station) = ('101', '103')") == ("1", 1.5)

    with ZipFile(feed) as archive:
        calls, trips, routes, calendar = (
            pd.read_csv(archive.open(f"{name}.txt"), dtype=str)
            for name in ("stop_times", "trips", "routes", "calendar")
        )
    calls["station"] = calls["stop_id"].str[:3]
    calls["next"] = calls.groupby("trip_id")["station"].shift(-1)
    served = set(calls["station"])
    on_workdays = trips[trips["service_id"].isin(calendar.query("tuesday == '1'")["service_id"])].merge(
        routes, on="route_id"
    )
    calls = calls.merge(on_workdays, on="trip_id").assign(
        hour=lambda calls: calls["departure_time"].str[:2].astype(int) % 24
    )
    counted = calls.groupby(["hour", "route_short_name", "station", "next"]).size()

    clock = agency.site.clock
    for day in ("2018-07-11", "2024-03-06"):  # a Wednesday that the feed has, and one long after its end
        issue = clock.issue_at(f"{day}T00:00")
        with agency.site.database.transaction() as connection:
            snapshot = Snapshot.of(read_history(connection, agency.site.settings, range(issue, issue + 24)), issue)
        ids, tracks = snapshot.network.ids, snapshot.network.tracks
        ours = {
            (hour, link.line, ids[link.from_key], ids[link.to_key]): trains
            for hour in range(24)
            for link, trains in zip(tracks, service_at(snapshot, snapshot.now + hour).trains, strict=True)
            if trains
        }
        assert ours == counted.to_dict()
    pairs = np.ix_(*[[snapshot.network.keys[station] for station in served]] * 2)
    assert all(Supply.at(snapshot, snapshot.now + hour).served[pairs].all() for hour in range(24))
    od, peak = np.zeros((5, len(ids), len(ids)), np.float32), assignment_for(Supply.at(snapshot, snapshot.now + 8))
    od[0][pairs] = 1
    assert np.isfinite(peak.routes.cost[pairs]).all()
    passengers = peak.loader.loads(od, 60).passengers.sum(axis=0)
    # No train runs to Jamaica - 179 St in that hour, so a few wait for a later one.
    assert passengers[np.array(peak.supply.trains) == 0].sum() < 0.005 * passengers.sum()


def test_the_page_on_your_own_data_leads_to_a_forecast(new_database, tmp_path, monkeypatch, command):
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/your-data.md").read_text(encoding="utf-8")
    (_, sample), (_, init), *steps = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    assert command(*init.split()[1:]).status == 0
    taps = Simulator(Site.load().settings, 5, 1500).frame("taps", date(2024, 3, 4), date(2024, 3, 25))
    clock = taps["time"].dt.tz_localize(None).astype(str)
    cells = taps["card"], clock.str[8:10] + "/03/2024", clock.str[11:], taps["station"]
    dump = pd.concat([*cells, taps["direction"].map({"entry": "IN", "exit": "OUT"})], axis=1).assign(mode="METRO")
    dump = pd.concat([dump, dump[:50].assign(mode="BUS")])
    dump.to_csv("dump.csv", sep=";", index=False, header=sample.splitlines()[0].split(";"))
    outcomes = []
    for language, text in steps:
        if language == "sh":
            outcomes += [command(*shlex.split(line)[1:], *QUICK * ("train" in line)) for line in text.splitlines()]
        elif language == "toml":
            with Path("odpredict.toml").open("a", encoding="utf-8") as settings:
                settings.write(text)
        else:
            assert outcomes.pop().err == text
    assert [outcome.status for outcome in outcomes] == [0] * 6
    assert f"{len(taps)} loaded, 50 skipped, 0 rejected" in outcomes[0].out
    assert pd.read_csv(StringIO(outcomes[-1].out))["trips"].gt(0).sum() == 5
