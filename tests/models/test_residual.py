import json
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pytest

from odpredict.domain.network import Network
from odpredict.ensemble.validation import split_days
from odpredict.errors import InputError
from odpredict.features.catalogue import Feature, Group
from odpredict.features.stations import STATIONS
from odpredict.models import profile
from odpredict.models.base import Training
from odpredict.models.residual.model import Residual
from odpredict.models.versions import Version
from odpredict.settings import parse_settings
from odpredict.settings.training import TrainingSettings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot
from tests.support import predicted

FIRST, END = date(2024, 3, 4), date(2024, 3, 15)
NOON = datetime(2024, 3, 14, 12)  # a Thursday
LIVE = {"counts_delay_minutes": 0, "cards_delay_minutes": 60}
BUSY_TODAY = [1.0] * 11 + [1.3] * 9
DAYTIME = {"service_start": "07:00", "service_end": "17:00"}


def history(*, first=FIRST, hours=DAYTIME, delays=LIVE, horizons=2, stations=6, network=None, **options):
    site = {"timezone": "UTC", "interval_minutes": 60} | hours
    settings = parse_settings({"network": site, "forecast": {"horizons": horizons}, "feeds": delays})
    simulator = Simulator(settings, stations, 60_000)
    simulator.network = network(simulator.network) if network else simulator.network
    return simulated_history(simulator, first, END, **options)


def at(known, moment=NOON):
    return Snapshot.of(known, known.timeline.clock.interval(moment))


def fit(snapshot, minutes=20, **options):
    settings = TrainingSettings(residual={"members": 1, "steps": 4} | options)
    return Residual.fit(Training(snapshot, split_days(snapshot), settings.of("residual"), max_minutes=minutes))


def with_busy_days(known, factors):
    """Each day's gate counts times its factor, which only today's counts can tell."""
    known.gates.totals *= np.resize(factors, len(known.timeline.days))[known.timeline.day, None, None]
    return known


@pytest.fixture(scope="module")
def model():
    return fit(at(with_busy_days(history(), [0.7, 1.0, 1.4, 0.8, 1.2])), members=2, steps=60, trees=40)


def test_it_follows_a_busy_day_that_the_profile_cannot_know_of(model):
    snapshot = at(with_busy_days(history(), BUSY_TODAY))
    actual = snapshot.actuals.counts(snapshot.targets)
    usual = profile.predict(snapshot, snapshot.targets).stations
    assert abs(predicted(model, snapshot).stations - actual).mean() < 0.6 * abs(usual - actual).mean()


def test_it_learns_from_its_errors_earlier_today():
    untrained, snapshot = fit(at(history(stations=40)), steps=1), at(with_busy_days(history(stations=40), BUSY_TODAY))
    actual, usual = snapshot.actuals.counts(snapshot.now), profile.predict(snapshot, snapshot.targets).stations[0]
    assert 0.25 < (predicted(untrained, snapshot).stations[0] - usual).sum() / (actual - usual).sum() < 1.1


def test_it_never_sees_the_future(model):
    known, changed = history(), history()
    now = at(known).now
    for feed in (changed.gates, changed.cards):
        feed.totals[now:] *= 5
    changed.cards.totals[now - 1] *= 5  # still on its way
    before, after = predicted(model, at(known)), predicted(model, at(changed))
    np.testing.assert_array_equal(before.stations, after.stations)
    np.testing.assert_array_equal(before.od, after.od)


def test_with_the_feeds_down_it_stays_near_the_profile(model):
    snapshot = at(history()).without(["gates", "cards"])
    usual, prediction = profile.predict(snapshot, snapshot.targets), predicted(model, snapshot)
    assert prediction.stations.sum() == pytest.approx(usual.stations.sum(), rel=0.2)
    assert prediction.od.sum() == pytest.approx(usual.od.sum(), rel=0.2)


def test_a_stored_version_forecasts_the_same(model):
    version, snapshot = model.save(), at(history())
    loaded = Residual.load(version._replace(config=json.loads(json.dumps(version.config))))
    assert version.config["members"] == {"stations": 2, "pairs": 2} and version.config["shortfall"] is None
    for one in (model.as_challenger(), model.as_incumbent()):
        assert one.save().config["members"] == {"stations": 1, "pairs": 1} and one.forecaster.trees is None
    assert model.as_challenger().save().weights != model.as_incumbent().save().weights
    np.testing.assert_array_equal(predicted(loaded, snapshot).od, predicted(model, snapshot).od)
    np.testing.assert_array_equal(predicted(loaded, snapshot).stations, predicted(model, snapshot).stations)


def test_a_version_keeps_the_features_and_scales_that_it_was_trained_with(model, monkeypatch):
    snapshot, state = at(history()), model.save()
    before = predicted(model, snapshot).stations
    monkeypatch.setitem(STATIONS, "day_so_far", STATIONS["day_so_far"]._replace(scale=50))
    monkeypatch.setitem(STATIONS, "new", Feature(lambda today: np.ones(1), 1, Group.CALENDAR))
    np.testing.assert_array_equal(predicted(Residual.load(state), snapshot).stations, before)
    assert {("day_so_far", 50), ("new", 1)} <= set(fit(snapshot, steps=1).save().config["features"]["stations"])


def test_a_version_whose_feature_is_gone_asks_for_training(model):
    state = model.save()
    state.config["features"]["stations"][0] = ("gone", 1)
    with pytest.raises(InputError, match=r"feature gone.*odpredict train"):
        predicted(Residual.load(state), at(history()))


