"""`rebuild` and merging stations give what loading the same files afresh would."""

import random
from datetime import datetime, timedelta

import pytest

from odpredict.ingest import expire_card_hashes
from odpredict.site import Site

ACTUALS = "select * from station_actual order by 1, 2", "select * from od_actual order by 1, 2, 3"
NEVER_KEPT = "[ingest]\ncard_days = 0"


def journeys(seed, day, stations="ABC"):
    chance, made = random.Random(seed), []
    for card in range(120):
        start = datetime(2024, 3, day, 3) + timedelta(seconds=chance.randrange(86_400))
        made.append((card, *chance.choices(stations, k=2), start, start + timedelta(minutes=chance.randrange(1, 100))))
    return made


def load_everything(agency, stations="ABC", seal=True):
    """Sealed taps, taps with and without ids, trips, od and counts, on a day each."""
    for day in (4, 5):
        taps = [
            f"{card if card % 9 else ''},{time},{station},{way},{f'{way}{day}{card}' * (card % 2)}"
            for card, origin, destination, start, end in journeys(day, day, stations)
            for time, station, way in ((start, origin, "entry"), (end, destination, "exit"))
        ]
        agency.rows("taps", *taps, more=",record_id")
        if day == 4 and seal:
            agency.sql("update odpredict_store.files set loaded_at = loaded_at - interval '36 days'")
    agency.rows("trips", *(f"{a},{b},{start},{end}" for _, a, b, start, end in journeys(7, 7, stations)))
    steps = [f"@9 08:{m:02},@9 {8 + (m + 5) // 60:02}:{(m + 5) % 60:02}" for m in range(0, 60, 5)]
    agency.rows("od", *(f"{step},{a},{b},2" for step in steps for a in stations for b in stations))
    agency.rows("counts", *(f"{step},{a},{n},3" for n, step in enumerate(steps) for a in stations))


def change(agency, old, new):
    path = agency.site.folder / "odpredict.toml"
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("interval_minutes = 30", "interval_minutes = 5"),
        ("interval_minutes = 15", "interval_minutes = 20"),
        ("interval_minutes = 10", "interval_minutes = 60"),
        ('service_start = "03:00"\nservice_end = "03:00"', 'service_start = "04:00"\nservice_end = "04:00"'),
    ],
)
def test_a_rebuilt_site_has_the_passengers_of_a_new_one(make_agency, command, old, new):
    fresh, agency = make_agency(new), make_agency(old)
    load_everything(fresh, seal=False)
    load_everything(agency)
    assert expire_card_hashes(agency.site)
    change(agency, old, new)
    assert command("rebuild").status == 0
    agency.site = Site.load()
    assert (agency.counts, agency.trips) == (fresh.counts, fresh.trips)
    before = list(map(agency.sql, ACTUALS))
    assert command("rebuild").status == 0
    assert list(map(agency.sql, ACTUALS)) == before


def test_a_replaced_sealed_day_leaves_nothing_of_its_old_trips(make_agency, command):
    agency = make_agency(f"interval_minutes = 60\n{NEVER_KEPT}")
    first = agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:20,B,exit")
    expire_card_hashes(agency.site)
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:21,C,exit", replaces=first.file_id)
    expire_card_hashes(agency.site)
    change(agency, "= 60", "= 5")
    assert command("rebuild").status == 0
    assert agency.counts == [("4 08:00", "A", 1, 0), ("4 08:20", "C", 0, 1)]


def test_what_cannot_be_made_finer_is_refused_by_name_and_nothing_changes(make_agency, command):
    agency = make_agency(f"interval_minutes = 30\n{NEVER_KEPT}")
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:40,B,exit", name="old.csv")
    coarse = agency.rows("counts", "@5 08:00,@5 08:30,A,5,5", name="coarse.csv")
    expire_card_hashes(agency.site)
    before = list(map(agency.sql, ACTUALS))
    change(agency, "= 30", "= 15")
    assert "coarse.csv (file 3)" in command("rebuild").err
    agency.withdraw(coarse)
    agency.sql("delete from odpredict_store.sealed_taps")  # as release 0.1.0 sealed it
    refusal = command("rebuild")
    assert refusal.status == 1 and "--replaces" in refusal.err and "old.csv (file 2)" in refusal.err
    assert agency.sql(ACTUALS[1]) == before[1]
    change(agency, "= 15", "= 60")
    assert command("rebuild").status == 0
    assert (agency.counts, agency.trips) == (
        [("4 08:00", "A", 1, 0), ("4 08:00", "B", 0, 1)],
        [("4 08:00", "A", "B", 1)],
    )


