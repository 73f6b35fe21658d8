"""Taps and trips without an offset, in the night in which New York's clocks show 01:00 twice."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from odpredict.domain.clock import Clock

MIDNIGHT, ZONE = datetime(2024, 11, 3, 4, tzinfo=UTC), ZoneInfo("America/New_York")
BY_HOUR = """select extract(hour from interval_start at time zone 'UTC')::int, sum(entries) from station_actual
             where entries > 0 group by 1 order by 1"""
EVERY_HOUR = [(hour, 30) for hour in (4, 5, 6, 7)]


def local(minute):
    return f"{(MIDNIGHT + timedelta(minutes=minute)).astimezone(ZONE):%Y-%m-%d %H:%M}"


def taps(minutes=range(0, 240, 2)):
    return [f"{minute},{local(minute)},{'AB'[minute // 2 % 2]},entry" for minute in minutes]


@pytest.fixture
def agency(make_agency):
    return make_agency("interval_minutes = 60", ZONE.key)


@pytest.mark.parametrize("order", [lambda row: 0, lambda row: row.split(",")[2]], ids=["by time", "by station"])
def test_the_order_of_taps_tells_the_two_hours_apart(agency, order):
    agency.rows("taps", *sorted(taps(), key=order))
    assert agency.sql(BY_HOUR) == EVERY_HOUR


def test_so_does_that_of_trips(agency):
    agency.rows("trips", *(f"A,B,{local(minute)},{local(minute + 20)}" for minute in range(0, 240, 2)))
    assert agency.sql(BY_HOUR) == EVERY_HOUR
    assert agency.one("select max(longest_lag) from odpredict_store.station_counts") == 1


def test_live_files_go_by_the_clock(agency, monkeypatch):
    for end in range(20, 241, 20):
        monkeypatch.setattr(Clock, "now", lambda _, end=end: (MIDNIGHT + timedelta(minutes=end + 1)).astimezone(ZONE))
        agency.rows("taps", *taps(range(end - 20, end, 2)))
    assert agency.sql(BY_HOUR) == EVERY_HOUR


def test_a_file_that_runs_on_past_the_hour_begins_in_the_second(agency):
    for minutes in (range(0, 130, 2), range(130, 240, 2)):
        agency.rows("taps", *taps(minutes))
    assert agency.sql(BY_HOUR) == EVERY_HOUR


def test_where_nothing_tells_both_hours_are_missing_and_the_load_says_so(agency):
    report = agency.rows("taps", *random.Random(0).sample(taps(), 120))
    assert agency.sql(BY_HOUR) == [(4, 30), (7, 30)]
    assert agency.one("select count(*) from station_actual where to_char(interval_start, 'DD HH24') = '03 01'") == 0
    assert any("Held back from the views: 60 entries" in note for note in report.notes)
