from datetime import date

import numpy as np
import pytest

from odpredict.domain.calendar import Calendar, DayType
from odpredict.errors import InputError
from odpredict.ingest.weather.aqi import us_aqi
from odpredict.settings.network import NetworkSettings

LINKS = """select a.station_id, b.station_id, line, minutes from odpredict_store.links
           join odpredict_store.stations a on a.key = from_key join odpredict_store.stations b on b.key = to_key
           order by 1, 2"""


def test_the_last_row_of_a_station_wins_and_its_key_never_changes(make_agency):
    agency = make_agency(stations="station_id,name,lat\n007,Old,1\n12.0,Park,2\n007,Mill,3\n")
    added = agency.load("stations", "station_id,name\n5,Quay\n7,New Mill\n")
    listed = "select key, station_id, name, lat, aliases from odpredict_store.stations where listed order by key"
    assert agency.sql(listed) == [
        (0, "007", "New Mill", 3, ["Old", "Mill"]),
        (1, "12", "Park", 2, []),
        (2, "5", "Quay", None, []),
    ]
    agency.withdraw(added)
    agency.load("stations", "station_id,name\n6,Pier\n")
    assert [row[:3] for row in agency.sql(listed)] == [(0, "007", "Mill"), (1, "12", "Park"), (3, "6", "Pier")]


def test_a_name_that_two_stations_share_is_never_guessed(make_agency):
    agency = make_agency(stations="station_id,name\n1,Park\n2,Park\n")
    with pytest.raises(InputError, match=r'"park" fits the stations 1 and 2\. Use ids'):
        agency.rows("taps", "1,@4 08:00,park,entry")
    with pytest.raises(InputError, match="limit of 2,000 stations"):
        agency.load("stations", "station_id,name\n" + "".join(f"{key},S\n" for key in range(2001)))


def test_a_stations_file_takes_over_the_stations_that_were_made_from_names(make_agency):
    agency = make_agency(stations="")
    with pytest.raises(InputError, match="--create-stations"):
        agency.rows("trips", "North,South,@4 08:00,")
    agency.withdraw(agency.rows("trips", "Junk,South,@4 08:00,", create_stations=True))
    agency.rows("trips", "North,South,@4 08:00,", "NORTH ,South,@4 08:00,", create_stations=True)
    agency.load("stations", "station_id,name\nA,North\n")
    assert agency.trips == [("4 08:00", "A", "South", 2)]
    assert agency.sql("select station_id from stations order by 1") == [("A",), ("South",)]


def test_a_link_runs_both_ways_unless_it_says_otherwise(agency):
    agency.load("links", "from_station,to_station,line,minutes,one_way\nA,B,1,2,\nB,C,1,3,yes\nA,A,1,1,\n")
    assert agency.sql(LINKS) == [("A", "B", "1", 2), ("B", "A", "1", 2), ("B", "C", "1", 3)]


def test_calendars_and_events_follow_their_files(agency):
    agency.load("calendar", "date,kind\n2024-03-04,holiday\n2024-03-05,picnic\n")
    strike = agency.load("calendar", "date,kind,name\n4 March 2024,Exclude,Strike\n")
    assert agency.one("select kind, name from odpredict_store.calendar") == ("exclude", "Strike")
    agency.withdraw(strike)
    assert agency.one("select kind from odpredict_store.calendar") == "holiday"
    agency.load(
        "events",
        "start,end,station,kind,to_station\n2024-03-09,2024-03-10,A,closed,\n2024-03-04 22:00,01:00,A,closed,B\n",
    )
    assert agency.sql(
        "select to_char(starts, 'DD HH24'), to_char(ends, 'DD HH24'), to_station from odpredict_store.events order by 1"
    ) == [("04 22", "05 01", 1), ("09 03", "11 03", None)]


