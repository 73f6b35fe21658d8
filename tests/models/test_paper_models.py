import json
from dataclasses import replace
from datetime import date, datetime
from functools import partial

import numpy as np
import pytest
import torch

from odpredict.domain.events import Event
from odpredict.domain.network import Link, Network, Station
from odpredict.errors import SettingsError, TooLittleHistory
from odpredict.features.context import recent, trips_so_far
from odpredict.features.external import EXTERNAL_FACTORS, external_factors
from odpredict.features.neighbours import link_counts
from odpredict.features.patterns import daily_and_weekly, nearest_days
from odpredict.models import paper_model, profile
from odpredict.models.base import Split, Training
from odpredict.models.hybrid_glm.model import HybridGlm
from odpredict.models.paper_model import Standardiser
from odpredict.models.pianet.model import Pianet
from odpredict.settings import parse_settings
from odpredict.settings.training import TrainingSettings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import FACTORS, Snapshot, Weather
from tests.support import predicted

FIRST, END = date(2024, 3, 4), date(2024, 3, 13)
NOON = datetime(2024, 3, 12, 12)  # a Tuesday
both = pytest.mark.parametrize("kind", [Pianet, HybridGlm])


def history(*, stations=6, end=END, delays=None, horizons=2, trips=None, **options):
    network = {"timezone": "UTC", "interval_minutes": 60, "service_start": "07:00", "service_end": "19:00"}
    feeds = {"counts_delay_minutes": 0} if delays is None else delays
    settings = parse_settings({"network": network, "forecast": {"horizons": horizons}, "feeds": feeds})
    return simulated_history(Simulator(settings, stations, trips), FIRST, end, **options)


def at(known, moment=NOON):
    return Snapshot.of(known, known.timeline.clock.interval(moment))


def fit(kind, snapshot, *, issues=24, seed=0, minutes=20, **options):
    """No validation days, so that the few steps' state is the one that is kept."""
    t = np.flatnonzero(snapshot.timeline.in_service & snapshot.past.has_counts)[-issues:]
    options = kind.options_type(**{"steps": 4, "batch_size": 4} | options)
    return kind.fit(Training(snapshot, Split(t, t[:0]), options, max_minutes=minutes, seed=seed))


def values(model, snapshot):
    prediction = predicted(model, snapshot)
    return prediction.od if model.name == "pianet" else prediction.stations


def usual(kind, snapshot):
    prediction = profile.predict(snapshot, snapshot.targets)
    return prediction.od if kind is Pianet else prediction.stations


@pytest.fixture(scope="module")
def trained():
    return {kind: fit(kind, at(history())) for kind in (Pianet, HybridGlm)}


@both
def test_an_untrained_network_gives_the_profile(kind):
    snapshot = at(history())
    untrained = kind(kind.options_type(bias_correction=False), snapshot.network.ids, 2, kind.FEATURES).eval()
    np.testing.assert_allclose(values(untrained, snapshot), usual(kind, snapshot), atol=1e-3)


@both
def test_a_stored_version_and_the_same_seed_give_the_same_forecast(kind, trained):
    snapshot, version = at(history()), trained[kind].save()
    loaded = kind.load(version._replace(config=json.loads(json.dumps(version.config))))
    forecast = values(trained[kind], snapshot)
    np.testing.assert_array_equal(values(loaded, snapshot), forecast)
    np.testing.assert_array_equal(values(fit(kind, snapshot), snapshot), forecast)
    assert not np.array_equal(values(fit(kind, snapshot, seed=1), snapshot), forecast)


@both
def test_the_model_that_is_judged_has_not_learned_from_the_validation_days(kind):
    snapshot = at(history())
    t = np.flatnonzero(snapshot.timeline.in_service & snapshot.past.has_counts)[-36:]
    refitted, plain = (
        kind.fit(Training(snapshot, Split(t[:24], t[24:]), kind.options_type(steps=4, refit=refit)))
        for refit in (True, False)
    )
    np.testing.assert_array_equal(values(refitted.as_challenger(), snapshot), values(plain, snapshot))
    assert not np.array_equal(values(kind.load(refitted.save()), snapshot), values(plain, snapshot))


