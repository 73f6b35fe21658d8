from datetime import date

import numpy as np
import pytest

from odpredict.domain.calendar import Calendar
from odpredict.domain.events import Event
from odpredict.features import profile
from odpredict.models.profile import predict
from odpredict.settings.network import NetworkSettings
from odpredict.snapshot import Timeline


def usual(snapshot):
    return predict(snapshot, snapshot.targets[:1])


def test_a_workday_is_the_mean_of_workdays_with_the_newer_ones_weightier(known_at):
    wednesday = known_at(6)
    monday, tuesday = wednesday.counts(wednesday.now - np.array([48, 24]))
    expected = (profile.DAILY_DECAY * monday + tuesday) / (profile.DAILY_DECAY + 1)
    np.testing.assert_allclose(usual(wednesday).stations[0], expected, rtol=1e-5)


def test_a_day_type_that_was_never_seen_borrows_the_nearest_one(known_at):
    sunday = known_at(10)
    np.testing.assert_allclose(usual(sunday).od[0], sunday.od(sunday.now - 24), atol=1e-3)


def test_the_thursday_before_a_holiday_is_a_friday(known_at):
    calendar = Calendar(NetworkSettings(timezone="UTC"), {date(2024, 3, 15): "holiday"})
    timeline = Timeline(known_at(6).timeline.clock, calendar, [date(2024, 3, day) for day in range(4, 16)])
    assert [timeline.days[day].date.day for day in np.flatnonzero(profile.same_weekday(timeline, 10))] == [8, 14]


def test_a_crowd_is_not_learned_as_normal(known_at):
    tuesday_noon = known_at(5).issue
    wednesday = known_at(6, events=[Event(tuesday_noon - 9, tuesday_noon + 9, key, "crowd") for key in range(6)])
    np.testing.assert_allclose(usual(wednesday).stations[0], wednesday.counts(wednesday.now - 48), rtol=1e-5)


def test_a_station_starts_from_its_like_station_and_test_taps_are_ignored(known_at):
    opening = usual(known_at(13, changes={5: {"opened_on": date(2024, 3, 13), "like_station": "S002"}}))
    np.testing.assert_allclose(opening.stations[0, 5], opening.stations[0, 1], rtol=1e-5)
    np.testing.assert_allclose(opening.od[0, 5, :5], opening.od[0, 1, :5], rtol=1e-5)
    np.testing.assert_allclose(opening.od[0, :5, 5], opening.od[0, :5, 1], rtol=1e-5)


def test_without_a_like_station_it_starts_from_its_neighbours(known_at):
    snapshot = known_at(13, changes={5: {"opened_on": date(2024, 3, 13)}})
    neighbours = sorted({link.to_key for link in snapshot.network.links if link.from_key == 5})
    opening = usual(snapshot).stations[0]
    np.testing.assert_allclose(opening[5], opening[neighbours].mean(axis=0), rtol=1e-5)


def test_a_new_station_finds_its_own_size_within_a_day(known_at):
    sizes = usual(known_at(13)).stations[0].sum(axis=1)
    small, large = int(sizes.argmin()), int(sizes.argmax())
    changes = {small: {"opened_on": date(2024, 3, 12), "like_station": f"S00{large + 1}"}}
    assert sizes[large] > 2 * sizes[small]
    assert usual(known_at(13, changes=changes)).stations[0, small].sum() == pytest.approx(sizes[small], rel=0.3)
