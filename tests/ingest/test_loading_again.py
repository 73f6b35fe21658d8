"""The same content again, under the same settings or others, and files that grow."""

import random
from dataclasses import replace

import pytest

from odpredict.errors import InputError, SettingsError
from odpredict.ingest import load_file
from odpredict.ingest.expiry import seal_without_key
from odpredict.ingest.readings import device_of_file
from odpredict.settings import parse_settings
from odpredict.settings.files import Layout

AT_EIGHT = "@4 08:00,@4 08:15"
STORED = "select sum(size) from odpredict_store.records"


def read_with(agency, **files):
    settings = agency.site.settings.model_dump(exclude_unset=True) | {"files": files}
    agency.site = replace(agency.site, settings=parse_settings(settings))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("counts", "interval_start,interval_end,station,entries\n{},A,N", "select entries from station_actual"),
        ("od", "interval_start,interval_end,origin,destination,trips\n{},A,B,N", "select trips from od_actual"),
        (
            "weather",
            "time,temperature_c\n2024-03-04 08:00,N\n2024-03-04 09:00,N",
            "select max(temperature_c) from weather",
        ),
        ("links", "from_station,to_station,minutes\nA,B,N", "select max(minutes) from links"),
    ],
)
def test_a_good_file_that_is_loaded_again_wins_over_a_bad_one(agency, kind, text, value):
    good, bad = (agency.write(text.format("2024-03-04 08:00,2024-03-04 08:15").replace("N", n)) for n in ("5", "9"))
    first, second = (load_file(agency.site, kind, path) for path in (good, bad))
    assert (load_file(agency.site, kind, good, retry_only=True).status, agency.one(value)) == ("unchanged", 9)
    again = load_file(agency.site, kind, good)
    assert (again.status, again.file_id, agency.one(value)) == ("renewed", first.file_id, 5)
    assert load_file(agency.site, kind, good).status == "unchanged"
    agency.withdraw(again)
    assert agency.one(value) == 9
    agency.withdraw(second)


def test_corrected_settings_replace_the_earlier_reading(agency):
    path = agency.write("card,time,station,direction\n1,2024-03-04 08:00,A,1\n1,2024-03-04 08:20,B,2\n")
    for entry, leave in ("21", "12"):
        read_with(agency, taps={"entry": entry, "exit": leave})
        report = load_file(agency.site, "taps", path)
    assert (agency.totals, agency.trips) == ((1, 1, 1), [("4 08:00", "A", "B", 1)])
    assert "This reading replaces it" in report.notes[0]
    assert load_file(agency.site, "taps", path).status == "unchanged"


def test_a_copy_for_another_layout_adds_to_the_earlier_reading(agency):
    read_with(agency, counts=[{"match": f"{way}*", "columns": {way: way[:2]}} for way in ("entries", "exits")])
    for name in ("entries.csv", "exits.csv"):
        agency.load(
            "counts", "interval_start,interval_end,station,en,ex\n2024-03-04 08:00,2024-03-04 08:15,A,5,6", name
        )
    assert agency.counts == [("4 08:00", "A", 5, 6)]


@pytest.mark.parametrize(
    "name",
    ["gate{n}.csv", "Gate_{letter}_2024-03-04.csv", "20240304-north-turnstile-0{n}.csv", "{side} entrance.csv"],
)
def test_files_that_name_their_gates_add_up_and_each_can_be_corrected(agency, name):
    names = [name.format(n=n, letter="ABC"[n], side=("north", "south", "east")[n]) for n in range(3)]
    for each, count in zip(names, (40, 7, 7), strict=True):
        agency.rows("counts", f"{AT_EIGHT},A,{count},1", name=each)
    assert agency.counts == [("4 08:00", "A", 54, 3)]
    agency.rows("counts", f"{AT_EIGHT},A,41,1", name=names[0].replace(".csv", "_v2.csv"))
    assert agency.counts == [("4 08:00", "A", 55, 3)]
    agency.rows("counts", f"{AT_EIGHT},A,60,5", name="all gates, checked.csv")
    assert agency.counts == [("4 08:00", "A", 60, 5)]