def test_an_event_has_a_category_and_a_time_from_which_it_is_known(agency):
    agency.load(
        "events",
        "date,start,end,station,category,attendance,known_at\n"
        "2024-04-20,19:05,22:00,A,Baseball,30000,\n2024-04-21,22:00,01:00,B,Concert,,09:00\n",
    )
    shown = """select to_char(start, 'DD HH24:MI'), to_char("end", 'DD HH24'), station, kind, category, attendance,
                      to_char(known_at, 'DD HH24') from events order by 1"""
    assert agency.sql(shown) == [
        ("20 19:05", "20 22", "A", "crowd", "Baseball", 30000, None),
        ("21 22:00", "22 01", "B", "crowd", "Concert", None, "21 09"),
    ]


def test_only_an_adjustment_or_a_closed_line_needs_no_station(agency):
    agency.load("links", "from_station,to_station,line\nA,B,Red\n")
    rows = ",adjust,,0.5", "A,adjust,,2", ",closed,Red,", "B,adjust,,", ",crowd,,", ",closed,,", ",adjust,Red,2"
    agency.load(
        "events", "start,end,station,kind,line,factor\n" + "".join(f"2024-03-04,2024-03-04,{r}\n" for r in rows)
    )
    assert agency.sql("select station, kind, line, factor from events order by 2, 1") == [
        ("A", "adjust", None, 2),
        (None, "adjust", None, 0.5),
        (None, "closed", "Red", None),
    ]
    assert [number for number, _ in agency.reasons] == [5, 6, 7, 8]


def test_a_late_end_of_service_leaves_the_days_kind(agency):
    agency.load("calendar", "date,name\n2024-12-31,Eve\n")
    agency.load("calendar", "date,service_end\n2024-12-31,26:30\n2024-06-21,3 am\n2024-06-22,\n")
    assert agency.sql("select date::text, kind, name, service_end::text from calendar order by 1") == [
        ("2024-06-21", None, None, "03:00:00"),
        ("2024-12-31", "holiday", "Eve", "02:30:00"),
    ]


def test_a_new_station_keeps_its_estimate_and_a_walk_is_marked(agency):
    agency.load("stations", "station_id,name,daily_entries\nD,West,5100\n")
    agency.load("links", "from_station,to_station,walk,one_way\nA,B,,yes\nB,D,yes,\n")
    assert agency.one("select daily_entries from stations where station_id = 'D'") == 5100
    assert agency.sql("select from_station || to_station, one_way, walk from links order by 1") == [
        ("AB", True, False),
        ("BD", False, True),
        ("DB", False, True),
    ]


def test_an_id_that_a_file_gives_to_two_distant_stations_is_reported(make_agency):
    agency = make_agency(stations="")
    rows = "1,Ash,48,9", "2,Elm,48.1,9", "1,Bay,45,12", "2,Elm Park,48.101,9"
    report = agency.load("stations", "\n".join(["station_id,name,lat,lon", *rows]))
    assert (report.rows_loaded, report.rows_skipped) == (3, 1)
    assert "1 is Bay and not Ash. Give each" in report.notes[0]
    assert agency.sql("select name, aliases from stations order by 1") == [("Bay", []), ("Elm Park", ["Elm"])]


def test_a_closure_of_what_the_network_lacks_is_rejected_by_name(agency):
    agency.load("links", "from_station,to_station,line\nA,B,Red\nB,C,07\n")
    rows = "A,B,red", ",,7", "A,C,", "A,B,07", ",,Rod", "C,,Red"
    agency.load(
        "events",
        "start,end,kind,station,to_station,line\n" + "".join(f"2024-03-04,2024-03-04,closed,{r}\n" for r in rows),
    )
    assert agency.sql("select line from events order by 1") == [("07",), ("Red",)]
    assert [reason for _, reason in agency.reasons] == [
        'no line runs between "North" (A) and "East" (C)',
        'the line "07" does not run between "North" (A) and "South" (B)',
        'line "Rod" is not a known line. The nearest is "Red"',
        'the line "Red" does not call at "East" (C)',
    ]


def test_a_stretch_without_a_kind_is_not_taken_for_a_crowd(agency):
    agency.load("events", "start,end,station,to_station,attendance\n2024-03-04,2024-03-04,A,B,\n")
    assert "has no kind" in agency.reasons[0][1] and not agency.sql("select from events")


