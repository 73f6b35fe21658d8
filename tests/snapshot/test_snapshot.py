"""Two stations and hourly intervals, from Monday 4 March 2024. A day turns at 03:00 and is known at 04:00."""

from datetime import date, datetime

import numpy as np
from numpy.testing import assert_equal

from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event
from odpredict.domain.network import Network, Station
from odpredict.settings import parse_settings
from odpredict.snapshot import CELL, Cells, Feed, Gap, History, Record, Snapshot, Timeline, Weather

SETTINGS = parse_settings({"network": {"timezone": "UTC", "interval_minutes": 60}})
CLOCK, FIRST, NAN = Clock(SETTINGS), date(2024, 3, 4), np.nan
STATIONS = Station("a", "A"), Station("b", "B")


def hour(day, hour_of_day):
    return CLOCK.interval(datetime(2024, 3, day, hour_of_day))


def t(day, hour_of_day):
    return hour(day, hour_of_day) - hour(4, 3)


def steady(count, **keys):
    return [Record(interval, np.full((1, 2, 2), count), **keys) for interval in range(hour(4, 3), hour(8, 3))]


def history(gates=(), cards=(), *, live=(0, None), cells=None, gaps=(), calendar=None, stations=STATIONS, **keys):
    timeline = Timeline(CLOCK, Calendar(SETTINGS.network, calendar or {}), days(FIRST, FIRST + 6 * DAY))
    return History(
        timeline,
        Network(stations),
        Feed(timeline, 2, live[0], gates, gaps),
        Feed(timeline, 2, live[1], cards),
        Cells(lambda wanted: {key: np.array(rows, CELL) for key, rows in (cells or {}).items() if key in wanted}),
        keys.pop("weather", Weather.none()),
        **keys,
    )


def entries(snapshot, *positions):
    return snapshot.counts(np.array(positions))[..., 0]


def test_live_counts_are_known_up_to_the_issue_and_nightly_cards_up_to_last_night():
    snapshot = Snapshot.of(history(steady(7), steady(5)), hour(5, 8))
    assert_equal(entries(snapshot, t(5, 7), t(5, 8)), [[7, 7], [NAN, NAN]])
    assert_equal(snapshot.counts([t(5, 2), t(5, 3)], "cards")[:, 0, 0], [5, NAN])
    assert np.isnan(snapshot.at(hour(5, 3)).counts(t(4, 12), "cards")).all()


def test_gate_counts_win_over_cards_and_are_never_added_to_them():
    gates = [Record(hour(4, 8), np.array([[[7, -1], [-1, -1]]]))]
    assert_equal(Snapshot.of(history(gates, steady(5)), hour(5, 8)).counts(t(4, 8)), [[7, 5], [5, 5]])


def test_a_covered_pair_without_trips_is_zero_and_an_uncovered_day_is_missing():
    snapshot = Snapshot.of(history(cards=steady(1, has_od=True), cells={hour(4, 8): [(0, 1, 0, 3)]}), hour(9, 8))
    assert_equal(snapshot.od(t(4, 8)), [[0, 3], [0, 0]])
    assert np.isnan(snapshot.od([t(8, 8), -1, 10_000])).all()


def test_a_trip_is_not_seen_before_its_exit():
    cards = [Record(hour(4, 8), np.array([[[3, 0], [0, 0]]]), counts_trips=True, has_od=True, longest_lag=2)]
    known = history(cards=cards, live=(None, 0), cells={hour(4, 8): [(0, 1, 0, 1), (0, 1, 2, 2)]})
    seen = [Snapshot.of(known, hour(4, at)) for at in (9, 10, 11)]
    assert [snapshot.od(t(4, 8))[0, 1] for snapshot in seen] == [1, 1, 3]
    assert [entries(snapshot, t(4, 8))[0, 0] for snapshot in seen] == [1, 1, 3]


