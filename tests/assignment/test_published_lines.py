import math

import pytest

from odpredict.ingest import load_file
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook

EVENTS = "start,end,station,to_station,line,kind\n"
NOON = "interval_start = '2024-03-07 12:00'"
TENTH_GIVE_UP = "[closures]\ngive_up = 0.1\nbus_seats = 100\nbus_kmh = 24"


def outlook(site):
    write_outlook(site, site.clock.issue_at("2024-03-07T05:00"))


def test_lines_have_trains_bands_and_a_plan(red_line, query):
    site = red_line("[sections]\nplan_load_factor = 0.5")
    outlook(site)
    issue_forecast(site, site.clock.issue_at("2024-03-07T12:00"))
    columns = "line, towards, round(passengers), trains, round(passengers_per_train), round(100 * load_factor)"
    for view in ("line_forecast", "line_outlook"):
        found = query(site, f"select {columns} from {view} where {NOON} and from_station = 'C' order by 2")
        assert found == [("Red", "A", 200, 6, 33, 17), ("Red", "E", 1100, 6, 183, 92)]
        assert query(site, f"select bool_and(passengers between passengers_p10 and passengers_p90) from {view}") == [
            (True,)
        ]
    assert query(site, f"select round(100 * load_factor) from section_forecast where {NOON} and to_station = 'E'") == [
        (92,)
    ]

    plan = """select peak_from, round(passengers), trains, trains_needed, passengers_p90 from service_plan
              where towards = 'E' and hour_start in ('2024-03-07 08:00', '2024-03-07 09:00') order by hour_start"""
    peak, later = query(site, plan)
    assert (peak[1:3], later[1:3]) == ((1100, 12), (1100, 6)) and later[0] in "CD"
    assert 1140 < later[4] < 1300 and later[3] == math.ceil(later[4] / 100)


def test_a_closed_stretch_shows_alike_in_the_station_od_line_and_bus_views(red_line, load, query):
    site = red_line(TENTH_GIVE_UP)
    load(site, "events", EVENTS + "2024-03-07 10:00,2024-03-07 14:00,B,D,,closed\n2024-03-10,2024-03-10,,,Red,closed\n")
    outlook(site)

    def at_noon(key, value, view):
        return dict(query(site, f"select {key}, round({value}) from {view} where {NOON} and {value} > 0.01"))

    assert at_noon("station", "entries", "station_outlook") == {"A": 950, "D": 90, "E": 180}
    assert at_noon("origin || destination", "trips", "od_outlook") == {"AB": 50, "AE": 900, "DE": 90, "EA": 180}
    ends = "from_station || to_station"
    loads = {"AB": 950, "DE": 990, "ED": 180, "BA": 180}
    assert at_noon(ends, "passengers", "line_outlook") == at_noon(ends, "passengers", "section_outlook") == loads
    assert at_noon(ends, "trains", "line_outlook").keys() == loads.keys()
    assert at_noon(ends, "passengers", "displaced") == {"BD": 900, "CD": 90, "DB": 180}
    assert at_noon(ends, "buses", "bus_plan") == {"BD": 10, "DB": 2}
    assert at_noon(ends, "fleet", "bus_plan") == {"BD": 5, "DB": 1}
    # Sunday is beyond the outlook's trips, and still has its buses.
    sunday = "interval_start = '2024-03-10 12:00'"
    assert query(site, f"select max(buses) from bus_plan where {sunday}") == [(10,)]
    assert query(site, f"select sum(entries) from station_outlook where {sunday}") == [(0,)]
    assert not query(site, f"select from od_outlook where {sunday}")

    issue_forecast(site, site.clock.issue_at("2024-03-07T12:00"))
    assert at_noon(ends, "passengers", "line_forecast") == loads
    assert query(site, f"select source, count(*) from displaced where {NOON} group by 1") == [("forecast", 3)]


def test_a_closure_that_the_history_already_shows_is_not_applied_twice(red_line, load, query):
    site = red_line(TENTH_GIVE_UP)
    load(site, "events", EVENTS + "2024-02-01,2024-04-01,B,C,,closed\n")
    outlook(site)
    ((entries,),) = query(site, f"select entries from station_outlook where {NOON} and station = 'A'")
    assert entries == pytest.approx(1050, rel=0.015)


def test_without_od_data_or_links_a_closed_stations_passengers_move_to_one_within_a_walk(make_site, load, query):
    site = make_site('interval_minutes = 60\nservice_start = "12:00"\nservice_end = "13:00"\n[closures]\ngive_up = 0.5')
    load(site, "stations", "station_id,name,lat,lon\nA,A,0,0\nB,B,0,0.005\nC,C,0,0.05\n")
    rows = (f"2024-03-06 12:00,2024-03-06 13:00,{row}\n" for row in ("A,100,40", "B,0,0", "C,40,100"))
    load(site, "counts", "interval_start,interval_end,station,entries,exits\n" + "".join(rows))
    load(site, "events", EVENTS + "2024-03-07,2024-03-07,A,,,closed\n")
    outlook(site)
    found = query(site, f"select station, round(entries), round(exits) from station_outlook where {NOON} order by 1")
    assert found == [("A", 0, 0), ("B", 50, 20), ("C", 40, 100)]


def test_status_reports_the_trips_that_have_no_route(red_line, command):
    site = red_line(trips={"AE": 300, "AF": 100})
    issue_forecast(site, site.clock.issue_at("2024-03-07T12:00"))
    outcome = command("status")
    assert (
        "200 trips of the newest forecast (25.0%) have no route, most of all from A to F" in outcome.out + outcome.err
    )


def test_one_express_trip_carries_only_a_few_and_only_in_its_own_hour(make_site, load, query, tmp_path):
    site = make_site('interval_minutes = 60\nservice_start = "07:00"\nservice_end = "10:00"')
    feed = {
        "stops": "stop_id\nA\nB\nC\nD",
        "routes": "route_id,route_type\nM,1",
        "trips": "trip_id,route_id\nslow,M\nfast,M",
        "frequencies": "trip_id,start_time,end_time,headway_secs\nslow,06:00:00,11:00:00,600",
        "stop_times": "trip_id,stop_id,stop_sequence,departure_time\nfast,A,1,08:05:00\nfast,D,2,08:15:00\n"
        "slow,A,1,06:00:00\nslow,B,2,06:10:00\nslow,C,3,06:20:00\nslow,D,4,06:30:00",
    }
    for name, text in feed.items():
        (tmp_path / f"{name}.txt").write_text(text)
    load_file(site, "gtfs", tmp_path)
    rows = "".join(f"2024-03-06 0{hour}:00,2024-03-06 {hour + 1:02}:00,A,D,100\n" for hour in (7, 8, 9))
    load(site, "od", "interval_start,interval_end,origin,destination,trips\n" + rows)
    outlook(site)
    express = """select trains, round(passengers) from line_outlook where from_station || to_station = 'AD'
                 order by interval_start limit 3"""
    # It saves 20 minutes, and its mean wait is 25 minutes longer.
    assert query(site, express) == [(0, 0), (1, 16), (0, 0)]
