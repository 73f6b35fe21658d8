import numpy as np
import pytest

from odpredict.api import connect
from odpredict.errors import InputError
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history


def test_identical_trips_are_different_passengers_in_one_file_and_the_same_in_two(agency):
    trip = "A,B,@4 08:00,@4 08:20"
    agency.rows("trips", trip, trip)
    report = agency.rows("trips", trip, trip, trip)
    assert (report.rows_loaded, report.rows_skipped) == (1, 2)
    assert agency.counts == [("4 08:00", "A", 3, 0), ("4 08:15", "B", 0, 3)]


def test_a_record_id_decides_which_trips_are_the_same(agency):
    agency.rows("trips", "A,B,@4 08:00,,r1", "A,B,@4 09:00,@4 09:20,r2", more=",record_id")
    agency.rows("trips", "A,C,@4 08:16,@4 08:30,r1", "A,B,@4 09:00,@4 09:20,r3", more=",record_id")
    agency.rows("trips", "A,B,@4 09:00,@4 09:20")
    assert agency.trips == [("4 08:15", "A", "C", 1), ("4 09:00", "A", "B", 2)]


def test_a_later_file_corrects_a_trip_but_never_makes_it_unfinished(agency):
    for trip in ("A,B,@4 08:00,@4 08:30", "A,C,@4 08:00,@4 08:20", "A,,@4 08:00,"):
        agency.rows("trips", f"{trip},r1", more=",record_id")
    assert agency.trips == [("4 08:00", "A", "C", 1)]


@pytest.mark.parametrize(("unstarted", "unfinished"), [("", ""), ("Unstarted", "Unfinished")])
def test_a_trip_with_one_end_unknown_counts_at_the_other(agency, unstarted, unfinished):
    rows = "A,B,@4 08:00,@4 08:20", f"C,{unfinished},@4 08:05,", f"{unstarted},A,,@4 08:31"
    report = agency.rows("trips", *rows, "A,West,@4 08:00,@4 08:20", ",,@4 08:00,")
    assert agency.counts == [
        ("4 08:00", "A", 1, 0),
        ("4 08:00", "C", 1, 0),
        ("4 08:15", "B", 0, 1),
        ("4 08:30", "A", 0, 1),
    ]
    assert agency.trips == [("4 08:00", "A", "B", 1)]
    assert [number for number, _ in agency.reasons] == [5, 6]
    assert any("one end unknown: 2" in note for note in report.notes)


def test_rows_for_two_names_of_one_station_are_parts_of_its_sum(agency):
    agency.load("stations", "station_id,name,aliases\nA,North,A1|A2\n")
    agency.rows("counts", *(f"@4 08:00,@4 08:15,{row}" for row in ("A1,5,1", "A2,5,", "a2,5,", "A2,,2")))
    assert agency.counts == [("4 08:00", "A", 10, 3)]


def test_trips_without_an_exit_time_have_no_exits(agency):
    agency.load(
        "trips", "origin,destination,entry_time,passengers\nA,B,2024-03-04 08:00,60000\nA,B,2024-03-04 08:01,60000"
    )
    assert agency.totals == (120_000, None, 120_000)
    assert agency.one("select max(longest_lag) from odpredict_store.station_counts") == 0


def test_a_long_trip_leaves_on_a_day_that_is_loaded_later(agency):
    long = agency.rows("trips", "A,B,@4 08:00,@6 12:00", "A,B,@4 08:00,@4 07:00")
    agency.rows("trips", "A,C,@6 08:00,@6 08:05")
    assert agency.reasons == [(3, "the exit is before the entry")]
    assert ("6 12:00", "B", 0, 1) in agency.counts
    agency.withdraw(long)
    assert agency.totals == (1, 1, 1)


def test_the_source_with_the_most_passengers_has_the_day_and_none_are_added(agency):
    agency.rows("taps", "1,@4 08:00,A,entry", "1,@4 08:20,B,exit")
    od = agency.rows("od", "@4 08:00,@4 08:15,A,B,5", "@4 08:30,@4 08:45,A,C,1")
    agency.rows("trips", "A,B,@4 08:00,@4 08:20", "A,B,@4 08:01,@4 08:20")
    assert agency.totals == (6, None, 6)
    agency.withdraw(od)
    assert agency.totals == (2, 2, 2)


