from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odpredict.domain.calendar import Calendar, DayType
from odpredict.domain.clock import DAY, Clock
from odpredict.errors import InputError
from odpredict.settings import parse_settings
from odpredict.snapshot import Timeline

MONDAY = date(2024, 3, 4)


def settings_of(timezone="UTC", ready="04:00", **network):
    return parse_settings({"network": {"timezone": timezone, **network}, "feeds": {"cards_ready": ready}})


def clock_of(*args, **keys):
    return Clock(settings_of(*args, **keys))


def at(clock, text):
    return clock.interval(clock.parse(text))


def test_a_day_with_a_clock_change_has_more_or_fewer_intervals():
    clock = clock_of("America/Los_Angeles", interval_minutes=60)
    assert [len(clock.service(date(2014, *day))) for day in ((3, 8), (3, 9), (11, 1))] == [23, 24, 25]


def test_a_service_day_runs_past_midnight():
    clock = clock_of(service_start="05:00", service_end="01:00")
    assert clock.day(at(clock, "2024-03-05T00:45")) == MONDAY
    assert clock.in_service(at(clock, "2024-03-05T00:45"))
    assert not clock.in_service(at(clock, "2024-03-05T01:00"))


def test_a_bare_date_is_the_first_issue_which_gives_the_first_interval_every_horizon():
    clock = clock_of(service_start="05:30", service_end="23:30")
    assert clock.label(at(clock, "2024-03-04")) == "2024-03-04 04:45"
    assert not clock.is_issue(at(clock, "2024-03-04T04:30"))
    assert clock.is_issue(at(clock, "2024-03-04T23:15"))
    assert not clock.is_issue(at(clock, "2024-03-04T23:30"))


def test_a_time_with_an_offset_is_converted():
    clock = clock_of("Asia/Shanghai")
    assert clock.label(at(clock, "2024-03-04T00:00Z")) == "2024-03-04 08:00"


def test_boundaries_are_round_in_a_zone_that_is_off_the_hour():
    clock = clock_of("Asia/Kolkata", interval_minutes=60)
    assert clock.label(at(clock, "2024-03-04T08:59")) == "2024-03-04 08:00"


@pytest.mark.parametrize(
    ("hours", "ready", "delay", "known"),
    [
        ({}, "04:00", None, "2024-03-05 04:00"),
        ({}, "02:00", None, "2024-03-06 02:00"),  # the day ends at 03:00
        ({"service_start": "05:00", "service_end": "23:00"}, "23:30", None, "2024-03-04 23:30"),
        ({}, "04:10", None, "2024-03-05 04:15"),
        ({}, "04:00", 0, "2024-03-04 08:15"),
        ({}, "04:00", 20, "2024-03-04 08:45"),
    ],
)
def test_an_interval_is_known_when_the_feed_settings_say(hours, ready, delay, known):
    clock = clock_of(ready=ready, **hours)
    assert clock.label(clock.known_from(at(clock, "2024-03-04T08:00"), delay)) == known


@pytest.mark.parametrize("text", ["yesterday", "04/03/2024", "2024-13-01", "0024-03-04", ""])
def test_a_bad_time_is_refused(text):
    with pytest.raises(InputError):
        clock_of().parse(text)


def test_a_future_issue_and_a_reversed_range_are_refused():
    clock = clock_of()
    with pytest.raises(InputError, match="future"):
        clock.issue_at(datetime.now() + timedelta(days=2))
    with pytest.raises(InputError, match="reversed"):
        clock.span("2024-03-05", "2024-03-04")


hours = st.integers(0, 23).map("{:02}:00".format)
around_clock_changes = st.sampled_from([date(2024, 3, 8), date(2024, 3, 29), date(2024, 10, 25), date(2024, 11, 1)])
zones = st.sampled_from(["America/New_York", "Europe/Paris", "Asia/Kathmandu", "America/Havana"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(zones, st.sampled_from([20, 60]), hours, hours, hours, around_clock_changes)
def test_days_tile_time_and_nothing_is_known_before_it_ends(zone, minutes, start, end, ready, first):
    site = settings_of(zone, ready, interval_minutes=minutes, service_start=start, service_end=end)
    clock, dates = Clock(site), [first + offset * DAY for offset in range(4)]
    timeline = Timeline(clock, Calendar(site.network, {}), dates)
    intervals = timeline.interval.tolist()
    assert intervals == list(range(intervals[0], intervals[-1] + 1))
    assert [clock.day(interval) for interval in intervals] == [dates[day] for day in timeline.day]
    assert all(set(clock.service(day)) <= set(clock.whole_day(day)) for day in dates)
    known = timeline.known_from(None)
    assert known.tolist() == [clock.known_from(interval, None) for interval in intervals]
    assert (known > timeline.interval).all()


def day_type(day, overrides=None, **network):
    return Calendar(settings_of(**network).network, overrides or {}).type(day)


def test_china_has_its_observed_holidays_and_its_working_weekends():
    assert day_type(date(2015, 4, 6), country="CN") == DayType.HOLIDAY
    assert day_type(date(2019, 2, 2), country="CN") == DayType.WORKDAY  # a Saturday


def test_the_weekend_is_the_countrys_own():
    friday, sunday = date(2024, 3, 8), date(2024, 3, 10)
    assert [day_type(day, country="SA") for day in (friday, sunday)] == [DayType.WEEKEND_START, DayType.WORKDAY]
    assert [day_type(day) for day in (friday, sunday)] == [DayType.WORKDAY, DayType.WEEKEND_END]


def test_the_calendar_file_overrides_the_country():
    holiday = date(2015, 4, 6)
    assert day_type(holiday, {holiday: "workday"}, country="CN") == DayType.WORKDAY
    assert Calendar(settings_of().network, {MONDAY: "holiday"}).day(MONDAY - DAY).before_holiday


@pytest.mark.parametrize("typed", ["2024-03-04 11.30", "2024-03-04T11,30", "2024-03-04 11h30", "2024-03-04T11:30:00"])
def test_a_time_typed_with_a_dot_has_minutes(typed):
    assert f"{clock_of().parse(typed):%H:%M:%S.%f}" == "11:30:00.000000"


@pytest.mark.parametrize("typed", ["2024-03-04 11.5", "2024-03-04T11:30.5"])
def test_a_fraction_of_an_hour_or_a_minute_is_refused(typed):
    with pytest.raises(InputError, match="is not a time"):
        clock_of().parse(typed)
