from datetime import date

import pytest

from odpredict.domain.lines import stretch
from odpredict.ingest import load_file
from odpredict.store.network import read_network, read_timetable

CALLS = "trip_id,stop_id,stop_sequence,arrival_time,departure_time\n"
CALENDAR = "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n"
ROW_OF_STOPS = "stop_id,stop_name,stop_lat,stop_lon\n" + "".join(f"{s},{s},0,0.0{n}\n" for n, s in enumerate("ABCDE"))
LINKS = "select from_station || to_station, line, minutes from links order by 1, 2"


@pytest.fixture
def feed(make_agency, tmp_path):
    def load(**files):
        agency = make_agency(stations="")
        for name, text in ({"stops": ROW_OF_STOPS, "routes": "route_id,route_type\nM,1"} | files).items():
            (tmp_path / f"{name}.txt").write_text(text)
        load_file(agency.site, "gtfs", tmp_path)
        return agency

    return load


def calls(**trips):
    """Each trip is like "A 8:00 B 8:03"."""
    words = {trip: text.split() for trip, text in trips.items()}
    return CALLS + "".join(
        f"{trip},{own[n]},{n},{own[n + 1]}:00,{own[n + 1]}:00\n"
        for trip, own in words.items()
        for n in range(0, len(own), 2)
    )


def test_a_folder_gives_the_stations_and_links_of_its_rail_routes(feed):
    agency = feed(
        stops="stop_id,stop_name,location_type,parent_station\n"
        "P,Park,1,\nP1,Park,0,P\nQ,Quay,,\nR,Ring,,\nU,Unused,1,\nX,Bus,,",
        routes="route_id,route_short_name,route_type\nm,M1,1\nb,9,3",
        trips="trip_id,route_id\nt,m\nu,b",
        transfers="",
        stop_times=CALLS
        + "t,R,10,24:05:00,24:05:00\nt,P1,1,23:59:00,23:59:00\nt,Q,2,,\nu,X,1,8:00:00,8:00:00\nu,Q,2,8:09:00,8:09:00",
    )
    stations = agency.sql("select station_id, aliases from stations order by 1")
    assert stations == [("P", ["P1"]), ("Q", []), ("R", []), ("U", [])]
    assert agency.sql(LINKS) == [("PQ", "M1", 3), ("QR", "M1", 3)]


def test_stops_of_one_name_within_a_short_walk_are_one_station(feed):
    agency = feed(
        stops="stop_id,stop_name,stop_lat,stop_lon\na,Ash,0,0\nc1,Cross,0,0.01\nc2,CROSS,0.002,0.01\nc3,Cross,0,0.02\n"
        "x,Cross,0,0.01",
        routes="route_id,route_type\nM,500\nU,600\nbus,700",
        trips="trip_id,route_id\nt,M\nu,U\nv,bus",
        stop_times=calls(t="a 8:00 c1 8:03", u="c2 8:00 c3 8:02", v="x 8:00 a 8:09"),
    )
    assert agency.sql("select station_id, aliases from stations order by 1") == [("a", []), ("c1", ["c2"]), ("c3", [])]
    assert agency.sql(LINKS) == [("ac1", "M", 3), ("c1c3", "U", 2)]


def test_a_links_time_includes_the_dwell_and_transfers_are_walks(feed):
    agency = feed(
        trips="trip_id,route_id\nt,M\nu,M",
        stop_times=calls(u="D 8:00 E 8:02") + "t,A,1,7:55:00,8:00:00\nt,B,2,8:02:00,8:03:00\nt,C,3,8:05:00,8:15:00\n",
        transfers="from_stop_id,to_stop_id,transfer_type,min_transfer_time\nC,D,2,240\nB,B,2,60\nA,E,,\nE,A,3,\nB,D,4,\n",
    )
    assert agency.sql("select from_station || to_station, minutes, walk from links order by 1") == [
        ("AB", 3, False),
        ("AE", None, True),
        ("BC", 2, False),
        ("CD", 4, True),
        ("DC", 4, True),
        ("DE", 2, False),
    ]


def test_trains_are_counted_by_the_hour_in_which_they_leave_on_each_different_day(feed):
    agency = feed(
        trips="trip_id,route_id,service_id\noften,M,work\nlate,M,work\nonce,M,off",
        stop_times=calls(often="A 0:00 B 0:25 C 0:30", late="A 24:10 B 24:35", once="A 9:00 B 9:25"),
        frequencies="trip_id,start_time,end_time,headway_secs\noften,06:00:00,07:00:00,600",
        calendar=CALENDAR + "work,1,1,1,1,1,0,0,20240301,20240331\noff,0,0,0,0,0,1,0,20240301,20240331",
        calendar_dates="service_id,date,exception_type\nwork,20240308,2\noff,20240308,1",
    )
    with agency.site.database.connection() as connection:
        days = read_timetable(connection, [date(2024, 3, 7), date(2024, 3, 8)]).feed_days
    found = {
        (*sorted(day.weekdays), *map(str, day.dates)): {
            (start, hour): count
            for (start, _, _), own in day.departures.items()
            for hour, count in enumerate(own)
            if count
        }
        for day in days
    }
    assert found == {
        (0, 1, 2, 3, 4, "2024-03-07"): {(0, 6): 6, (0, 24): 1, (1, 6): 4, (1, 7): 2},
        (5, "2024-03-08"): {(0, 9): 1},
        (6,): {},
    }


def test_a_closed_stretch_stops_the_expresses_that_pass_through_it(feed):
    agency = feed(
        routes="route_id,route_type\nM,1\nX,1",
        trips="trip_id,route_id\nt,M\nu,X",
        stop_times=calls(t="A 8:00 B 8:03 C 8:06 D 8:09 E 8:12", u="A 8:00 D 8:05 E 8:08"),
    )
    with agency.site.database.connection() as connection:
        network = read_network(connection)

    def closed(one, other, line=None):
        links = stretch(network, network.keys[one], network.keys[other], line)
        return {link.line + network.ids[link.from_key] + network.ids[link.to_key] for link in links}

    assert closed("C", "B") == {"MBC", "XAD"}
    assert closed("A", "D") == {"MAB", "MBC", "MCD", "XAD"}
    assert closed("C", "E", "M") == {"MCD", "MDE"}
    assert {link.towards for link in network.links} == {network.keys["E"]}
