"""Surges and odd days are followed and then forgotten. Lasting changes become the usual."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from odpredict.domain.events import Event, EventKind
from odpredict.domain.runs import Task
from odpredict.domain.verdicts import LEVEL_CHANGES, SUSPECT, Reason
from odpredict.ensemble.forecast import forecast
from odpredict.ensemble.members import Nonsense, ask
from odpredict.models import profile
from odpredict.models.base import Prediction, Request
from odpredict.snapshot import Snapshot
from tests.support import feed_faults, published


def reasons(snapshot):
    return {verdict.reason for verdict in snapshot.verdicts("gates")}


@pytest.fixture
def network_errors(metro, clean_metro):
    """Of the network's entries and exits at horizon 1, beyond the error that the forecast has on clean counts."""

    def errors(versions, times, live=True, **options):
        def over_actual(metro, history):
            snapshots = [Snapshot.of(history, metro.interval(*when)) for when in times]
            return np.array(
                [published(versions, one).stations.mean[0].sum(0) / metro.counts[one.now].sum(0) for one in snapshots]
            )

        ours = over_actual(metro, metro.history(live=live, **options))
        clean = over_actual(clean_metro, clean_metro.history(live=live))
        return np.minimum(abs(ours / clean - 1), abs(ours - 1))  # to do better than on clean counts is no error

    return errors


@pytest.mark.parametrize("times", [30, 400])
def test_a_surge_is_followed_live_and_does_not_become_the_usual(metro, clean_metro, versions, times):
    night = metro.hours(19, 20, 23)
    metro.counts[night, 3, 0] = times * metro.counts[night, 3, 0].mean() * np.array([0.3, 0.9, 1, 0.95, 0.6, 0.2])
    during = metro.snapshot(19, 21.5)
    assert list(feed_faults(during)) == []
    mean, low, high = (
        values[0, 3, 0] / metro.counts[during.now, 3, 0] for values in published(versions, during).stations
    )
    assert low < 0.5 < mean < 1.2 < high
    for day in (20, 26):
        after, clean = (published(versions, each.snapshot(day, 21)) for each in (metro, clean_metro))
        assert after.stations.mean[0, 3, 0] == pytest.approx(clean.stations.mean[0, 3, 0], rel=0.1)
    assert not reasons(after.snapshot) & SUSPECT.keys()
    assert after.snapshot.actuals.counts(during.now)[3, 0] == np.rint(metro.counts[during.now, 3, 0])


@pytest.mark.parametrize("seed", range(4))
def test_no_real_surge_is_suspect(metro, seed):
    """Crowds of an hour or more, at one station or at all, that are abrupt or gather and fade."""
    random = np.random.default_rng(seed)
    for day in range(4, 30):
        everywhere, length = random.random() < 0.2, random.integers(2, 20)
        hours = slice(start := metro.at(day, random.integers(12, 47 - length) / 2), start + length)
        counts = metro.counts[hours, slice(None) if everywhere else slice(key := random.integers(8), key + 1)]
        shape = np.sin(np.linspace(0.2, 3, length))[:, None, None] if random.random() < 0.5 else 1
        times = np.exp(random.uniform(0, 1.5 if everywhere else 3.5)) * random.permutation([1, random.random()])
        counts += random.poisson(counts * shape * times)
    assert not reasons(metro.snapshot(30, 4)) & SUSPECT.keys()


@pytest.mark.parametrize("factor", [0.1, 0.55, 1.9])
def test_an_unlisted_strike_or_festival_is_followed_and_then_forgotten(metro, network_errors, versions, factor):
    metro.counts[metro.days(19)] *= factor
    assert network_errors(versions, [(19, 9), (19, 17), (20, 8), (20, 17), (26, 8)]).max() < 0.15
    assert network_errors([], [(20, 8), (26, 17)], live=False).max() < 0.15


def test_a_festival_of_three_days_at_one_station_does_not_become_the_usual(metro, clean_metro):
    metro.counts[metro.days(19, 21), 3] *= 8
    after, clean = (published([], each.snapshot(22, 12)).usual.stations[0, 3] for each in (metro, clean_metro))
    np.testing.assert_allclose(after, clean, rtol=0.1)


