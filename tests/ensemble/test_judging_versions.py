from dataclasses import replace

import numpy as np
import pytest

from odpredict.domain.runs import Task
from odpredict.ensemble import entrants, selection, trial
from odpredict.ensemble.selection import train_versions
from odpredict.ensemble.validation import split_days, validation_cases
from odpredict.errors import InputError, TooLittleHistory
from odpredict.models.base import Prediction
from odpredict.progress import silent
from odpredict.settings.training import TrainingSettings
from tests.support import blend_of, published, version_of


@pytest.fixture(scope="module")
def weeks(known_at):
    late = known_at(26, 6)
    return late.at(late.issue - 7 * 24), late


def train(snapshot, names, current=None):
    trained = train_versions(snapshot, TrainingSettings(), names, list((current or {}).values()), silent)
    return {version.model: replace(version, trained_until=snapshot.issue) for version in trained}


def test_the_newest_days_are_held_out_and_no_training_issue_reaches_into_them(weeks):
    timeline, split = weeks[0].timeline, split_days(weeks[0])
    assert {timeline.days[day].date.day for day in timeline.day[split.validation]} == {16, 17, 18}
    assert split.train.max() + 1 < split.validation.min()


def test_two_days_are_too_few_to_train_on(known_at):
    with pytest.raises(TooLittleHistory, match="2 were known"):
        train(known_at(6), ["profile"])


def test_a_model_that_does_not_beat_the_profile_is_not_accepted_or_blended(weeks, fake_models):
    fake_models |= {"residual": 0.5, "pianet": -0.5}
    trained = train(weeks[0], ["residual", "pianet"])
    assert [version.accepted for version in trained.values()] == [True, False, True]
    assert trained["residual"].validation_rmse == pytest.approx(trained["pianet"].validation_rmse / 3, rel=0.1)
    weights = trained["blend"].state.config["weights"]
    assert "pianet" not in weights and (weights["profile"]["od"], weights["residual"]["od"]) == ([0, 0], [1, 1])


@pytest.mark.parametrize("week", [0, 1], ids=["the same day", "a week later"])
@pytest.mark.parametrize(("skill", "accepted"), [(0.3, False), (0.5, True), (0.7, True)])
def test_a_new_version_is_published_only_if_it_is_no_worse_than_the_current_one(
    weeks, fake_models, week, skill, accepted
):
    fake_models["residual"] = 0.5
    current = train(weeks[0], ["residual"])
    fake_models["residual"] = skill
    assert [version.accepted for version in train(weeks[week], ["residual"], current).values()] == [accepted] * 2


def test_a_new_network_is_set_against_one_of_the_current_version_s_and_not_against_their_mean(
    weeks, fake_models, monkeypatch
):
    fake_models["residual"] = 0.6
    current, fake = train(weeks[0], ["residual"]), entrants.model_class
    monkeypatch.setattr(fake, "as_incumbent", lambda _: fake("residual", 0.4))
    fake_models["residual"] = 0.5
    assert train(weeks[1], ["residual"], current)["residual"].accepted


def test_a_model_that_was_not_retrained_stays_in_the_blend(weeks, fake_models):
    fake_models |= {"residual": 0.8, "pianet": 0.2}
    trained = train(weeks[1], ["pianet"], train(weeks[0], ["residual"]))
    assert trained["blend"].state.config["weights"]["residual"]["od"] == [1, 1]


def test_a_model_of_trips_improves_the_entries_that_its_rows_are_scaled_to(weeks, fake_models):
    fake_models["pianet"] = lambda usual: Prediction(od=usual.od * np.float32(1.2))
    snapshot = weeks[0].at(weeks[0].issue + 5)
    blend = blend_of({"profile": {"od": [0], "entries": [0], "exits": [1]}, "pianet by rows": {"entries": [1]}})
    forecast = published([blend, version_of("pianet")], snapshot)
    np.testing.assert_allclose(forecast.od.mean, 1.2 * forecast.usual.od, rtol=1e-4)


def test_a_slow_model_is_accepted_but_the_blend_does_not_wait_for_it(weeks, fake_models, monkeypatch):
    monkeypatch.setattr(selection, "SLOWEST_SHARE", -1)
    fake_models["pianet"] = 0.5
    trained = train(weeks[0], ["pianet"])
    forecast = published(list(trained.values()), weeks[0].at(weeks[0].issue + 5))
    assert trained["pianet"].accepted and "too slow" in trained["blend"].note
    np.testing.assert_allclose(forecast.stations.mean, forecast.usual.stations, rtol=1e-5)


