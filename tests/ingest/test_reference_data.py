import numpy as np
import pytest

from odpredict.errors import InputError
from odpredict.ingest import load_file
from odpredict.ingest.weather.aqi import us_aqi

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


def test_a_gtfs_folder_gives_the_stations_and_links_of_its_rail_routes(make_agency, tmp_path):
    agency = make_agency(stations="")
    files = {
        "stops": "stop_id,stop_name,location_type,parent_station\n"
        "P,Park,1,\nP1,Park,0,P\nQ,Quay,,\nR,Ring,,\nU,Unused,1,\nX,Bus,,",
        "routes": "route_id,route_short_name,route_type\nm,M1,1\nb,9,3",
        "trips": "trip_id,route_id\nt,m\nu,b",
        "frequencies": "trip_id,start_time,end_time,headway_secs\nt,06:00:00,25:00:00,300",
        "stop_times": "trip_id,stop_id,stop_sequence,arrival_time,departure_time\n"
        "t,R,10,24:05:00,24:05:00\nt,P1,1,23:59:00,23:59:00\nt,Q,2,,\nu,X,1,8:00:00,8:00:00\nu,Q,2,8:09:00,8:09:00",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.txt").write_text(text)
    load_file(agency.site, "gtfs", tmp_path)
    assert agency.sql("select station_id, aliases from stations order by 1") == [
        ("P", ["P1"]),
        ("Q", []),
        ("R", []),
        ("U", []),
    ]
    assert agency.sql(LINKS) == [("P", "Q", "M1", 3), ("Q", "R", "M1", 3)]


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