@pytest.mark.parametrize("hour", [3, 12])
def test_a_fall_and_a_recovery_are_followed_within_two_hours_with_live_counts(metro, network_errors, versions, hour):
    metro.counts[metro.at(19, hour) : metro.at(26, hour)] /= 5
    later = max(hour, 6) + 2
    times = [(19, later), (19, 18), (20, 8), (21, 8), (23, 12), (25, 8), (26, later), (26, 18), (27, 8), (28, 8)]
    assert network_errors(versions, times).max() < 0.15


@pytest.mark.parametrize("hour", [3, 12])
def test_a_fall_and_a_recovery_are_followed_within_two_days_without_live_counts(metro, network_errors, hour):
    metro.counts[metro.at(19, hour) : metro.at(26, hour)] /= 5
    assert network_errors([], [(21, 12), (23, 12), (25, 8), (28, 12), (29, 8)], live=False).max() < 0.15


def test_a_model_that_is_trained_after_a_fall_forecasts_the_new_level(metro, network_errors, trained_on):
    metro.counts[metro.at(19, 3) :] /= 5
    assert network_errors(trained_on(metro.snapshot(22, 4, history_days=14)), [(22, 8), (25, 17)]).max() < 0.15


@pytest.mark.parametrize(("day", "live"), [(19, True), (21, False)])
def test_one_station_that_falls_for_good_is_followed(metro, clean_metro, day, live):
    metro.counts[metro.at(19, 3) :, 3] /= 5
    ours, clean = (
        published([], each.snapshot(day, 14, live=live)).stations.mean[0, 3] for each in (metro, clean_metro)
    )
    np.testing.assert_allclose(ours, clean / 5, rtol=0.3)


def test_a_station_that_rises_from_next_to_nothing_starts_afresh(metro, clean_metro):
    metro.counts[: metro.at(11, 3), 3] = metro.counts[: metro.at(11, 3), 3] > 500
    for day in (19, 28):
        ours, clean = (published([], each.snapshot(day, 14)).usual.stations[0, 3] for each in (metro, clean_metro))
        np.testing.assert_allclose(ours, clean, rtol=0.25)
    assert [one.reason for one in metro.snapshot(30, 4).verdicts("gates")].count(Reason.LEVEL_SHIFT) == 1


def test_a_weekend_of_engineering_works_is_no_lasting_change(metro):
    metro.counts[metro.days(23, 24), 3] /= 5
    assert reasons(metro.snapshot(25, 4)) & {Reason.ODD_DAY, *LEVEL_CHANGES} == {Reason.ODD_DAY}


@pytest.mark.parametrize(
    ("days", "is_usual"),
    [
        ((18, 19, 20, 21), {19: False, 20: False, 21: True, 22: True, 25: False}),
        ((6, 7, 8, 11), {11: True, 12: True, 13: False}),
    ],
    ids=["within a week", "over a weekend"],
)
def test_a_fair_is_learned_from_its_third_day_and_forgotten_the_workday_after_its_last(
    metro, clean_metro, days, is_usual
):
    for day in days:
        metro.counts[metro.hours(day, 10, 13), 3] *= 3.8
    histories = [each.history() for each in (metro, clean_metro)]

    def usual_over_clean(day):
        ours, clean = (
            published([], Snapshot.of(one, metro.interval(day, 11))).usual.stations[0, 3] for one in histories
        )
        return ours.sum() / clean.sum()

    assert {day: usual_over_clean(day) > 1.2 for day in is_usual} == is_usual


def test_quiet_days_around_a_holiday_are_no_lasting_change(metro):
    metro.counts[metro.days(19, 21)] /= 2
    assert reasons(metro.snapshot(25, 4)) & LEVEL_CHANGES
    assert not reasons(metro.snapshot(25, 4, calendar={date(2024, 3, 22): "holiday"})) & LEVEL_CHANGES


def test_all_history_by_the_hour_is_at_todays_level_and_lacks_suspect_counts(metro, clean_metro):
    metro.counts[metro.at(19, 3) :] /= 5
    metro.counts[metro.at(12, 12), 3, 0] = 999_999
    clean = clean_metro.snapshot(25, 4).hourly
    older = clean._replace(days=[replace(day, date=day.date.replace(year=2020)) for day in clean.days])
    hourly = metro.snapshot(25, 4, archive=older).hourly
    for day in (2, 2 + len(older.days)):
        assert hourly.counts[day].sum() == pytest.approx(clean.counts[2].sum() / 5, rel=0.1)
    assert np.nanmax(hourly.counts) < 999_999 / 10


