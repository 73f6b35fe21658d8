import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.assignment.metro import NAMES, WALK, assignment, carried, closed, matrix, name, network

LINE = network(("red", "ABCDEF", 3), places=dict(zip("ABCDEF", range(0, 12, 2), strict=True)))


def buses(assigned, trips, *, routes=False):
    """In an hour of a steady flow: passengers, departures and vehicles."""
    od = assigned.diversion.without_those_who_give_up(np.repeat(matrix(trips), 4, axis=0))
    rows = assigned.diversion.buses.rows(assigned.diversion.split(od, 60)[1], 60)[-1]
    return {name(row[1:3]): (round(row.passengers), row.buses, row.fleet) for row in rows if row.is_route == routes}


def gates(assigned, trips):
    od = assigned.diversion.between_gates(assigned.diversion.without_those_who_give_up(matrix(trips)[0]))
    return {name(pair): round(float(od[*pair]), 1) for pair in np.argwhere(od)}


def test_a_network_with_a_parallel_route_a_trunk_a_walk_and_a_cut_gives_the_loads_and_buses_worked_out_by_hand():
    #   A ─ B ═ C ─ D ─ E ─ F    red runs from A to F, and blue from B over C to G.
    #   │       └ G ┄ H ─ I      From G one walks to the green line at H. Grey joins A to I in 24 minutes.
    # A to I over the trunk is 9 minutes of riding to G, a walk of 2 and a ride of 3, with two changes of 5: also 24.
    # The waits are 2.5 + 5 + 2.5 that way, and 10 for grey.
    lines = ("red", "ABCDEF", 3), ("blue", "BCG", 3), (WALK, "GH", 2), ("green", "HI", 3), ("grey", "AI", 24)
    metro = network(*lines, places={"D": 0, "E": 2, "F": 4})
    trains = {"red": 12, "blue": 6, "green": 12, "grey": 3}
    cut = assignment(metro, closed("DE"), trains=trains, give_up=0.2)
    trips = {"BC": 300, "AI": 200, "AF": 500}
    assert carried(cut, trips, by_line=True) == {
        "red AB": 100 + 400,
        "red BC": 200 + 50 + 400,  # of the 100 for I, half change at B and half at C
        "blue BC": 100 + 50,
        "blue CG": 100,
        "green HI": 100,
        "grey AI": 100,
        "red CD": 400,
        "red EF": 400,
    }
    # 400 fill eight buses of 50. Two kilometres at 20 km/h and a layover of 5 minutes, twice, are 22 minutes.
    assert buses(cut, trips) == buses(cut, trips, routes=True) == {"DE": (400, 8, 3)}


def test_a_stretch_closes_all_its_links_and_those_between_take_the_bus_to_its_ends():
    cut, trips = assignment(LINE, closed("EB")), {"AF": 100, "CF": 20, "AD": 30, "CD": 5, "FA": 60}
    assert name(np.flatnonzero(cut.supply.shut)) == "CD"
    assert carried(cut, trips) == {"AB": 130, "EF": 120, "FE": 60, "BA": 60}
    assert gates(cut, trips) == {"AF": 100, "EF": 20, "AB": 30, "FA": 60}
    assert {pair: row[0] for pair, row in buses(cut, trips).items()} == {
        "BE": 100,
        "CE": 20,
        "BD": 30,
        "CD": 5,
        "EB": 60,
    }
    assert buses(cut, trips, routes=True) == {"BE": (155, 4, 3), "EB": (60, 2, 1)}


def test_a_row_for_each_link_is_the_same_as_one_for_the_stretch():
    assert assignment(LINE, closed("BC"), closed("DC")).supply == assignment(LINE, closed("BD")).supply


def test_those_with_another_rail_route_take_it_however_long_and_none_give_up():
    ring = assignment(network(("ring", "ABCDEA", 9)), closed("AB"), give_up=0.5)
    assert carried(ring, {"AB": 10}) == {"AE": 10, "ED": 10, "DC": 10, "CB": 10}
    assert not buses(ring, {"AB": 10})