def test_a_tiny_file_covers_its_day_but_a_stray_record_or_a_night_tail_does_not(agency):
    day = [f"A,B,@5 08:{minute:02},@5 09:00" for minute in range(20)]
    report = agency.rows("trips", *day, "A,B,@5 00:30,@5 00:40", "A,B,2024-01-09 08:00,2024-01-09 08:10")
    span = "select min(interval_start)::timestamp::text, count(distinct interval_start) from station_actual"
    assert agency.one(span) == ("2024-03-05 00:00:00", 12 + 96)
    assert agency.totals == (21, 21, 21)
    assert "Stray records on other days: 1" in report.notes[0]
    agency.rows("trips", "A,B,2024-01-09 09:00,2024-01-09 09:10")
    assert agency.totals == (23, 23, 23)


def test_a_file_of_a_calendar_day_leaves_its_last_night_to_the_next_file(agency):
    agency.rows("trips", *["A,B,@5 00:30,", "A,B,@5 12:00,"] * 50)
    assert agency.one("select count(*), max(interval_start)::time::text from station_actual") == (3 * 96, "23:45:00")


def test_finer_counts_are_summed_and_an_interval_that_they_cover_in_part_is_missing(agency):
    agency.rows("counts", *(f"@4 08:{m:02},@4 08:{m + 5:02},A,{m},1" for m in (0, 5, 10, 15, 20)))
    assert agency.sql("select station, entries, exits, source from station_actual") == [("A", 15, 3, "counts")]
    steps = np.frombuffer(agency.one("select steps from odpredict_store.station_counts"), "<i4").reshape(3, 3, 2)
    assert steps[:, :2, 0].tolist() == [[0, -1], [5, -1], [10, -1]]


def test_a_later_file_replaces_the_same_key_and_measure_at_any_resolution(agency):
    agency.rows("counts", *(f"@4 08:{m:02},@4 08:{m + 5:02},A,1,1" for m in (0, 5, 10)))
    later = agency.rows("counts", "@4 08:00,@4 08:15,A,9,")
    agency.rows("counts", "@4 08:00,@4 08:05,A,2,2")
    assert agency.counts == [("4 08:00", "A", 9, 4)]
    agency.withdraw(later)
    assert agency.counts == [("4 08:00", "A", 4, 4)]
    agency.rows("od", *(f"@4 08:{m:02},@4 08:{m + 5:02},A,{to},1" for m in (0, 5) for to in "BC"))
    agency.rows("od", "@4 08:00,@4 08:15,A,B,7")
    assert agency.trips == [("4 08:00", "A", "B", 7), ("4 08:00", "A", "C", 2)]


def test_devices_are_summed_but_never_with_their_own_total(agency):
    rows = "@4 08:00,@4 08:15,A,1,0,g1", "@4 08:00,@4 08:15,A,2,0,g2", "@4 08:15,@4 08:30,A,4,0,g1"
    agency.rows("counts", *rows, more=",device")
    assert agency.counts == [("4 08:00", "A", 3, 0), ("4 08:15", "A", 4, 0)]
    agency.rows("counts", "@4 08:15,@4 08:30,A,8,0,g2", more=",device")
    agency.rows("counts", "@4 08:00,@4 08:15,A,5,0")
    assert agency.counts == [("4 08:00", "A", 5, 0), ("4 08:15", "A", 12, 0)]


def test_rows_that_repeat_a_key_are_duplicates_or_are_rejected(agency):
    report = agency.rows("counts", *(f"@4 08:00,@4 08:15,A,{counts}" for counts in ("1,", "2,", "2,", ",3")))
    assert (report.rows_loaded, report.rows_skipped, report.rows_rejected) == (2, 1, 1)
    assert agency.counts == [("4 08:00", "A", 2, 3)]


def test_coarser_and_misaligned_rows_are_refused_with_the_cause(make_agency):
    agency = make_agency()
    with pytest.raises(InputError, match="60 minutes are coarser than the site's intervals of 15"):
        agency.rows("counts", "@4 08:00,@4 09:00,A,1,1")
    with pytest.raises(InputError, match="misaligned"):
        agency.rows("od", "@4 08:10,@4 08:20,A,B,1")