@pytest.mark.parametrize("minutes", [10, 60])
def test_the_upgrade_tells_whether_a_version_had_fine_counts(minutes):
    state = fit(at(history(first=date(2024, 3, 11), hours=DAYTIME | {"interval_minutes": minutes})), steps=1).save()
    upgraded = Residual.upgrade(state._replace(config=state.config | {"features": None}))
    assert ("last_steps" in dict(upgraded.config["features"]["stations"])) == (minutes == 60)


def test_the_trees_have_a_say_in_the_next_entries_and_in_nothing_else(model):
    snapshot, without = at(history()), Residual(replace(model.forecaster, trees=None))
    differs = predicted(model, snapshot).stations != predicted(without, snapshot).stations
    assert differs.all(axis=1).tolist() == differs.any(axis=1).tolist() == [[True, False], [False, False]]


def test_without_live_feeds_it_learns_from_its_errors_on_the_last_days():
    steady, grown = history(delays={}), history(delays={})
    model, timeline = fit(at(steady), steps=1), grown.timeline
    grown.gates.totals[timeline.ordinal[timeline.day] >= NOON.toordinal() - 2] *= 1.2
    (ours, usual), (ours_then, usual_then) = (
        (predicted(model, at(known)).stations.sum(), profile.predict(at(known), at(known).targets).stations.sum())
        for known in (steady, grown)
    )
    assert usual_then / usual + 0.04 < ours_then / ours < 1.2


def test_a_version_of_another_release_asks_for_an_upgrade(model):
    with pytest.raises(InputError, match="upgrade"):
        assert Version("residual", model.save()._replace(config={"format": 0})).loaded


def test_reordered_stations_keep_their_forecasts(model):
    known = history(feeds=["gates"])
    before = predicted(model, at(known)).stations
    known = replace(known, network=Network(known.network.stations[::-1]))
    known.gates.totals = known.gates.totals[:, ::-1]
    np.testing.assert_allclose(predicted(model, at(known)).stations[:, ::-1], before, rtol=2e-3)


def test_a_station_that_opens_after_training_gets_forecasts_on_its_first_day(model):
    def opening(network):
        *old, new = network.stations
        return replace(network, stations=(*old, replace(new, opened_on=NOON.date(), like_station="S001")))

    prediction = predicted(model, at(history(stations=7, network=opening)))
    assert (prediction.stations[:, 6] > 0).all() and (prediction.od[:, 6].sum(axis=1) > 0).all()


def test_it_has_no_opinion_on_horizons_that_were_added_after_training(model):
    stations = predicted(model, at(history(horizons=3))).stations
    assert np.isnan(stations).all(axis=(1, 2)).tolist() == [False, False, True]


@pytest.mark.parametrize(
    "site",
    [
        {"delays": {}, "feeds": ["cards"]},
        {"hours": {}, "horizons": 5},
        {"gate_minutes": 5, "network": lambda network: replace(network, links=())},
    ],
    ids=["nightly records", "round the clock", "finer counts and no links"],
)
def test_it_trains_and_forecasts_at_any_hour_for_a_site_with(site):
    known = history(first=date(2024, 3, 9), **site)
    model, clock = fit(at(known)), known.timeline.clock
    for issue in clock.issues(at(known).issue - 12, at(known).issue + 1):
        snapshot = Snapshot.of(known, issue)
        prediction, forecast = predicted(model, snapshot), snapshot.timeline.in_service[snapshot.targets]
        assert (prediction.od[forecast] >= 0).all() and (prediction.stations[forecast] >= 0).all()


def test_it_follows_the_profile_into_hours_of_service_that_no_day_has_yet(model):
    known = history(feeds=["gates"])
    known.gates.parts[known.timeline.slot >= known.timeline.slot[at(known).now]] = 0
    snapshot = at(known)
    usual = profile.predict(snapshot, snapshot.targets).stations
    assert predicted(model, snapshot).stations.sum() == pytest.approx(usual.sum(), rel=0.2)


def test_trips_that_began_to_arrive_only_yesterday_are_forecast(model):
    known = history()
    known.cards.parts[known.timeline.ordinal[known.timeline.day] < NOON.toordinal() - 1] = 0
    assert (predicted(model, at(known)).od.sum(axis=2) > 0).all()


def test_a_site_that_counts_only_entries_gets_no_exits_and_no_trips():
    known = history(first=date(2024, 3, 9), feeds=["gates"])
    known.gates.totals[..., 1] = np.nan
    prediction = predicted(fit(at(known)), at(known))
    assert prediction.od is None and np.isnan(prediction.stations[..., 1]).all() and prediction.stations[0, 0, 0] > 0


def test_with_no_time_to_train_it_keeps_one_network_of_each_kind():
    config = fit(at(history()), minutes=1e-6, members=4).save().config
    assert config["members"] == {"stations": 1, "pairs": 1}
    assert all(lost in config["shortfall"] for lost in ("steps", "history", "trees", "networks"))


@pytest.mark.parametrize("days_ago", [1, 7], ids=["a validation day", "a training day"])
def test_one_wild_count_does_not_spoil_the_training(model, days_ago):
    known = with_busy_days(history(), [0.7, 1.0, 1.4, 0.8, 1.2])
    known.gates.totals[at(known).now - 24 * days_ago, 0, 0] = 999_999
    spoiled = fit(at(known), members=2, steps=60, trees=40).as_challenger()
    snapshot = at(with_busy_days(history(), BUSY_TODAY))
    errors = [
        abs(predicted(one, snapshot).stations - snapshot.actuals.counts(snapshot.targets)).mean()
        for one in (spoiled, model.as_challenger())
    ]
    assert errors[0] < 1.2 * errors[1]


def test_the_same_seed_gives_the_same_weights():
    snapshot = at(history(first=date(2024, 3, 9)))
    first, second = (fit(snapshot, members=2, trees=10).save() for _ in range(2))
    assert first.weights == second.weights