def test_trains_run_through_a_closed_station_whose_passengers_walk_to_a_near_one_or_else_take_the_bus():
    metro = network(("red", "ABCD", 3), places={"A": 0, "B": 2, "C": 2.5, "D": 5})
    near, trips = assignment(metro, closed("B"), give_up=0.1), {"AD": 7, "BD": 100, "DB": 10, "BC": 3}
    assert gates(near, trips) == {"AD": 7, "CD": 90, "DC": 9} and not buses(near, trips)
    assert carried(near, trips) == {"AB": 7, "BC": 7, "CD": 97, "DC": 9}
    far = assignment(LINE, closed("C"))
    assert gates(far, {"CF": 100, "AC": 50}) == {"DF": 100, "AB": 50}
    assert {pair: row[0] for pair, row in buses(far, {"CF": 100, "AC": 50}).items()} == {"CD": 100, "BC": 50}


def test_a_closed_line_leaves_the_others_on_its_track_running():
    metro = network(("red", "ABC", 3), ("blue", "BCD", 3))
    cut = assignment(metro, closed(line="red"))
    assert carried(cut, {"AD": 10}, by_line=True) == {"blue BC": 10, "blue CD": 10}
    assert list(buses(cut, {"AD": 10}, routes=True)) == ["AB"]
    skipping = assignment(metro, closed("C", "red"))
    assert carried(skipping, {"AC": 10}, by_line=True) == {"red AB": 10, "blue BC": 10}


STOPS = st.tuples(st.permutations(NAMES[:8]), st.integers(2, 6)).map(lambda drawn: "".join(drawn[0][: drawn[1]]))
LINES = st.lists(st.tuples(STOPS, st.integers(0, 9), st.sampled_from([None, 0, 2, 12])), min_size=1, max_size=4)
CLOSURES = st.lists(st.tuples(STOPS, st.integers(0, 2), st.sampled_from([None, "0", "1"])), max_size=3)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(LINES, STOPS, CLOSURES, st.sampled_from(["", "C"]), st.sampled_from([(), ("0",)]))
def test_every_trip_is_carried_gives_up_or_has_no_route_whatever_is_closed(lines, walk, closures, absent, one_way):
    own = [(str(n), stops, minutes) for n, (stops, minutes, _) in enumerate(lines)]
    metro = network(*own, (WALK, walk[:2], 4), one_way=one_way, places={"A": 0, "B": 0.5, "C": 1, "D": 1.4})
    events = [closed(stops[:count], line) for stops, count, line in closures if count or line]
    trains = {str(n): count for n, (*_, count) in enumerate(lines)}
    assigned = assignment(metro, *events, trains=trains, absent=absent, give_up=0.25)
    diversion, supply, legs = assigned.diversion, assigned.supply, assigned.routes.legs
    wanted = matrix(
        {a + b: 1 + len(NAMES) * NAMES.index(a) + NAMES.index(b) for a in NAMES for b in NAMES if a != b}, 8
    )
    journeys = diversion.without_those_who_give_up(wanted) if diversion else wanted
    journeys = journeys * assigned.has_route
    by_rail, by_bus = diversion.split(journeys, 60) if diversion else (journeys, 0 * journeys)

    def leaving(flows):
        return flows.sum(axis=1) - flows.sum(axis=0)

    on_tracks = np.zeros(wanted.shape[1:])
    for link, load, is_open in zip(
        metro.tracks, assigned.loader.loads(by_rail, 60).passengers.T, supply.is_open, strict=True
    ):
        on_tracks[link.section] += load.sum()
        assert is_open or not load.any()
    # At each station as many leave, less those who arrive, as journeys begin there, less those that end there.
    # Walks are not counted, so stations that one may join are taken together.
    joined = {*map(NAMES.index, walk[:2]), *(range(4) if supply.shut[:4].any() else ())}
    imbalance = leaving(on_tracks) + leaving(by_bus.sum(axis=0)) - leaving(journeys[0])
    assert np.delete(imbalance, list(joined)) == pytest.approx(0, abs=0.05)
    assert imbalance.sum() == pytest.approx(0, abs=0.05)
    assert not by_rail[:, supply.shut].any() and not by_rail[:, :, supply.shut].any()
    assert not supply.shut[legs.start].any()
    # A closure strands nobody who had a route, unless it cuts a walk.
    if not any(link.walk for link in supply.closures.links) and not supply.shut[[*map(NAMES.index, walk[:2])]].any():
        assert (assigned.has_route >= supply.served).all()