@pytest.mark.parametrize(
    "name", ["gates_1.csv", "gate_0815.csv", "gate-08-15.csv", "gate_04.03.2024.csv", "gate_v2.csv", "Aldgate 2.csv"]
)
def test_a_date_a_time_or_a_version_in_a_name_is_no_gate(name):
    assert device_of_file("counts", Layout(), name) is None


def test_files_with_a_column_for_their_gate_add_up(agency):
    for gate, count in (("N1", 40), ("N2", 7), ("n1", 41)):
        agency.rows("counts", f"{AT_EIGHT},A,{count},1,{gate}", more=",Gate ID")
    assert agency.counts == [("4 08:00", "A", 48, 2)]


def test_files_that_may_be_parts_or_corrections_say_what_they_replace_and_the_advice_adds_them_up(agency):
    def load_gates():
        return [
            agency.rows("counts", f"{AT_EIGHT},A,{n},1", name=f"export{gate}.csv") for gate, n in enumerate((40, 7, 7))
        ]

    note = load_gates()[1].notes[0]
    assert "40 passengers of export0.csv" in note and 'constants = { device = "{file}" }' in note
    read_with(agency, counts={"constants": {"device": "{file}"}})
    load_gates()
    assert agency.counts == [("4 08:00", "A", 54, 3)]


@pytest.mark.parametrize("kind", ["taps", "trips", "counts"])
def test_a_file_that_grows_is_stored_once_and_gives_what_its_last_version_would(agency, kind):
    chance, rows = random.Random(kind), []
    for minute in range(0, 120, 5):
        start, end = (f"@4 {8 + at // 60:02}:{at % 60:02}" for at in (minute, minute + 5))
        for station in "AB":
            card, way = chance.choice(["", "", "1", "2"]), chance.choice(["entry", "exit"])
            row = {"taps": f"{card},{start},{station},{way}", "trips": f"{station},C,{start},{end}"}
            rows += [row[kind]] * chance.randint(1, 3) if kind in row else [f"{start},{end},{station},{minute},1"]
    reports = [
        agency.rows(kind, *chance.sample(rows[:stop], stop), name="today.csv")
        for stop in (*sorted(chance.sample(range(1, len(rows)), 4)), len(rows))
    ]
    assert [report.status for report in reports] == ["loaded", *["grown"] * 4]
    assert agency.one(STORED) == len(rows)
    ledger = f"select rows_read, rows_loaded from ingested_files where kind = '{kind}'"
    grown = agency.counts, agency.trips, agency.one(ledger)
    assert sum(report.rows_loaded for report in reports) == grown[2][1]
    agency.empty()
    agency.rows(kind, *rows)
    assert (agency.counts, agency.trips, agency.one(ledger)) == grown


def test_a_file_that_only_shares_a_name_is_another_file(agency):
    first = agency.rows("taps", "1,@4 08:00,A,entry", "2,@4 08:00,A,entry", name="latest.csv")
    agency.rows("taps", "2,@4 08:00,A,entry", "3,@4 08:00,A,entry", name="latest.csv")
    assert agency.totals[0] == 3
    agency.withdraw(first)
    assert agency.totals[0] == 2


def test_without_its_key_a_site_seals_its_old_days_and_goes_on(make_agency, command):
    agency = make_agency()
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:20,B,exit")
    live = "2,@5 08:00,A,entry", "2,@5 08:20,C,exit"
    agency.rows("taps", *live)
    assert seal_without_key(agency.site) == []
    (agency.site.state_folder / "card-key").unlink()
    with pytest.raises(SettingsError, match="forget-card-key"):
        agency.rows("taps", "3,@6 08:00,A,entry")
    assert "2024-03-04 to 2024-03-05" in command("forget-card-key").err
    agency.rows("taps", "3,@5 09:00,A,entry", "3,@5 09:10,B,exit")
    assert agency.totals == (3, 3, 3)
    agency.rows("taps", *live, "3,@5 09:00,A,entry", "3,@5 09:10,B,exit", "4,@6 08:00,A,entry")  # the nightly dump
    assert agency.totals == (4, 3, 3)
    with pytest.raises(InputError, match="2024-03-04 is sealed"):
        agency.rows("taps", "1,@4 08:00,A,entry")
    assert seal_without_key(agency.site) == []
