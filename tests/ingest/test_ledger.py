import os
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pyarrow as pa
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from odpredict.errors import InputError, SettingsError
from odpredict.ingest import expire_card_hashes, inbox, load_file
from odpredict.ingest.cards import keyed_hash
from odpredict.ingest.inbox import load_inbox
from odpredict.ingest.update import CARDS
from odpredict.store.records.health import concerns, observed_delays

CARD = "4417123456789113"
TRIP = f"{CARD},@4 08:00,A,entry", f"{CARD},@4 08:20,B,exit"
COUNTS = "interval_start,interval_end,station,entries\n2024-03-04 08:00,2024-03-04 08:15,{},{}\n"


def attention(agency):
    with agency.site.database.transaction() as connection:
        return concerns(connection, agency.site.settings)


def test_a_refused_file_blocks_no_other_and_the_command_says_so(make_agency, command):
    agency = make_agency()
    bad, good = agency.write(COUNTS.format("Nort", 1), "bad.csv"), agency.write(COUNTS.format("A", 2), "good.csv")
    outcome = command("ingest", "counts", bad, good)
    assert outcome.status == 1
    assert "Nort (1, closest: North)" in outcome.err and outcome.err.count("\n") == 1
    assert outcome.out == "good.csv (file 3): 1 read, 1 loaded, 0 skipped, 0 rejected\n"
    assert command("withdraw", 3).status == 0
    assert agency.counts == []
    assert "withdrawn already" in command("withdraw", 3).err
    assert "There is no file" in command("withdraw", 10**30).err


def test_loading_again_recovers_the_rows_of_a_new_alias_and_nothing_else(agency):
    rows = "A,B,@4 08:00,@4 08:05", "A,Sud,@4 08:00,@4 08:05", "A,West,@4 08:00,@4 08:05"
    first = agency.rows("trips", *rows)
    assert "Sud (1" in attention(agency)[0]
    agency.load("stations", "station_id,name,aliases\nB,South,Sud\n")
    for _ in range(2):
        again = agency.rows("trips", *rows)
        assert (again.file_id, again.rows_read, again.rows_loaded, again.rows_rejected) == (first.file_id, 3, 2, 1)
    assert agency.trips == [("4 08:00", "A", "B", 2)]
    assert [number for number, _ in agency.reasons] == [4]


def test_a_replacement_swaps_files_unless_it_is_refused(make_agency):
    agency = make_agency()
    first = agency.rows("taps", *TRIP)
    with pytest.raises(InputError, match="refused"):
        agency.rows("taps", "1,never,A,entry", replaces=first.file_id)
    with pytest.raises(InputError, match="holds stations and not taps"):
        agency.rows("taps", *TRIP, replaces=1)
    assert agency.trips == [("4 08:00", "A", "B", 1)]
    for _ in range(2):
        agency.rows("taps", TRIP[0], TRIP[1].replace(",B,", ",C,"), replaces=first.file_id)
    assert agency.trips == [("4 08:00", "A", "C", 1)]
    assert agency.sql("select status from ingested_files where kind = 'taps' order by id") == [
        ("replaced",),
        ("loaded",),
    ]


def test_files_that_load_at_the_same_time_pair_and_count_once(agency):
    header = "card,time,station,direction\n"
    paths = [agency.write(header + tap.replace("@", "2024-03-0")) for tap in TRIP * 2]
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda path: load_file(agency.site, "taps", path), paths))
    assert sorted(report.status for report in reports) == ["loaded", "loaded", "unchanged", "unchanged"]
    assert agency.totals == (1, 1, 1)


def test_the_hash_is_the_cbc_mac_of_the_length_and_the_card():
    key, cards = bytes(range(32)), ["", "7", "x" * 15, "x" * 16, "卡" * 20]
    for card, digest in zip(cards, keyed_hash(pa.array(["skipped", *cards])[1:], key), strict=True):
        message = bytes([len(card.encode())]) + card.encode()
        chained = (
            Cipher(algorithms.AES(key), modes.CBC(bytes(16))).encryptor().update(message + bytes(-len(message) % 16))
        )
        assert int(digest) == int.from_bytes(chained[-16:-8], "little")


def test_a_card_number_reaches_neither_a_message_nor_the_database(agency):
    shifted = f"x,{CARD},A,entry", f"x,@4 08:00,{CARD},entry", f"x,@4 08:00,A,{CARD}", f"{CARD},a,b,c,d"
    said = [str(agency.rows("taps", *TRIP, *shifted, create_stations=True).notes)]
    with pytest.raises(InputError, match="no header") as refusal:
        agency.load("taps", f"{CARD},2024-03-04 08:00,A,entry\n")
    for (table,) in agency.sql("select tablename from pg_tables where schemaname = 'odpredict_store'"):
        said.append(str(agency.sql(f"select * from odpredict_store.{table}")))
    assert len(agency.reasons) == 4
    assert CARD not in str(refusal.value) + "".join(said)
    assert (agency.site.state_folder / "card-key").stat().st_mode & 0o777 == 0o600


def test_no_part_of_a_card_number_is_stored(agency):
    agency.rows("taps", *(f"ISSUER{number:04},@4 08:{number % 60:02},A,entry" for number in range(500)))
    for (table,) in agency.sql("select tablename from pg_tables where schemaname = 'odpredict_store'"):
        assert "ISSUER" not in str(agency.sql(f"select * from odpredict_store.{table}")), table


