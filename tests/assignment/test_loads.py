from datetime import date

import numpy as np
import pytest

from odpredict.assignment import lines
from odpredict.assignment.assignment import travel_minutes
from odpredict.assignment.bands import with_bands
from odpredict.domain.estimate import Estimate
from odpredict.domain.lines import termini
from odpredict.domain.network import Link, Network, Station
from odpredict.settings import parse_settings
from odpredict.settings.routing import SectionSettings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot
from tests.assignment.metro import NAMES, WALK, assignment, carried, matrix, name, network


def test_passengers_count_on_a_section_when_their_train_enters_it():
    # Trains leave the origin 2 minutes after entry. From A they leave B after 6 minutes, and C after 10, or after 15
    # for those who change to the blue line. From E they leave C after 2 + 3 + 5 minutes.
    metro = network(("red", "ABCD", 4), ("blue", "CE", 3))
    loads = assignment(metro, boarding_minutes=2).loader.loads(matrix({"AD": 100, "AE": 50}, 3), 10)
    found = zip(metro.tracks, loads.passengers.T.astype(float).round(2).tolist(), strict=True)
    assert {name(link.section): load for link, load in found if any(load)} == {
        "AB": [120, 30, 0],
        "BC": [60, 90, 0],
        "CD": [0, 100, 0],
        "CE": [0, 25, 25],
    }
    assert loads.changes.sum(axis=0).tolist()[:5] == [0, 0, 50, 0, 0]
    assert travel_minutes(metro, SectionSettings())[0, [3, 4, 5]].tolist() == [15, 19, np.inf]


@pytest.mark.parametrize(("minutes", "share"), [(5, 50), (6.5, 26.9), (8, 11.9), (12, None)])
def test_a_route_that_is_three_minutes_slower_is_e_times_rarer(minutes, share):
    metro = network(("red", "ABC", 5), ("blue", "ADC", minutes))
    assert carried(assignment(metro), {"AC": 100}).get("AD") == share


def test_a_change_a_wait_and_a_walk_each_cost_their_minutes():
    # 11 minutes and a wait of 10, or else 2 + 2 + 2 minutes, a change of 5 and two waits of 5.
    metro = network(("red", "ABC", 5.5), ("blue", "AD", 2), (WALK, "DE", 2), ("green", "EC", 2))
    loads = carried(assignment(metro, trains={"red": 3, "blue": 6, "green": 6}), {"AC": 100})
    assert loads == {"AB": 50, "BC": 50, "AD": 50, "EC": 50}


def test_lines_on_one_track_share_it_by_frequency_and_nobody_changes_for_nothing():
    trunk = assignment(network(("red", "ABCD", 3), ("blue", "EBCF", 3)), trains={"red": 15, "blue": 3})
    assert carried(trunk, {"BC": 60}, by_line=True) == {"red BC": 50, "blue BC": 10}
    assert carried(trunk, {"BF": 60}, by_line=True) == {"blue BC": 60, "blue CF": 60}
    assert carried(trunk, {"EC": 60}, by_line=True) == {"blue EB": 60, "blue BC": 60}


def test_a_route_gains_nothing_from_having_several_places_to_change_at():
    # Red and blue meet at B and at C, and green and grey only at E. Both ways take 12 minutes and one change.
    metro = network(("red", "ABC", 4), ("blue", "BCD", 4), ("green", "AE", 6), ("grey", "ED", 6))
    loads = carried(assignment(metro), {"AD": 100})
    assert (loads["AB"], loads["AE"]) == (50, 50)


def test_a_line_without_trains_or_through_an_unbuilt_station_is_not_ridden():
    metro = network(("slow", "ABCD", 6), ("express", "AED", 2))
    assert set(carried(assignment(metro), {"AD": 1})) == {"AE", "ED"}
    for without in (assignment(metro, trains={"slow": 6, "express": 0}), assignment(metro, absent="E")):
        assert set(carried(without, {"AD": 1})) == {"AB", "BC", "CD"}
        assert not without.has_route[0, NAMES.index("E")]


def test_a_one_way_loop_is_ridden_the_long_way_round_and_only_once():
    assert carried(assignment(network(("loop", "ABCA", 1), one_way=["loop"])), {"BA": 1}) == {"BC": 1, "CA": 1}


def test_links_without_lines_have_no_changes_and_without_minutes_go_by_the_distance():
    mesh = network((None, "FABCG", None), (None, "ADC", None))
    assert carried(assignment(mesh), {"FG": 10}) == {"FA": 10, "AB": 5, "BC": 5, "AD": 5, "DC": 5, "CG": 10}
    seven_km = Network((Station("a", "a", 60, 0), Station("b", "b", 60, 7 / 55.6)))
    assert seven_km.running_minutes(Link(0, 1)) == pytest.approx(12)


@pytest.mark.parametrize(("stops", "forward", "back"), [("CABD", "D", "C"), ("ABCDA", "B", "D")])
def test_each_direction_of_a_line_or_a_ring_has_one_name(stops, forward, back):
    towards = {
        name(section): NAMES[end] for section, end in termini(k.section for k in network(("", stops, 1)).links).items()
    }
    assert {towards[stops[n : n + 2]] for n in range(len(stops) - 1)} == {forward}
    assert {towards[stops[n : n + 2][::-1]] for n in range(len(stops) - 1)} == {back}


@pytest.mark.parametrize(
    ("measure", "mean", "p90", "reach"),
    [(0, 10_000, 10_128, 0.0128), (0, 10_000, 12_000, 0.2), (1, 10_000, 12_000, 0.2), (0, 0, 10_000, 3)],
)
def test_a_load_is_as_uncertain_as_the_entries_or_the_exits_that_it_is_made_of(measure, mean, p90, reach):
    loads = assignment(network(("red", "AB", 3))).loader.loads(matrix({"AB": 10_000}), 60)
    means, highs = np.zeros((2, 1, len(NAMES), 2))
    means[0, measure, measure], highs[0, measure, measure] = mean, p90  # A's entries, or B's exits
    band = with_bands(loads, Estimate(means, means, highs), correlation=0.1)
    assert band.p90[0, 0] / band.mean[0, 0] - 1 == pytest.approx(reach, rel=0.01)


@pytest.mark.parametrize("profile_cells", [lines.PROFILE_CELLS, 3 * 30**2])
def test_the_true_trips_give_the_simulators_true_loads_from_the_first_interval_on(monkeypatch, profile_cells):
    monkeypatch.setattr(lines, "PROFILE_CELLS", profile_cells)
    toml = {"network": {"timezone": "UTC", "interval_minutes": 10}, "feeds": {"counts_delay_minutes": 0}}
    simulator = Simulator(parse_settings(toml), stations=30, trips_per_day=200_000)
    clock, history = simulator.clock, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 9))
    snapshot = Snapshot.of(history, clock.issue_at("2024-03-08T08:30"))
    od, counts = snapshot.actuals.od(snapshot.targets), snapshot.actuals.counts(snapshot.targets)
    loads = lines.Carrier().carry(snapshot, snapshot.targets, od, Estimate(counts, counts, counts), 0)
    ours = lines.section_loads(snapshot.network, loads).passengers
    truth = simulator.frame("sections", clock.start(snapshot.issue), clock.start(snapshot.issue + 4)).passengers
    truth = truth.to_numpy().reshape(ours.shape)
    assert (np.abs(ours - truth).sum(axis=1) / truth.sum(axis=1) < 0.1).all()
    assert ours.sum(axis=1) == pytest.approx(truth.sum(axis=1), rel=0.03)