def test_a_service_file_gives_the_headways_of_known_lines(agency):
    header = "line,start,end,headway_minutes,days,train_capacity\n"
    with pytest.raises(InputError, match="no lines yet"):
        agency.load("service", header + "Red,6:00,9:00,4,,\n")
    agency.load("links", "from_station,to_station,line\nA,B,Red\n")
    rows = "Red,6:00,9:30,4,workday,900", "RED,9 pm,25:00,7.5,Day off,", "Red,00:00,24:00,10,,"
    report = agency.load(
        "service", header + "\n".join([*rows, "Blue,6:00,7:00,4,,", "Red,6:00,,4,,", "Red,6:00,7:00,0,,"])
    )
    assert report.rows_rejected == 3
    assert agency.sql('select line, start::text, "end"::text, headway_minutes, days, train_capacity from service') == [
        ("Red", "06:00:00", "09:30:00", 4, "workday", 900),
        ("Red", "21:00:00", "01:00:00", 7.5, "day_off", None),
        ("Red", "00:00:00", "00:00:00", 10, None, None),
    ]
    agency.withdraw(report)
    assert not agency.sql("select * from service")


@pytest.mark.parametrize(
    ("network", "day", "kind"),
    [
        ({"country": "BR", "region": "SP"}, date(2024, 2, 13), DayType.HOLIDAY),  # Carnival
        ({"country": "BR", "region": "SP"}, date(2024, 10, 28), DayType.WORKDAY),  # for civil servants alone
        ({"country": "BR", "holidays": ["public"]}, date(2024, 2, 13), DayType.WORKDAY),
        ({"country": "JP"}, date(2024, 1, 2), DayType.HOLIDAY),
        ({"country": "JP"}, date(2024, 1, 3), DayType.HOLIDAY),
        ({"country": "CN"}, date(2024, 2, 4), DayType.WORKDAY),  # a Sunday, in exchange for the New Year
    ],
)
def test_holidays_are_the_days_that_most_people_have_off(network, day, kind):
    assert Calendar(NetworkSettings(timezone="UTC", **network), {}).type(day) == kind


def test_the_calendar_view_has_the_public_holidays_under_the_files(make_agency):
    agency = make_agency('country = "JP"')
    agency.load("calendar", "date,kind\n2024-01-03,workday\n")
    assert agency.sql(
        "select kind, source from calendar where date between '2024-01-01' and '2024-01-04' order by date"
    ) == [
        ("holiday", "public"),
        ("holiday", "public"),
        ("workday", "file"),
    ]


def test_a_weather_hour_is_known_at_its_end_and_a_later_file_replaces_only_its_measures(agency):
    agency.load(
        "weather", "time,temperature_c,precipitation_mm,PM2.5\n2024-03-04 08:00,4,1,35.4\n2024-03-04 08:30,6,2,\n"
    )
    later = agency.load("weather", "time,temperature_c\n2024-03-04 08:00,9\n")
    assert agency.one("select temperature_c, precipitation_mm, aqi from weather") == (9, 3, 100)
    agency.withdraw(later)
    assert agency.one("select temperature_c, (known_at - time)::text from odpredict_store.weather_values") == (
        5,
        "01:00:00",
    )


def test_weather_in_other_units_is_refused(make_agency):
    agency = make_agency()
    for text, cause in (
        ("date,temperature_c\n2024-03-04,5\n", "daily rows"),
        ("time,temperature_c\n2024-03-04 00:00,5\n2024-03-05 00:00,5\n", "daily rows"),
        ("time,temperature_c\n2024-03-04 08:00,280\n", "other units"),
        ("time,temperature_c\n2024-03-04 08:00,55\n2024-03-04 09:00,57\n", "°F"),
        ("time,co\n2024-03-04 08:00,0.4\n", "mg/m³"),
    ):
        with pytest.raises(InputError, match=cause):
            agency.load("weather", text)


def test_the_index_is_that_of_the_worst_pollutant():
    pm25, pm10 = np.array([9.0, 9.1, 55.5, 900, np.nan, np.nan]), np.array([0, 0, 0, 0, 155, np.nan])
    np.testing.assert_array_equal(us_aqi({"pm25": pm25, "pm10": pm10}), [50, 51, 151, 500, 101, np.nan])