@both
def test_a_forecast_heeds_the_newest_counts_and_none_after_them(kind, trained):
    def with_doubled(hours):
        known = history()
        known.gates.totals[at(known).now + np.array(hours)] *= 2
        return values(trained[kind], at(known))

    forecast = values(trained[kind], at(history()))
    np.testing.assert_array_equal(with_doubled([0, 1, 2]), forecast)
    assert not np.array_equal(with_doubled([-1]), forecast)


@both
def test_an_outage_of_every_live_feed_leaves_a_forecast_near_the_profile(kind, trained):
    snapshot = at(history(feeds=("gates", "cards"))).without(["gates"])
    assert values(trained[kind], snapshot).sum() == pytest.approx(usual(kind, snapshot).sum(), rel=0.1)


@both
@pytest.mark.parametrize("delays", [{}, {"cards_delay_minutes": 120}], ids=["nightly", "live cards"])
def test_a_site_with_cards_alone_a_closure_and_a_missing_day_trains(kind, delays):
    start = at(history()).issue - 48
    known = history(delays=delays, feeds=("cards",), events=[Event(start, start + 30, 0, "closed")])
    known.cards.parts[known.timeline.day == 5] = 0
    snapshot = at(known)
    forecast = values(fit(kind, snapshot, issues=48), snapshot)
    assert forecast.min() >= 0
    assert forecast.sum() == pytest.approx(usual(kind, snapshot).sum(), rel=0.2)


def test_a_site_with_entries_only_gets_no_exits():
    known = history(feeds=("gates",))
    known.gates.totals[..., 1] = np.nan
    snapshot = at(known)
    forecast = values(fit(HybridGlm, snapshot), snapshot)
    assert np.isfinite(forecast[..., 0]).all() and np.isnan(forecast[..., 1]).all()


@both
def test_stations_are_matched_by_id_and_not_by_place(kind):
    options = {"kernel": 3} if kind is Pianet else {}
    known, order = history(feeds=("gates", "cards")), np.array([3, 0, 5, 1, 4, 2])
    model = fit(kind, at(known), **options)
    before = values(model, at(known))

    moved = history(feeds=("gates", "cards"))
    moved = replace(moved, network=Network(tuple(known.network.stations[key] for key in order)))
    for feed in (moved.gates, moved.cards):
        feed.totals = feed.totals[:, order]
    for cells in moved.cells.of(moved.timeline.interval[moved.cards.has_od].tolist()):
        for end in ("origin", "destination"):
            cells[end] = np.argsort(order)[cells[end]]
    expected = before[:, order][:, :, order] if kind is Pianet else before[:, order]
    np.testing.assert_allclose(values(model, at(moved)), expected, rtol=1e-3, atol=1e-3)


def test_a_station_added_after_training_is_served_by_pianet_and_left_to_others_by_the_glm(trained):
    grown = at(history(stations=7))
    assert np.isfinite(values(trained[Pianet], grown)).all()
    assert np.isnan(values(trained[HybridGlm], grown)).any(axis=(0, 2)).tolist() == [False] * 6 + [True]


@pytest.mark.parametrize(("kind", "options"), [(Pianet, {"ablation": "D"}), (HybridGlm, {"ablation": "NoIA"})])
def test_the_literal_forms_train_for_the_steps_that_are_set_and_forecast(kind, options):
    snapshot = at(history())
    model = kind.load(fit(kind, snapshot, literal=True, steps=2, **options).save())
    assert not model.options.relative and model.options.schedule == "paper" and model.plan(100).steps == 2
    assert values(model, snapshot).min() >= 0
    model.options = kind.options_type(literal=True, batch_size=10)
    assert model.plan(100).steps == 200 * 10
    model.options = kind.options_type(literal=True, batch_size=10, epochs=3)
    assert model.plan(100).steps == 3 * 10


def test_with_plain_counts_the_glm_starts_no_worse_than_a_forecast_of_zero():
    known = history(feeds=("gates",))
    known.gates.totals[:, 0] *= 100
    snapshot = at(known)
    forecast = values(fit(HybridGlm, snapshot, relative=False, bias_correction=False, steps=1), snapshot)
    assert (forecast <= 2 * np.nanmax(known.gates.totals, axis=0)).all()


@both
def test_examples_that_do_not_fit_in_memory_can_be_streamed(kind, monkeypatch):
    snapshot, seen = at(history()), []
    monkeypatch.setattr(paper_model, "MOST_BYTES", 1)
    monkeypatch.setattr(kind, "vary", lambda _, example, __: seen.append(example["actual"].tobytes()) or example)
    for stream, expected in ((False, 1), (True, 8)):
        seen.clear()
        fit(kind, snapshot, issues=8, steps=2, stream=stream)
        assert len(set(seen)) == expected