def test_forecasts_of_other_intervals_go_into_a_backup_and_their_scores_stay(simulated_site, command, query):
    site, _ = simulated_site(kinds=["taps"], days=3)
    assert command("forecast", "--at", "2024-03-06T08:00").status == command("score").status == 0
    scores, path = query(site, "select * from forecast_accuracy"), site.folder / "odpredict.toml"
    path.write_text(path.read_text().replace("= 60", "= 30"))
    assert "odpredict train" in command("rebuild").err
    assert scores and query(site, "select * from forecast_accuracy") == scores
    assert query(site, "select from station_forecast union all select from forecast_runs") == []
    assert command("forecast", "--at", "2024-03-06T08:30").status == 0
    path.write_text(path.read_text().replace("= 30", "= 60"))
    assert command("rebuild").status == 0
    assert command("restore", min(site.state_folder.glob("before-rebuild-*"))).status == 0
    assert query(site, "select count(*) from station_forecast where issued_at = '2024-03-06T08:00'") == [(10,)]


@pytest.mark.parametrize("by_alias", [False, True])
def test_merged_stations_have_the_passengers_of_one(make_agency, command, by_alias):
    aliased = "station_id,name,aliases\nA,North,D\n"
    fresh, agency = make_agency(), make_agency()
    fresh.load("stations", aliased)
    load_everything(fresh, stations="DABC", seal=False)
    agency.load("stations", "station_id,name\nD,North Stn\n")
    agency.load("links", "from_station,to_station\nA,D\nD,B\n")
    agency.load("events", "start,end,station,kind\n2024-04-01 10:00,2024-04-01 11:00,D,crowd\n")
    load_everything(agency, stations="DABC")
    assert expire_card_hashes(agency.site)
    if by_alias:
        assert "D was merged into A" in agency.load("stations", aliased).notes[0]
    else:
        assert [command("stations", "merge", "North Stn", "A").status for _ in range(2)] == [0, 0]
    assert (agency.counts, agency.trips) == (fresh.counts, fresh.trips)
    assert agency.sql("select from_station, to_station from links order by 1") == [("A", "B"), ("B", "A")]
    assert agency.one("select station from events") == "A"
    agency.load("stations", "station_id,name\nD,North Stn\nE,West\n")
    assert agency.one("select string_agg(station_id, '' order by station_id) from stations") == "ABCE"
    agency.rows("counts", "@9 08:00,@9 08:15,North Stn,99,1")
    assert ("9 08:00", "A", 99, 1) in agency.counts
    change(agency, "[network]", "[network]\ninterval_minutes = 30")
    assert command("rebuild").status == 0
    assert agency.one("select sum(trips) from od_actual") == fresh.totals[2]


def test_a_stations_file_joins_the_spellings_that_were_made_from_records(make_agency):
    agency = make_agency(stations="")
    agency.rows(
        "taps", "1,@4 08:00,Quay Stn,entry", "2,@4 08:00,Quay,entry", "2,@4 08:10,Hill,exit", create_stations=True
    )
    agency.load("stations", "station_id,name,aliases\n1,Quay,Quay Stn\n2,Hill,\n")
    assert agency.counts == [("4 08:00", "1", 2, 0), ("4 08:00", "2", 0, 1)]
    assert agency.one("select count(*) from stations") == 2


def test_an_alias_merges_neither_a_station_of_its_own_file_nor_a_distant_one(make_agency, command):
    agency = make_agency(stations="station_id,name,lat,lon,aliases\n1,Quay,50,8,2\n2,Hill,50,8,\n3,Park,51,8,\n")
    agency.load("stations", "station_id,name,aliases\n1,Quay,3\n")
    assert agency.one("select count(*) from stations") == 3
    assert "not a known station" in command("stations", "merge", "Nowhere", "1").err
