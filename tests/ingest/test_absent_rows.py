import random

import numpy as np
import pytest

from odpredict.store.records.health import concerns

ENTRIES = "select to_char(interval_start, 'FMDD HH24'), entries from station_actual where station = %s order by 1"


def hourly(make_agency, absent=None):
    return make_agency("interval_minutes = 60\n" + (f'[files.counts]\nabsent = "{absent}"' if absent else ""))


def rows(station, counts, day=4, device=None):
    """Entries from 08:00, an hour apart. None leaves the row out."""
    ending = "" if device is None else f",{device}"
    return [
        f"@{day} {hour:02}:00,@{day} {hour + 1:02}:00,{station},{count},{ending}"
        for hour, count in enumerate(counts, 8)
        if count is not None
    ]


def entries(agency, station, day=4, hours=4):
    found = dict(agency.sql(ENTRIES, station))
    return [found.get(f"{day} {hour:02}") for hour in range(8, 8 + hours)]


@pytest.mark.parametrize(
    ("absent", "quiet", "busy"),
    [
        (None, [0, 3, 0, 0], [200, None, None, 180]),
        ("zero", [0, 3, 0, 0], [200, 0, 0, 180]),
        ("missing", [None, 3, None, None], [200, None, None, 180]),
    ],
)
def test_a_station_without_a_row(make_agency, absent, quiet, busy):
    agency = hourly(make_agency, absent)
    agency.load("stations", "station_id,name\nD,Never counted\n")
    agency.rows("counts", *rows("A", [50] * 4), *rows("B", [None, 3]), *rows("C", [200, None, None, 180]))
    assert [entries(agency, station) for station in "BCD"] == [quiet, busy, [None] * 4]
    assert agency.totals[1] is None


@pytest.mark.parametrize(
    ("absent", "small_class", "busy_gate", "held_back"),
    [
        (None, [202, 200, 200, 203], [500, None, None, 500], 600),
        ("zero", [202, 200, 200, 203], [500, 300, 300, 500], 0),
        ("missing", [202, None, 200, 203], [500, None, 300, 500], 500),
    ],
)
def test_a_device_without_a_row(make_agency, absent, small_class, busy_gate, held_back):
    agency = hourly(make_agency, absent)
    classes = *rows("A", [200] * 4, device="adult"), *rows("A", [2, None, None, 3], device="pupil")
    gates = *rows("B", [300] * 4, device=1), *rows("B", [200, None, None, 200], device=2)
    report = agency.rows("counts", *classes, *gates, more=",device")
    assert (entries(agency, "A"), entries(agency, "B")) == (small_class, busy_gate)
    assert any(f"views: {held_back} entries" in note for note in report.notes) == bool(held_back)
    with agency.site.database.transaction() as connection:
        assert any("held back" in line for line in concerns(connection, agency.site.settings)) == bool(held_back)


def test_the_day_before_tells_a_gate_that_always_closes_from_one_that_has_failed(make_agency):
    agency = hourly(make_agency)
    for day, second in ((4, [200] * 4), (5, [None] * 4)):
        peak_only = *rows("A", [300] * 4, day, 1), *rows("A", [200, 200], day, 2)
        agency.rows("counts", *peak_only, *rows("B", [300] * 4, day, 1), *rows("B", second, day, 2), more=",device")
    assert (entries(agency, "A", 5), entries(agency, "B", 5)) == ([500, 500, 300, 300], [None] * 4)


def test_a_station_that_was_missed_in_its_peak_is_not_zero_after_it(make_agency):
    agency = hourly(make_agency)
    agency.rows("counts", *rows("A", [50] * 4), *rows("B", [3, 200, 3, 3]))
    agency.rows("counts", *rows("A", [50] * 3, 5))
    agency.rows("counts", *rows("A", [None, None, None, 50], 5))
    assert entries(agency, "B", 5) == [0, None, None, None]


def test_gates_with_new_numbers_are_not_missed(make_agency):
    agency = hourly(make_agency)
    agency.rows("counts", *rows("A", [200, 200], device=1), *rows("A", [None, None, 150, 90], device=9), more=",device")
    assert entries(agency, "A") == [200, 200, 150, 90]


def test_a_quiet_minute_is_zero_and_five_busy_ones_are_missing(make_agency):
    agency = make_agency()
    minutes = {"A": (3, [0, 4, 8, 9, 14]), "B": (40, [*range(5), *range(10, 15)]), "C": (40, range(1, 15))}
    made = (f"@4 08:{m:02},@4 08:{m + 1:02},{key},{n}," for key, (n, own) in minutes.items() for m in own)
    assert "400 entries" in agency.rows("counts", *made).notes[-1]
    assert agency.counts == [("4 08:00", "A", 15, None), ("4 08:00", "C", 560, None)]


def test_the_newest_interval_waits_for_the_rest_of_its_rows(make_agency):
    agency = make_agency()
    agency.rows("counts", "@4 08:00,@4 08:05,A,2,")
    assert agency.counts == []
    agency.rows("counts", "@6 08:00,@6 08:15,A,1,")
    assert agency.counts == [("4 08:00", "A", 2, None), ("6 08:00", "A", 1, None)]


def test_a_count_that_is_said_to_be_unknown_is_never_zero(make_agency):
    agency = hourly(make_agency, "zero")
    agency.rows("counts", "@4 08:00,@4 09:00,A,2,1", "@4 09:00,@4 10:00,A,,1", "@4 11:00,@4 12:00,A,2,1")
    assert entries(agency, "A") == [2, None, 0, 2]


def test_a_day_without_rows_is_missing_however_quiet_the_nights_are(make_agency):
    agency = hourly(make_agency)
    agency.rows("counts", *rows("A", [1, None, 1], 4), *rows("A", [1], 6))
    assert agency.sql(ENTRIES, "A") == [("4 08", 1), ("4 09", 0), ("4 10", 1), ("6 08", 1)]


@pytest.mark.parametrize("seed", range(3))
def test_loaded_passengers_are_in_the_views_or_held_back_whatever_the_order_of_files(make_agency, seed):
    agency, chance = hourly(make_agency), np.random.default_rng(seed)
    start, quarter, days = np.datetime64("2024-03-04T03:00"), np.timedelta64(15, "m"), [[], [], []]
    for step in range(3 * 96):
        for station, gate, mean in (("A", 1, 0.3), ("A", 2, 2), ("B", 1, 80), ("B", 2, 50), ("C", 1, 6)):
            if count := chance.poisson(mean) * (chance.random() > 0.03):
                days[step // 96].append(
                    f"{start + step * quarter},{start + (step + 1) * quarter},{station},{count},,{gate}"
                )
    everything = "select * from station_actual order by 1, 2"
    note = agency.rows("counts", *days[0], *days[1], *days[2], more=",device").notes[-1]
    loaded, at_once = sum(int(row.split(",")[3]) for day in days for row in day), agency.sql(everything)
    assert f"views: {loaded - agency.totals[0]:,.0f} entries" in note
    assert agency.one("select count(*) from station_actual where station <> 'B'") == 2 * 72
    agency.empty()
    for day in random.Random(seed).sample(days, 3):
        agency.rows("counts", *day, more=",device")
    assert agency.sql(everything) == at_once
