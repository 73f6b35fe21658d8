import random
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest

from odpredict.ingest.derive.pairing import _by_card
from odpredict.store.records import blobs
from odpredict.store.records.health import concerns


def test_an_entry_pairs_with_the_next_tap_only_if_that_is_an_exit_within_four_hours(agency):
    report = agency.rows(
        "taps",
        "1,@4 08:20,B,exit",
        "1,@4 08:00,A,entry",
        "2,@4 08:00,A,entry",
        "2,@4 09:00,C,entry",
        "2,@4 13:00,C,exit",
        "3,@4 08:00,A,entry",
        "3,@4 12:00:01,B,exit",
    )
    assert agency.trips == [("4 08:00", "A", "B", 1), ("4 09:00", "C", "C", 1)]
    assert agency.totals == (4, 3, 2)
    assert "42.9% are unpaired" in report.notes[0]


def test_a_trip_over_the_turn_of_the_day_pairs_across_files_and_follows_a_withdrawal(agency):
    later = agency.rows("taps", "1,@5 03:10,B,exit", "2,@5 12:00,A,entry")
    agency.rows("taps", "1,@5 02:50,A,entry")
    assert agency.trips == [("5 02:45", "A", "B", 1)]
    assert ("5 03:00", "B", 0, 1) in agency.counts
    agency.withdraw(later)
    assert agency.totals == (1, None, None)


def test_duplicates_count_once_within_and_across_files(agency):
    first = agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:00,A,entry", "1,@4 08:20,B,exit")
    second = agency.rows("taps", "001,@4 08:20,South,EXIT", "2.0,@4 08:21,B,exit")
    assert [(each.rows_loaded, each.rows_skipped) for each in (first, second)] == [(2, 1), (1, 1)]
    assert agency.totals == (1, 2, 1)


def test_blank_and_shared_cards_count_but_never_pair(make_agency):
    agency = make_agency('[files.taps]\nshared_cards = [999, "STAFF*"]')
    taps = [f"{card},@4 {tap}" for card in ("", "", "999", "STAFF7", "0") for tap in ("08:00,A,entry", "08:20,B,exit")]
    agency.rows("taps", *taps)
    agency.rows("taps", *taps[::-1])
    assert agency.totals == (5, 5, 1)


def test_identical_paper_tickets_are_passengers_in_one_file_and_count_once_in_two(agency):
    ticket = ",@4 08:00,A,entry"
    first, second = agency.rows("taps", *[ticket] * 3), agency.rows("taps", *[ticket] * 5, "1,@4 08:00,A,entry")
    assert [(each.rows_loaded, each.rows_skipped) for each in (first, second)] == [(3, 0), (3, 3)]
    assert agency.totals[0] == 6


def test_taps_with_their_own_ids_are_different_passengers(agency):
    tides = "transaction_id,event_timestamp,fare_action,stop_id,token_id\n"
    for ids in (range(5), range(4, 7)):
        report = agency.load("taps", tides + "".join(f"t{n},2024-03-04T08:00:00Z,Enter,A,\n" for n in ids))
    assert (report.rows_loaded, report.rows_skipped, agency.totals[0]) == (2, 1, 7)
    two = (f"9,@4 {tap}{n}" for tap in ("09:00,A,entry,in", "09:20,B,exit,out") for n in (1, 2))
    agency.rows("taps", *two, more=",record_id")
    assert agency.trips == [("4 09:00", "A", "B", 2)]


def test_a_transaction_id_outside_tides_is_no_record_id(agency):
    agency.rows("taps", "1,@4 08:00,A,entry,7", "1,@4 08:20,B,exit,7", more=",transaction_id")
    assert agency.totals == (1, 1, 1)


def test_a_tap_that_is_sent_again_replaces_the_earlier_one_until_it_is_withdrawn(agency):
    first = "1,@4 08:00,A,entry,a", "1,@4 08:20,B,exit,b"
    agency.rows("taps", *first, more=",record_id")
    later = agency.rows("taps", "1,@4 07:10,C,entry,a", first[1], more=",record_id")
    assert (later.rows_loaded, later.rows_skipped, agency.trips) == (1, 1, [("4 07:00", "C", "B", 1)])
    assert agency.totals == (1, 1, 1)
    assert agency.rows("taps", *first, more=",record_id").status == "renewed"
    assert agency.trips == [("4 08:00", "A", "B", 1)]
    agency.rows("taps", "1,@4 07:10,C,entry,a", first[1], more=",record_id")
    agency.withdraw(later)
    assert (agency.trips, agency.totals) == ([("4 08:00", "A", "B", 1)], (1, 1, 1))


def test_a_tap_with_an_id_corrects_the_same_passage_without_one(agency):
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:20,B,exit")
    agency.rows("taps", "1,@4 08:20,C,exit,b", more=",record_id")
    assert (agency.trips, agency.totals) == ([("4 08:00", "A", "C", 1)], (1, 1, 1))