def test_nothing_is_lost_in_the_repeated_hour(make_agency):
    agency = make_agency("interval_minutes = 60", "America/New_York")
    hours = "".join(f"2024-11-03,{hour},A,{count}\n" for count, hour in enumerate((0, 1, 1, 2), 1))
    agency.load("counts", "date,hour,station,entries\n" + hours)
    agency.rows("counts", *(f"2024-11-03 0{a}:00,2024-11-03 0{b}:00,B,{b},0" for a, b in ((0, 1), (1, 1), (1, 2))))
    agency.rows("trips", "A,B,2024-11-03 01:50,2024-11-03 01:10")
    in_utc = "select station, extract(hour from interval_start at time zone 'UTC')::int, entries from station_actual"
    assert agency.sql(f"{in_utc} where source = 'counts' order by 1, 2") == [
        *(("A", 4, 1), ("A", 5, 2), ("A", 6, 3), ("A", 7, 4)),
        *(("B", 4, 1), ("B", 5, 1), ("B", 6, 2), ("B", 7, 0)),
    ]
    assert agency.one("select max(longest_lag) from odpredict_store.station_counts") == 1


@pytest.mark.parametrize("minutes", [60, 30])
def test_live_files_of_the_repeated_hour_do_not_replace_each_other(make_agency, minutes):
    agency = make_agency(f"interval_minutes = 60\n[files.counts]\ninterval_minutes = {minutes}", "America/New_York")
    for hour, count in ((0, 1), (1, 2), (1, 3), (2, 4)):
        for minute in range(0, 60, minutes):
            for ending in ("", "\n"):  # each is sent twice
                agency.load(
                    "counts", f"interval_start,station,entries\n2024-11-03 0{hour}:{minute:02},A,{count}{ending}"
                )
    in_utc = "select extract(hour from interval_start at time zone 'UTC'), entries from station_actual order by 1"
    assert agency.sql(in_utc) == [(hour, count * 60 / minutes) for hour, count in ((4, 1), (5, 2), (6, 3), (7, 4))]


def test_each_layout_of_a_kind_reads_the_files_that_it_matches(make_agency):
    layout = '[[files.counts]]\nmatch = "{}_*"\nheader = ["day", "hour", "stop", "n"]\n'
    columns = 'columns = {{ date = "day", hour = "hour", station = "stop", {} = "n" }}\ninterval_minutes = 60\n'
    both = (layout + columns).format("in", "entries") + (layout + columns).format("out", "exits")
    agency = make_agency("interval_minutes = 60\n" + both)
    agency.load("counts", "2024-03-04,8,A,5\n", "in_1.csv")
    agency.load("counts", "2024-03-04,8,A,6\n", "out_1.csv")
    tides = "service_date,stop_id,time_period_start,time_period_end,total_entries,total_exits\n"
    agency.load("counts", tides + "2024-03-04,B,2024-03-04T08:00:00,2024-03-04T08:59:59,1,2\n")
    assert agency.counts == [("4 08:00", "A", 5, 6), ("4 08:00", "B", 1, 2)]


def test_views_leave_out_the_future_and_the_days_before_a_station_opens(agency):
    agency.load("stations", "station_id,name,opened_on\nB,South,2024-03-05\n")
    agency.rows("trips", "A,B,@4 08:00,@4 08:05", "A,B,@5 08:00,@5 08:05")
    agency.rows("counts", "2199-01-01 08:00,2199-01-01 08:15,A,1,1")
    assert agency.trips == [("5 08:00", "A", "B", 1)]
    assert agency.totals == (2, 1, 1)


def test_fractions_reach_the_views_the_models_and_data_frames(agency):
    agency.rows("counts", "@4 07:00,@4 07:15,A,3,4")
    assert str(connect().view("station_actual")["entries"].dtype) == "int64"
    agency.rows("counts", "@4 08:00,@4 08:15,A,16.5,1,g1", "@4 08:00,@4 08:15,A,0.1,2,g2", more=",device")
    agency.rows("od", "@4 08:00,@4 08:15,B,A,2.59", "@4 08:00,@4 08:15,B,C,70000.0625", "@4 08:15,@4 08:30,B,A,3")
    assert connect().view("station_actual", "2024-03-04T08:00", "2024-03-04T08:15")["entries"].tolist() == [
        *(16.6, 70002.6525, 0)
    ]
    assert [trips for *_, trips in agency.trips] == [2.59, 70000.0625, 3]
    assert str(agency.one("select round(avg(entries), 1) from station_actual where source = 'counts'")) == "3.9"
    issue = agency.site.clock.issue_at("2024-03-05T08:00")
    with agency.site.database.transaction() as connection:
        snapshot = Snapshot.of(read_history(connection, agency.site.settings, range(issue, issue + 1)), issue)
        assert snapshot.od(snapshot.now - 96)[1].tolist() == pytest.approx([2.59, 0, 70000.0625])
        assert snapshot.counts(snapshot.now - 96)[0].tolist() == pytest.approx([16.6, 3])