def test_a_changed_key_is_refused(agency, monkeypatch):
    agency.rows("taps", TRIP[0])
    monkeypatch.setenv("ODPREDICT_CARD_KEY", "another key altogether")
    with pytest.raises(SettingsError, match="card key has changed"):
        agency.rows("taps", TRIP[1])
    monkeypatch.setenv("ODPREDICT_CARD_KEY", (agency.site.state_folder / "card-key").read_text())
    agency.rows("taps", TRIP[1])
    assert agency.totals == (1, 1, 1)


def age(agency):
    agency.sql("update odpredict_store.files set loaded_at = loaded_at - interval '36 days'")


def test_a_sealed_day_keeps_its_trips_and_can_only_be_replaced_whole(make_agency):
    agency = make_agency()
    live = agency.rows("taps", TRIP[0])
    nightly = agency.rows("taps", *TRIP, "2,@5 02:50,A,entry")
    assert expire_card_hashes(agency.site) == []
    age(agency)
    agency.rows("taps", "2,@5 03:10,C,exit", "3,@5 08:00,A,entry")
    assert [str(day) for day in expire_card_hashes(agency.site)] == ["2024-03-04"]
    assert agency.one("select sum(length(data)) from odpredict_store.records") == 2 * 16
    agency.rows("taps", "3,@5 08:10,B,exit", "4,@5 03:00,A,entry")
    assert agency.totals == (4, 3, 3)
    with pytest.raises(InputError, match="2024-03-04 is sealed"):
        agency.rows("taps", "9,@4 15:00,A,entry")
    with pytest.raises(InputError, match="replaced whole"):
        agency.withdraw(live)
    agency.rows("taps", TRIP[0], f"{CARD},@4 08:30,C,exit", "2,@5 02:50,B,entry", replaces=nightly.file_id)
    assert agency.trips == [("4 08:00", "A", "C", 1), ("5 02:45", "B", "C", 1), ("5 08:00", "A", "B", 1)]


def test_a_stray_tap_loses_its_card_but_seals_no_day(agency):
    agency.rows("taps", *(f"{card},@4 08:00,A,entry" for card in range(9)), "1,2024-04-20 08:00,A,entry")
    age(agency)
    assert len(expire_card_hashes(agency.site)) == 1
    assert agency.one("select count(*) from odpredict_store.records where has_cards") == 0
    agency.rows("taps", "1,2024-04-20 08:10,B,exit")
    assert agency.totals == (10, 1, None)


def test_the_inbox_loads_each_file_once_and_retries_when_the_stations_change(make_agency):
    agency = make_agency("[ingest]\nsettle_seconds = 0")
    for name, station in (("a.csv", "A"), ("b.csv", "D"), ("c.csv", "D"), ("d.csv.part", "B"), (".e.csv", "B")):
        agency.write(COUNTS.format(station, 5), f"inbox/counts/{name}")
    reports = load_inbox(agency.site, ["counts"], live=True)
    assert [report.status for report in reports] == ["loaded", "refused", "refused"]
    assert "b.csv" in attention(agency)[0] or "c.csv" in attention(agency)[0]
    agency.withdraw(reports[0])
    agency.write(COUNTS.format("A", 5), "inbox/counts/copy.csv")
    assert load_inbox(agency.site) == []
    agency.write("station_id,name\nD,West\n", "inbox/stations/new.csv")
    assert [report.status for report in load_inbox(agency.site)] == ["loaded", "loaded", "unchanged"]
    assert (agency.counts, attention(agency), load_inbox(agency.site)) == ([("4 08:00", "D", 5, None)], [], [])


def test_a_file_that_is_still_being_written_is_left_for_the_next_run(make_agency, monkeypatch):
    agency, text = make_agency(), COUNTS.format("A", 123)
    path = agency.write(text[:-2], "inbox/counts/live.csv")
    monkeypatch.setattr(time, "sleep", lambda _: path.write_text(text[:-8]))
    assert load_inbox(agency.site, live=True) == []  # it changed during the pause
    os.utime(path, (time.time() - 10,) * 2)
    assert load_inbox(agency.site, live=True) == []  # it ends in the middle of a row
    with path.open("w") as writer:
        print(text, file=writer, flush=True)
        os.utime(path, (time.time() - 10,) * 2)
        assert load_inbox(agency.site, live=True) == []
    assert load_inbox(agency.site, live=True)[0].rows_loaded == 1
    assert agency.totals[0] == 123


def test_a_live_file_does_not_wait_for_a_long_load(agency, monkeypatch):
    monkeypatch.setattr(inbox, "LIVE_WAIT_SECONDS", 0.05)
    agency.write("card,time,station,direction\n1,2024-03-04 08:00,A,entry\n", "inbox/taps/live.csv")
    agency.write(COUNTS.format("A", 5), "inbox/counts/live.csv")
    with agency.site.database.exclusively(CARDS):
        assert [report.kind for report in load_inbox(agency.site, live=True)] == ["counts"]
    assert [report.kind for report in load_inbox(agency.site, live=True)] == ["taps"]


def test_the_inbox_may_be_a_url_and_its_delay_is_observed(make_agency, tmp_path):
    agency = make_agency(f'[ingest]\nsettle_seconds = 0\ninbox = "memory://{tmp_path.name}"', "Asia/Kathmandu")
    clock = agency.site.clock
    now = clock.interval(clock.now())
    with fsspec.open(f"memory://{tmp_path.name}/counts/live.csv", "w") as file:
        file.write(f"interval_start,interval_end,station,entries\n{clock.start(now - 3)},{clock.start(now - 2)},A,4\n")
    assert [len(load_inbox(agency.site)) for _ in range(2)] == [1, 0]
    with agency.site.database.transaction() as connection:
        delays = observed_delays(connection)
    assert 30 <= delays["gates"] <= 46 and delays["cards"] is None