def test_within_one_minute_an_exit_comes_first_only_if_it_ends_a_trip(agency):
    changes = "1,@4 08:00,A,entry", "1,@4 08:20,B,entry", "1,@4 08:20,B,exit", "1,@4 08:40,C,exit"
    agency.rows("taps", *changes, "2,@4 09:00,A,exit", "2,@4 09:00,A,entry")
    assert agency.trips == [("4 08:00", "A", "B", 1), ("4 08:15", "B", "C", 1), ("4 09:00", "A", "A", 1)]


def test_a_system_with_only_entry_taps_has_neither_exits_nor_od(agency):
    agency.rows("taps", "1,@4 08:00,A,entry,3", more=",passengers")
    assert agency.totals == (3, None, None)
    assert agency.one("select bool_or(has_od) from odpredict_store.station_counts") is False


def test_gate_counts_win_for_the_measure_that_they_have(agency):
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:05,A,exit")
    agency.rows("counts", "@4 08:00,@4 08:15,A,7,")
    assert agency.counts == [("4 08:00", "A", 7, 1)]


def test_a_day_far_out_of_balance_is_flagged(agency):
    report = agency.rows("taps", *(f"{card},@4 08:00,A,{'exit' if card < 3 else 'entry'}" for card in range(30)))
    with agency.site.database.transaction() as connection:
        [concern] = concerns(connection, agency.site.settings)
    assert "out of balance, with 27 entries and 3 exits" in concern
    assert concern in report.notes


def test_tides_transactions_need_no_mapping(agency):
    actions = ("08:00", "Enter", "A"), ("08:01", "Void", ""), ("08:02", "Purchase", "A")
    actions += ("08:10", "Transfer exit", "B"), ("08:20", "Transfer entrance", "C"), ("08:30", "Exit", "A")
    rows = "".join(f"2024-03-04,2024-03-04T{time}:00Z,{action},{stop},2,T1\n" for time, action, stop in actions)
    report = agency.load("taps", "service_date,event_timestamp,fare_action,stop_id,num_riders,token_id\n" + rows)
    assert (report.rows_loaded, report.rows_skipped) == (4, 2)
    assert agency.trips == [("4 08:00", "A", "B", 2), ("4 08:15", "C", "A", 2)]


def test_cards_that_differ_only_in_their_last_bits_stay_apart():
    order, same_card = _by_card(np.array([9, 8, 9, 1 << 60, 8], np.uint64))
    assert order.tolist() == [1, 4, 0, 2, 3]
    assert same_card.tolist() == [True, False, True, False]


def plainly(taps):
    """The trips and counts of some taps, worked out one tap at a time."""
    trips, counts, inside = Counter(), Counter(), {}
    for card, time, station, direction in sorted(set(taps)):
        counts[f"{time.day} {time:%H}:{time.minute // 15 * 15:02}", station, direction] += 1
        entry = inside.pop(card, None)
        if direction == "entry":
            inside[card] = time, station
        elif entry and time - entry[0] <= timedelta(hours=4):
            trips[f"{entry[0].day} {entry[0]:%H}:{entry[0].minute // 15 * 15:02}", entry[1], station] += 1
    return sorted((*key, number) for key, number in trips.items()), counts


@pytest.mark.parametrize("seed", range(2))
def test_the_result_depends_neither_on_the_order_of_files_nor_on_one_that_was_withdrawn(agency, seed, monkeypatch):
    monkeypatch.setattr(blobs, "PAGE_BYTES", 400)
    chance = random.Random(seed)
    times = (datetime(2024, 3, 4, 3) + timedelta(minutes=minute) for minute in chance.sample(range(2880), 330))
    made = [(chance.randrange(12), time, chance.choice("ABC"), chance.choice(("entry", "exit"))) for time in times]
    taps, mistaken = sorted(made[:300], key=lambda tap: tap[1]), made[300:]
    live = [taps[start : start + 35] for start in range(0, 300, 30)]
    late = [chance.sample(taps, 150) for _ in range(3)]
    late.append(list(set(taps).difference(*late)))
    for files in (live, chance.sample(live, len(live)), late):
        agency.empty()
        files = [*files[: (at := chance.randrange(len(files)))], mistaken, *files[at:]]
        reports = [agency.rows("taps", *(",".join(map(str, tap)) for tap in file)) for file in files]
        agency.withdraw(reports[at])
        counts = {
            (time, key, way): n
            for time, key, *pair in agency.counts
            for way, n in zip(("entry", "exit"), pair, strict=True)
            if n
        }
        assert (agency.trips, counts) == plainly(taps)
        assert sum(report.rows_loaded for report in reports) == 330