def test_a_planners_factor_is_not_applied_again_once_the_counts_show_it(metro, network_errors, versions):
    metro.counts[metro.hours(19, 3, 16)] /= 5
    strike = Event(metro.interval(19, 3), metro.interval(19, 16), None, EventKind.ADJUST, factor=0.2)
    assert network_errors(versions, [(19, 9), (19, 12)], events=[strike]).max() < 0.15


def test_a_planners_factor_stands_while_the_counts_do_not_show_it(metro, versions):
    doubling = Event(metro.interval(19, 3), metro.interval(19, 16), None, EventKind.ADJUST, factor=2)
    adjusted, plain = (published(versions, metro.snapshot(19, 12, events=each)) for each in ([doubling], []))
    np.testing.assert_allclose(adjusted.stations.mean, 2 * plain.stations.mean, rtol=1e-5)


def asked(snapshot, change, special=None):
    usual = profile.predict(snapshot, snapshot.targets)

    class Fixed:
        def predict(self, *_):
            return Prediction(stations=change(usual.stations.copy()), special=special)

    return ask(Fixed(), snapshot, Request.next(snapshot), usual)


@pytest.mark.parametrize("hour", [12, 22])
def test_nonsense_is_caught_on_quiet_days_too(metro, hour):
    metro.counts[metro.at(19, 3) :] /= 20
    with pytest.raises(Nonsense, match="small"):
        asked(metro.snapshot(25, hour), lambda usual: usual / 200)


def test_a_model_that_follows_a_strike_is_no_nonsense(metro, clean_metro):
    metro.counts[metro.days(19)] /= 20
    asked(metro.snapshot(19, 12), lambda usual: usual / 20)
    with pytest.raises(Nonsense, match="small"):
        asked(clean_metro.snapshot(19, 12), lambda usual: usual / 20)


def test_a_crowd_that_a_model_has_marked_is_no_nonsense(metro):
    snapshot, venue = metro.snapshot(19, 12), np.broadcast_to(np.arange(8) == 3, (2, 8))

    def crowded(usual):
        return np.where(venue[..., None], 400 * usual, usual)

    asked(snapshot, crowded, special=venue)
    with pytest.raises(Nonsense, match="large"):
        asked(snapshot, crowded)


@pytest.mark.parametrize("silent_on", [0, 1])
def test_a_horizon_without_an_opinion_is_no_nonsense(metro, silent_on):
    snapshot, horizons = metro.snapshot(19, 12), np.arange(2)[:, None, None]
    asked(snapshot, lambda usual: np.where(horizons == silent_on, np.nan, usual))
    with pytest.raises(Nonsense, match="not a number"):
        asked(snapshot, lambda usual: usual * np.nan)


@pytest.mark.parametrize(
    ("factor", "end", "station", "live"),
    [(0.4, 20, None, True), (0.4, 27, None, True), (0.75, 27, None, False), (1.6, 27, None, False), (0.4, 27, 3, True)],
)
def test_a_planners_factor_for_many_days_counts_once(metro, clean_metro, factor, end, station, live):
    where = slice(None) if station is None else station
    metro.counts[metro.days(11, end - 1), where] *= factor
    holidays = Event(metro.interval(11, 3), metro.interval(end, 3), station, EventKind.ADJUST, factor=factor)
    histories = metro.history(events=[holidays], live=live), clean_metro.history(live=live)
    for day in (14, 19, 26, 29):
        whole_day = Request(Task.OUTLOOK, np.arange(metro.at(day, 7), metro.at(day, 21)))
        for issue, request in ((metro.interval(day - 1, 12), whole_day), (metro.interval(day, 12), None)):
            snapshots = (Snapshot.of(history, issue) for history in histories)
            ours, plain = (forecast(one, [], request or Request.next(one)).stations.mean for one in snapshots)
            assert ours[:, where].sum() / plain[:, where].sum() == pytest.approx(factor if day < end else 1, rel=0.1)