@both
def test_the_forecast_of_several_members_is_their_mean(kind):
    snapshot = at(history())
    model = kind.load(fit(kind, snapshot, members=2, bias_correction=False).save())
    together, own = values(model, snapshot), []
    for network in list(model.networks):
        model.networks = torch.nn.ModuleList([network])
        own.append(values(model, snapshot))
    assert not np.array_equal(*own)
    np.testing.assert_allclose(together, np.mean(own, axis=0), atol=0.05)


@both
def test_the_bias_correction_follows_what_the_last_days_got_wrong(kind):
    known = history(trips=200_000)
    is_late = known.timeline.ordinal[known.timeline.day] >= NOON.toordinal() - 1
    known.gates.totals[is_late] *= 2
    for cells in known.cells.of(known.timeline.interval[is_late & known.cards.has_od].tolist()):
        cells["trips"] *= 2
    snapshot = at(known)
    plain, corrected = (
        values(kind(kind.options_type(bias_correction=on), snapshot.network.ids, 2, kind.FEATURES).eval(), snapshot)
        for on in (False, True)
    )
    assert corrected.sum() > 1.05 * plain.sum()


def test_pianet_heeds_todays_trips_once_live_cards_have_delivered_them():
    def with_tripled(hours_ago):
        known = history(delays={"counts_delay_minutes": 0, "cards_delay_minutes": 60})
        for cells in known.cells.of([at(known).issue - hours_ago]) if hours_ago else ():
            cells["trips"][(cells["origin"] == 0) & (cells["destination"] == 1)] *= 3
        return at(known)

    plain, not_due, due = map(with_tripled, (0, 1, 3))
    model = fit(Pianet, plain)
    np.testing.assert_array_equal(values(model, not_due), values(model, plain))
    assert not np.array_equal(values(model, due), values(model, plain))
    assert np.argwhere(trips_so_far(due) > trips_so_far(plain)).tolist() == [[0, 0, 1], [1, 0, 1], [2, 1, 0], [3, 1, 0]]


@pytest.mark.parametrize(("like_days", "days_ago"), [(True, [4, 1]), (False, [2, 1])])
def test_the_glm_looks_back_as_many_days_and_weeks_as_are_set(like_days, days_ago):
    snapshot = at(history())
    patterns = daily_and_weekly(snapshot, snapshot.targets[:1], 2, 2, like_days=like_days)[:, 0]
    np.testing.assert_allclose(patterns[[0, 1, 3]], snapshot.counts(snapshot.now - 24 * np.array([*days_ago, 7])))
    assert np.isnan(patterns[2]).all()
    options = {"daily": 2, "weekly": 2, "temporal_layers": 1, "flatten": True, "like_days": like_days}
    assert np.isfinite(values(fit(HybridGlm, snapshot, steps=1, **options), snapshot)).all()


def test_literal_sets_the_papers_defaults_and_leaves_other_settings_standing():
    settings = TrainingSettings(pianet={"literal": True, "kernel": 5}).of("pianet")
    assert (settings.kernel, settings.batch_size, settings.learning_rate, settings.like_days) == (5, 16, 0.001, False)
    with pytest.raises(SettingsError, match=r"training\.pianet"):
        parse_settings({"network": {"timezone": "UTC"}, "training": {"pianet": {"literal": "perhaps"}}})


@both
def test_a_version_gives_the_horizons_that_it_has_and_no_opinion_on_the_rest(kind, trained):
    fewer, same, more = (values(trained[kind], at(history(horizons=horizons))) for horizons in (1, 2, 5))
    np.testing.assert_array_equal(fewer, same[:1])
    np.testing.assert_array_equal(more[:2], same)
    assert len(more) == 5 and np.isnan(more[2:]).all()


@both
def test_a_history_with_nothing_to_learn_from_is_refused(kind):
    with pytest.raises(TooLittleHistory):
        fit(kind, at(history(), datetime(2024, 3, 4, 7)))