@pytest.mark.parametrize(("seconds", "issues"), [(-1, trial.FEWEST_ISSUES), (-100, trial.FEWEST_SLOW_ISSUES)])
def test_the_later_judging_runs_the_fewer_issues_it_insists_on(weeks, seconds, issues):
    cases = validation_cases(weeks[0], Task.NEXT, split_days(weeks[0]).validation)
    assert len(set(trial.Trial(weeks[0], cases, {}, seconds, silent).rows["entries"]["issue"])) == issues


def test_a_named_model_that_the_data_cannot_feed_is_an_error_only_if_it_is_alone(known_at, fake_models):
    fake_models["residual"] = lambda usual: usual
    gates_only = known_at(19, 6, feeds=["gates"])
    assert list(train(gates_only, ["pianet", "residual"])) == ["residual", "blend"]
    with pytest.raises(InputError, match="cannot feed pianet"):
        train(gates_only, ["pianet"])


@pytest.mark.parametrize(
    ("names", "settings", "skill", "efforts"),
    [
        (["pianet", "residual"], {}, 0.2, ["brief"]),
        (["pianet", "residual"], {}, 0.502, ["brief"]),
        (["pianet", "residual"], {}, 0.8, ["brief", "full"]),
        (["pianet", "residual"], {"pianet": {"steps": 50}}, 0.2, ["full"]),
        (["pianet"], {}, 0.2, ["full"]),
    ],
    ids=["no weight", "a slight gain", "a clear gain", "settings of its own", "alone"],
)
def test_a_costly_model_is_trained_in_full_only_where_it_is_wanted(weeks, fake_models, names, settings, skill, efforts):
    fake_models |= {"residual": 0.5, "pianet": skill}
    pianet, *_ = train_versions(weeks[0], TrainingSettings(**settings), names, [], silent)
    assert [
        "full" if effort == 1 else "brief" for name, effort in fake_models["efforts"] if name == "pianet"
    ] == efforts
    assert pianet.accepted and ("briefly" in pianet.note) == (efforts == ["brief"])


def test_one_wild_count_on_a_validation_day_does_not_decide_the_verdict(known_at, fake_models):
    snapshot = known_at(19, 6)
    snapshot._history.gates.totals[snapshot.now - 18, 0, 0] = 999_999
    fake_models["residual"] = lambda usual: Prediction(stations=usual.stations * np.float32([1.5, 1]))
    assert not train(snapshot, ["residual"])["residual"].accepted


def test_no_model_earns_a_weight_for_exits_that_are_never_counted(known_at, fake_models):
    snapshot = known_at(19, 6, feeds=["gates"])
    snapshot._history.gates.totals[..., 1] = np.nan
    fake_models |= {"residual": 0.5, "hybrid_glm": 0.2}
    assert train(snapshot, ["hybrid_glm", "residual"])["blend"].note.endswith("exits profile 1.00")


@pytest.mark.parametrize(("skill", "in_full"), [(0.8, True), (0.502, False)])
def test_a_full_version_that_has_a_weight_is_retrained_without_an_audition(weeks, fake_models, skill, in_full):
    fake_models |= {"residual": 0.5, "pianet": skill}
    current = train(weeks[0], ["pianet", "residual"])
    fake_models |= {"pianet": 0.2, "efforts": []}
    train(weeks[1], ["pianet", "residual"], current)
    assert [effort == 1 for name, effort in fake_models["efforts"] if name == "pianet"] == [in_full]


def test_an_outlook_is_weighed_on_a_week_that_has_no_ordinary_day(weeks, fake_models, monkeypatch):
    fake_models["almanac"], fake = 0.9, entrants.model_class
    plain = fake.predict

    def claiming_all(self, snapshot, request):
        own = plain(self, snapshot, request)
        return replace(own, special=np.ones(own.stations.shape[:2], bool))

    monkeypatch.setattr(fake, "predict", claiming_all)
    *_, blend = train_versions(weeks[0], TrainingSettings(), ["almanac"], [], silent, [Task.OUTLOOK])
    assert blend.state.config["weights"]["almanac"]["entries"] == [1]


@pytest.mark.parametrize(("skill", "accepted"), [(0.495, True), (0.45, False)])
def test_a_newer_almanac_wins_a_near_tie_for_what_it_remembers(weeks, fake_models, skill, accepted):
    fake_models["almanac"] = 0.5
    current = train_versions(weeks[0], TrainingSettings(), ["almanac"], [], silent, [Task.NEXT])[:1]
    fake_models["almanac"] = skill
    assert (
        train_versions(weeks[1], TrainingSettings(), ["almanac"], current, silent, [Task.NEXT])[0].accepted == accepted
    )
