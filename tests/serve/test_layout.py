from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from odpredict.domain.network import Link, Network, Station
from odpredict.serve.page.layout import Kind, station_layout
from odpredict.serve.page.numbers import added_counts, short


def line(*points):
    stations = tuple(Station(str(key), str(key), *point) for key, point in enumerate(points))
    return Network(stations, tuple(Link(key, key + 1) for key in range(len(points) - 1)))


@pytest.mark.parametrize("unknown", [(), (0, 0)])
def test_a_station_with_no_or_absurd_coordinates_is_drawn_between_its_neighbours(unknown):
    layout = station_layout(line((30.04, 120), (30.03, 120), unknown, (30.01, 120), (30, 120)))
    assert layout.kind == Kind.MAP and layout.points[:, 1] == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.02)


def test_without_links_the_known_coordinates_are_kept_and_no_others_are_made_up():
    layout = station_layout(replace(line((30.02, 120), (), (), (), (), (), (), (), (30, 120)), links=()))
    assert layout.kind == Kind.MAP and layout.points[[0, -1], 1].tolist() == [0, 1]
    assert np.isnan(layout.points[1:-1]).all()


@pytest.mark.parametrize("links", [8, 3])
def test_a_schematic_keeps_the_linked_stations_apart(links):
    network = line(*[()] * 9)
    kind, points, _ = station_layout(replace(network, links=network.links[:links]))
    apart = np.linalg.norm(points[: links + 1, None] - points[: links + 1], axis=-1) + np.eye(links + 1)
    assert kind == Kind.SCHEMATIC and apart.min() > 0.08 and np.isnan(points[links + 1 :]).all()


def test_with_neither_coordinates_nor_links_there_is_no_map():
    assert station_layout(replace(line((), (), ()), links=())).kind == Kind.NONE


def test_a_crowded_centre_is_enlarged_and_keeps_its_order():
    north = np.array([-0.4, -0.2, -0.1, *np.linspace(-0.02, 0.02, 15), 0.1, 0.2, 0.4])
    layout = station_layout(line(*((30 - each, 120) for each in north)))
    steps = np.diff(layout.points[:, 1])
    assert layout.is_magnified and steps.min() > 3 * np.diff(north).min() / np.ptp(north)


@given(st.floats(-1e6, 1e6, width=32))
@example(12.499)
@example(12.501)
@example(13.4999)
def test_a_shortened_value_rounds_as_the_value_does(value):
    assert round(short([value])[0]) == round(value) and abs(short([value])[0] - value) <= 0.011


def test_a_total_that_lacks_a_busy_station_is_missing_and_not_low():
    expected = np.array([[[1000], [500], [5]]] * 3, float)
    counts = np.array([[[900], [600], [4]], [[900], [600], [np.nan]], [[900], [np.nan], [4]]])
    np.testing.assert_array_equal(added_counts(counts, expected, np.arange(3)), [[1504], [1500], [np.nan]])
