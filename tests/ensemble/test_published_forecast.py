from datetime import date

import numpy as np
import pytest

from odpredict.domain.events import Event
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import forecast
from odpredict.ensemble.targets import Target
from odpredict.models.base import Prediction, Request, State
from odpredict.models.versions import Version
from tests.support import blend_of, published, version_of


def times(factor):
    return lambda usual: Prediction(usual.od * np.float32(factor), usual.stations * np.float32(factor))


def ensemble(**weights):
    blend = blend_of({model: dict.fromkeys(Target, shares) for model, shares in weights.items()})
    return [blend, *(version_of(model) for model in weights if model != "profile")]


@pytest.fixture(scope="module")
def noon(known_at):
    return known_at(13)


def test_with_no_version_the_profile_is_published_with_bands(noon):
    result = published([], noon)
    assert (result.model, result.problems) == ("profile", [])
    np.testing.assert_allclose(result.stations.mean, result.usual.stations, rtol=1e-5)
    assert (result.stations.p10 < result.stations.mean).all()
    assert (result.stations.mean < result.stations.p90).all()


def test_each_horizon_has_its_own_weights(noon, fake_models):
    fake_models["pianet"] = times(2)
    result = published(ensemble(profile=[0, 0.5], pianet=[1, 0.5]), noon)
    np.testing.assert_allclose((result.stations.mean / result.usual.stations).mean((1, 2)), [2, 1.5], rtol=1e-4)


def test_each_origins_trips_sum_to_its_entries_less_the_unpaired_share(known_at, fake_models):
    snapshot = known_at(13)
    snapshot._history.gates.totals *= 1.25  # a fifth of the entries now pair with no exit
    t = np.flatnonzero(snapshot.past.has_od & snapshot.timeline.in_service)[-7 * 12 :]
    paired = snapshot.od(t).sum() / snapshot.counts(t)[..., 0].sum()
    fake_models["pianet"] = lambda usual: Prediction(od=usual.od * np.arange(1, 7, dtype=np.float32))
    result = published(ensemble(profile=[0.5], pianet=[0.5]), snapshot)
    assert paired == pytest.approx(0.8, abs=0.03)
    np.testing.assert_allclose(result.od.mean.sum(axis=2), paired * result.stations.mean[..., 0], rtol=1e-4)


def raises(usual):
    raise RuntimeError("out of memory")


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (raises, "out of memory"),
        (times(np.nan), "not a number"),
        (times(np.inf), "absurdly large"),
        (times(100), "absurdly large"),
        (times(-1), "negative"),
        (times(0), "absurdly small"),
        (lambda usual: Prediction(stations=usual.stations[:1]), "shape"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_next_best_model_stands_in_for_a_broken_one(noon, fake_models, broken, reason):
    fake_models |= {"residual": broken, "pianet": times(1.5)}
    result = published(ensemble(profile=[0], residual=[0.7], pianet=[0.3]), noon)
    np.testing.assert_allclose(result.stations.mean, 1.5 * result.usual.stations, rtol=1e-4)
    (problem,) = result.problems
    assert problem.startswith("residual failed") and reason in problem


def test_a_model_without_weight_is_asked_only_after_the_forecast_is_made(noon, fake_models, caplog):
    fake_models |= {"residual": times(2), "pianet": raises}
    result = published(ensemble(profile=[0], residual=[1], pianet=[0]), noon)
    assert result.problems == []
    assert list(result.members()) == ["profile", "residual"]
    assert "pianet failed: out of memory" in caplog.text


def test_a_promoted_model_that_the_blend_does_not_know_gets_a_share(noon, fake_models):
    fake_models["pianet"] = times(3)
    blend = blend_of({"profile": {target: [1] for target in Target}})
    result = published([blend, version_of("pianet")], noon)
    np.testing.assert_allclose(result.stations.mean, 2 * result.usual.stations, rtol=1e-4)


def test_a_blend_of_another_release_is_reported_and_the_forecast_goes_out(noon):
    result = published([Version("blend", State(config={"format": 0}))], noon)
    assert "another release" in result.problems[0] and result.stations.mean.sum() > 0


def test_with_the_live_feed_down_a_model_that_needs_it_is_left_out(noon, fake_models):
    fake_models["pianet"] = times(2)
    result = published(ensemble(profile=[0], pianet=[1]), noon.without(["gates"]))
    np.testing.assert_allclose(result.stations.mean, result.usual.stations, rtol=1e-5)


def test_a_closed_station_is_zero_and_one_past_its_last_day_has_no_forecast(known_at, noon):
    closure = Event(noon.issue, noon.issue + 2, 0, "closed")
    result = published([], known_at(13, events=[closure], changes={1: {"closed_on": date(2024, 3, 12)}}))
    for values in (result.stations.mean, result.stations.p90, result.od.mean, result.od.mean.mT):
        assert np.nansum(values[:, 0]) == 0 and np.isnan(values[:, 1]).all() and np.nansum(values[:, 2]) > 0


def test_the_outlook_for_a_sunday_follows_sundays(noon):
    sunday = noon.targets + 4 * 24
    outlook = forecast(noon, [], Request(Task.OUTLOOK, sunday, with_od=False))
    assert outlook.od is None
    np.testing.assert_allclose(outlook.stations.mean, noon.counts(sunday - 7 * 24), rtol=0.01)


def test_a_scenario_changes_its_own_forecast_and_not_the_snapshot(noon):
    closure = Event(noon.issue, noon.issue + 2, 0, "closed")
    supposed = forecast(noon, [], Request(Task.NEXT, noon.targets, scenario=[closure]))
    assert not supposed.stations.mean[:, 0].any()
    assert published([], noon).stations.mean[:, 0].all()