def test_a_monday_looks_back_at_workdays_or_literally_at_the_weekend():
    snapshot = at(history(), datetime(2024, 3, 11, 12))
    days, monday = snapshot.timeline.days, snapshot.timeline.day[snapshot.now]
    for like, expected in ((True, [8, 7, 6]), (False, [10, 9, 8])):
        found = nearest_days(snapshot, monday, snapshot.past.has_od, like=like)
        assert [days[day].date.day for day in found[:3]] == expected


def test_the_recent_intervals_end_where_the_feeds_delay_begins():
    snapshot = at(history(delays={"counts_delay_minutes": 15}))
    assert (recent(snapshot, 2) - snapshot.now).tolist() == [-3, -2]


def test_a_station_without_links_is_joined_to_the_two_nearest():
    known = history(stations=4)
    stations = tuple(Station(str(key), "", 50, east) for key, east in enumerate([0.0, 0.1, 0.2, 0.19]))
    known = replace(known, network=Network(stations, (Link(0, 1), Link(1, 0), Link(1, 2, "a"), Link(1, 2, "b"))))
    assert link_counts(at(known)).tolist() == [[0, 1, 0, 0], [1, 0, 2, 1], [0, 0, 0, 1], [0, 1, 1, 0]]


def test_without_a_map_neighbours_are_the_stations_whose_counts_move_together():
    known = history(feeds=("gates",))
    known = replace(known, network=Network(tuple(Station(name, name) for name in known.network.ids)))
    known.gates.totals[:] = np.random.default_rng(0).poisson(50, (len(known.timeline), 2, 2))[:, [0, 1, 0, 1, 0, 1]]
    assert link_counts(at(known))[:2].tolist() == [[0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 1]]


def test_observed_weather_gives_the_latest_hour_and_the_extremes_so_far():
    known = history()
    hours = known.timeline.epoch(at(known).now + np.array([-2, -1, 0]))
    observed = np.full((3, len(FACTORS)), np.nan)
    observed[:, FACTORS.index("temperature_c")], observed[:, FACTORS.index("pm25")] = [5, 8, 30], [10, 20, 99]
    known = replace(known, weather=Weather(hours, hours + 3600, observed))
    snapshot = at(known)
    factors = dict(zip(EXTERNAL_FACTORS, external_factors(snapshot, snapshot.targets)[0], strict=True))
    given = {name: value for name, value in factors.items() if not np.isnan(value)}
    assert (len(factors), given) == (11, {"highest_temperature": 8, "lowest_temperature": 5, "pm25": 20, "holiday": 0})


def test_a_factor_that_training_never_saw_vary_stays_masked():
    standardiser = Standardiser(3)
    standardiser.learn(torch.tensor([[0.0, torch.nan, 7.0], [4.0, torch.nan, 7.0]]))
    assert standardiser(torch.tensor([[4.0, 50.0, 9.0], [torch.nan, 1.0, 1.0]])).tolist() == [[1, 0, 0], [0, 0, 0]]


def test_with_weather_the_glm_beats_itself_without_on_rainy_hours():
    known = history(end=date(2024, 4, 29), trips=60_000, feeds=("gates", "weather"))
    snapshot, timeline = at(known, datetime(2024, 4, 8, 5)), known.timeline
    later = np.flatnonzero(timeline.in_service & snapshot.actuals.has_counts & (timeline.interval > snapshot.issue))
    rainy = later[snapshot.actuals.weather(later)[:, FACTORS.index("precipitation_mm")] > 0]
    errors = {}
    for ablation in ("none", "NoE"):
        model = fit(HybridGlm, snapshot, issues=400, steps=500, batch_size=16, ablation=ablation, bias_correction=False)
        forecasts = [values(model, snapshot.at(timeline.interval[t]))[0] for t in rainy]
        errors[ablation] = np.sqrt(np.mean((forecasts - snapshot.actuals.counts(rainy)) ** 2))
    assert len(rainy) >= 20
    assert errors["none"] < 0.95 * errors["NoE"]  # six seeds gave 0.85 to 0.92


@pytest.mark.parametrize(("literal", "threads"), [(False, 1), (True, 2)])
def test_only_a_literal_form_uses_more_than_one_thread(literal, threads, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    seen, forward, snapshot = set(), Pianet.forward, at(history())
    monkeypatch.setattr(Pianet, "forward", lambda *given: seen.add(torch.get_num_threads()) or forward(*given))
    values(fit(Pianet, snapshot, literal=literal, steps=1), snapshot)
    assert (seen, torch.get_num_threads()) == ({threads}, 2)
