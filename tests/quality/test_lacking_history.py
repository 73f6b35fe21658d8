"""Stations and hours that the history has no counts for."""

from datetime import date, time

import numpy as np
import pytest

from odpredict.features.profile import station_profile
from tests.support import feed_faults, published


def forecast_keys(snapshot):
    return np.flatnonzero(~np.isnan(published([], snapshot).stations.mean[0, :, 0])).tolist()


@pytest.mark.parametrize("listed", [{}, {"opened_on": date(1990, 1, 1)}])
def test_a_station_without_records_has_no_forecast_and_degrades_nothing(metro, listed):
    metro.counts[:, 2:] = np.nan
    snapshot = metro.snapshot(19, 12, stations=dict.fromkeys(range(2, 8), listed))
    assert forecast_keys(snapshot) == [0, 1]
    assert list(feed_faults(snapshot)) == []


@pytest.mark.parametrize("listed", [{"opened_on": date(2024, 3, 19)}, {"like_station": "S001"}])
def test_a_new_station_borrows(metro, listed):
    metro.counts[:, 7] = np.nan
    assert 7 in forecast_keys(metro.snapshot(19, 12, stations={7: listed}))


@pytest.mark.parametrize("listed", [{}, {"like_station": "S001"}])
def test_a_station_that_leaves_the_feed_degrades_runs_for_a_week_and_then_has_no_forecast(metro, listed):
    metro.counts[metro.at(12, 10) : metro.at(26, 10), 7] = np.nan
    [fault] = feed_faults(early := metro.snapshot(19, 12, stations={7: listed}))
    assert fault.endswith("since 2024-03-12 10:00")
    assert 7 in forecast_keys(early)
    assert 7 not in forecast_keys(metro.snapshot(20, 12, stations={7: listed}))
    assert 7 in forecast_keys(metro.snapshot(26, 11, stations={7: listed}))


def test_an_outage_of_two_days_is_dated_from_its_start(metro):
    metro.counts[metro.at(19, 15) :] = np.nan
    assert list(feed_faults(metro.snapshot(21, 12))) == ["the live gate counts are missing since 2024-03-19 15:00"]


def test_a_new_station_starts_at_the_planners_estimate_and_moves_to_its_own_counts(metro):
    listed = {7: {"opened_on": date(2024, 3, 19), "daily_entries": 2000}}

    def entries(day):
        snapshot = metro.snapshot(day, 4, stations=listed)
        return sum(station_profile(snapshot, t)[7, 0] for t in range(metro.at(day, 6), metro.at(day, 23)))

    assert entries(19) == pytest.approx(2000, rel=0.1)
    assert entries(21) == pytest.approx(metro.counts[metro.days(21), 7, 0].sum(), rel=0.15)


@pytest.mark.parametrize("closed_hours", [0, np.nan])
def test_a_first_all_night_service_fades_from_the_evening(metro, versions, closed_hours):
    metro.counts[~metro.clean.timeline.in_service] = closed_hours
    all_night = {date(2024, 3, 19): time(6)}
    metro.counts[metro.at(19, 23) :] = np.nan
    evening = metro.counts[metro.hours(18, 21, 23), :, 0].sum(axis=1).mean()
    forecasts = (published(versions, metro.snapshot(19, hour, service_ends=all_night)) for hour in (23, 25, 29))
    first, later, last = (each.stations.mean[0, :, 0].sum() / evening for each in forecasts)
    assert 0.8 > first > 2 * later > 0.1
    assert 0.05 < last < 0.3


def test_a_late_night_goes_by_the_earlier_ones(metro):
    metro.counts[metro.hours(15, 23, 25)] = 70
    late = {date(2024, 3, 15): time(1), date(2024, 3, 22): time(1)}
    np.testing.assert_allclose(published([], metro.snapshot(22, 23.5, service_ends=late)).usual.stations, 70, rtol=1e-4)
