from datetime import date
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odpredict.assignment import sections
from odpredict.assignment.loads import Assignment, hourly_capacities
from odpredict.assignment.routes import Routes, running_minutes
from odpredict.domain.network import Link, Network, Station
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

NAMES = "ABCDEF"


def network(*lines, one_way=()):
    """Each line is its name, its stops and the minutes between them."""
    links = [
        Link(NAMES.index(a), NAMES.index(b), line, minutes)
        for line, stops, minutes in lines
        for pair in pairwise(stops)
        for a, b in ([pair] if line in one_way else [pair, pair[::-1]])
    ]
    return Network(tuple(Station(name, name) for name in NAMES), tuple(links))


def loads(metro, trips, *, interval=60, intervals=1, change=5, boarding=0, closed=()):
    """Of the trips that enter in the first interval: each used section's passengers in each interval."""
    od = np.zeros((intervals, len(NAMES), len(NAMES)))
    for (origin, destination), count in trips.items():
        od[0, NAMES.index(origin), NAMES.index(destination)] = count
    routes = Routes(metro, change, closed)
    found = zip(routes.sections, Assignment(routes, interval, boarding).loads(od).T, strict=True)
    return {NAMES[a] + NAMES[b]: load.astype(float).round(2).tolist() for (a, b), load in found if load.any()}


def test_a_small_network_gives_the_loads_worked_out_by_hand():
    # Trains leave the origin 2 minutes after entry. From A they leave B after 6 minutes, and C after 10, or after 15
    # for those who change to the blue line. From E they leave C after 2 + 3 + 5 minutes.
    metro = network(("red", "ABCD", 4), ("blue", "CE", 3))
    assert loads(metro, {"AD": 100, "AE": 50, "EB": 20}, interval=10, intervals=3, boarding=2) == {
        "AB": [120, 30, 0],
        "BC": [60, 90, 0],
        "CD": [0, 100, 0],
        "CE": [0, 25, 25],
        "EC": [16, 4, 0],
        "CB": [0, 20, 0],
    }


def test_passengers_change_lines_only_if_it_saves_more_than_the_penalty():
    metro = network(("slow", "ABC", 4), ("red", "AD", 2), ("blue", "DC", 2))
    assert set(loads(metro, {"AC": 1}, change=5)) == {"AB", "BC"}
    assert set(loads(metro, {"AC": 1}, change=3)) == {"AD", "DC"}


def test_a_one_way_loop_is_ridden_the_long_way_round():
    assert set(loads(network(("loop", "ABCA", 2), one_way=["loop"]), {"BA": 1})) == {"BC", "CA"}


def test_a_closed_link_is_avoided_and_a_trip_without_a_route_rides_nowhere():
    metro = network(("ring", "ABCA", 2), ("spur", "CD", 2))
    assert set(loads(metro, {"AB": 1, "BD": 1, "AF": 1}, closed={(0, 1), (2, 3)})) == {"AC", "CB"}


def test_links_without_minutes_or_lines_take_their_time_from_the_distance():
    assert set(loads(network((None, "ABCD", None), (None, "AED", None)), {"AD": 1})) == {"AE", "ED"}
    seven_km = Network((Station("a", "a", 60, 0), Station("b", "b", 60, 7 / 55.6)))
    assert running_minutes(seven_km, Link(0, 1)) == pytest.approx(12)


def test_lines_on_shared_track_add_their_capacities_if_all_are_known():
    links = Link(0, 1, "a", 2, 100), Link(0, 1, "b", 2, 50), Link(1, 0, "a", 2, 100), Link(1, 0, "b", 2, None)
    np.testing.assert_equal(hourly_capacities(Network((), links), [(0, 1), (1, 0)]), [150, np.nan])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.permutations(NAMES), st.integers(2, 5), st.integers(0, 9)), min_size=1, max_size=3))
def test_every_trip_takes_a_quickest_route_and_nobody_is_lost_on_the_way(lines):
    metro = network(*((str(n), stops[:length], minutes) for n, (stops, length, minutes) in enumerate(lines)))
    direct = np.where(np.eye(6), 0, np.inf)
    for link in metro.links:
        direct[link.from_key, link.to_key] = min(direct[link.from_key, link.to_key], link.minutes)
    quickest = direct
    for via in range(6):
        quickest = np.minimum(quickest, quickest[:, [via]] + quickest[via])
    od = np.zeros((12, 6, 6))
    od[0] = np.arange(36).reshape(6, 6) * np.isfinite(quickest)
    routes = Routes(metro, 0)
    carried = np.zeros((6, 6))
    carried[*np.transpose(routes.sections)] = Assignment(routes, 5, 1).loads(od).sum(axis=0)
    assert carried.sum(axis=1) - carried.sum(axis=0) == pytest.approx(od[0].sum(axis=1) - od[0].sum(axis=0), abs=0.01)
    assert (carried * np.nan_to_num(direct)).sum() == pytest.approx((od[0] * np.nan_to_num(quickest)).sum(), abs=0.1)


@pytest.mark.parametrize("profile_cells", [sections.PROFILE_CELLS, 3 * 30**2])
def test_the_true_trips_give_the_simulators_true_loads_from_the_first_interval_on(monkeypatch, profile_cells):
    monkeypatch.setattr(sections, "PROFILE_CELLS", profile_cells)
    toml = {"network": {"timezone": "UTC", "interval_minutes": 10}, "feeds": {"counts_delay_minutes": 0}}
    simulator = Simulator(parse_settings(toml), stations=30, trips_per_day=200_000)
    clock, history = simulator.clock, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 9))
    snapshot = Snapshot.of(history, clock.issue_at("2024-03-08T08:30"))
    od = snapshot.actuals.od(snapshot.targets)
    ours = sections.section_loads(snapshot, od, snapshot.targets, simulator.settings.sections).passengers
    truth = simulator.frame("sections", clock.start(snapshot.issue), clock.start(snapshot.issue + 4)).passengers
    truth = truth.to_numpy().reshape(ours.shape)
    assert (np.abs(ours - truth).sum(axis=1) / truth.sum(axis=1) < 0.1).all()
    assert ours.sum(axis=1) == pytest.approx(truth.sum(axis=1), rel=0.03)