def test_a_gap_is_masked_only_once_it_could_be_noticed():
    known = history(steady(0), gaps=[Gap(1, hour(4, 8), hour(4, 14), noticed=hour(4, 9), lasting=True)])
    assert_equal(entries(Snapshot.of(known, hour(4, 9)), t(4, 8)), [[0, 0]])
    assert_equal(entries(Snapshot.of(known, hour(4, 10)), t(4, 8)), [[0, NAN]])


def test_the_past_has_only_complete_days_and_is_shared_between_issues():
    morning = Snapshot.of(history(steady(7)), hour(5, 8))
    assert_equal(entries(morning.past, t(4, 7), t(5, 7))[:, 0], [7, NAN])
    assert morning.at(hour(5, 20)).past.cached("shared", object) is morning.past.cached("shared", object)


def test_a_training_view_sees_later_days_but_not_the_rest_of_its_own():
    view = Snapshot.of(history(steady(7), steady(5)), hour(7, 8)).training_view(t(5, 8))
    assert_equal(entries(view, t(5, 7), t(5, 8), t(6, 8), t(7, 8))[:, 0], [7, NAN, 7, NAN])
    assert np.isnan(view.counts(t(5, 7), "cards")).all()


def test_a_dropped_feed_keeps_its_complete_days():
    snapshot = Snapshot.of(history(steady(7)), hour(5, 8)).without(["gates"])
    assert_equal(entries(snapshot, t(4, 7), t(5, 7))[:, 0], [7, NAN])


def test_events_and_excluded_days_are_not_learned_but_a_crowd_is_seen_as_it_gathers():
    events = [Event(hour(5, 8), hour(5, 9), 0, "crowd"), Event(hour(5, 8), hour(5, 9), 1, "unreliable")]
    snapshot = Snapshot.of(history(steady(7), events=events, calendar={FIRST: "exclude"}), hour(6, 8))
    assert_equal(entries(snapshot, t(5, 8)), [[7, NAN]])
    for learned in (snapshot.past, snapshot.training_targets):
        assert_equal(entries(learned, t(4, 12), t(5, 8)), [[NAN, NAN], [NAN, NAN]])
        # The crowd comes before its event and leaves after it.
        assert_equal(entries(learned, t(5, 7), t(5, 11), t(5, 12)), [[NAN, 7], [NAN, 7], [7, 7]])


def test_counts_before_a_station_opens_are_ignored():
    stations = STATIONS[0], Station("b", "B", opened_on=FIRST + DAY)
    snapshot = Snapshot.of(history(steady(7), stations=stations), hour(6, 8))
    assert_equal(entries(snapshot, t(4, 8), t(5, 8)), [[7, NAN], [7, 7]])


def test_finer_steps_are_given_only_where_the_feed_had_them():
    gates = [Record(hour(4, 7), np.full((1, 2, 2), 8)), Record(hour(4, 8), np.arange(8).reshape(2, 2, 2))]
    snapshot = Snapshot.of(history(gates), hour(4, 9))
    assert_equal(snapshot.steps([t(4, 7), t(4, 8)], 2)[..., 0, 0], [[NAN, NAN], [0, 4]])
    assert_equal(entries(snapshot, t(4, 7), t(4, 8))[:, 0], [8, 4])


def test_weather_is_the_forecast_of_that_moment_until_the_hour_is_observed():
    values = np.repeat([[1.0], [2.0], [3.0]], 9, axis=1)
    known_at = np.array([hour(4, 5), hour(4, 7), hour(4, 9)]) * 3600
    known = history(weather=Weather(np.full(3, hour(4, 8) * 3600), known_at, values))
    assert_equal([Snapshot.of(known, hour(4, at)).weather(t(4, 8))[0] for at in (4, 6, 8, 9)], [NAN, 1, 2, 3])
    assert np.isnan(Snapshot.of(known, hour(5, 8)).weather([t(4, 7), t(4, 9)])).all()
