from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pytest

from odpredict.features.augmentation import TURNS, days_left_out
from odpredict.models.bias_correction import GAIN, LARGEST_ERROR, BiasCorrection
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

NETWORK = {"timezone": "UTC", "interval_minutes": 60, "service_start": "07:00", "service_end": "19:00"}


def at_noon(day, first=date(2024, 3, 4), **options):
    settings = parse_settings({"network": NETWORK, "forecast": {"horizons": 2}})
    history = simulated_history(Simulator(settings, 4, 400_000), first, date(2024, 3, day + 1), **options)
    return Snapshot.of(history, history.timeline.clock.interval(datetime(2024, 3, day, 12)))


def dates(snapshot, t):
    return sorted({snapshot.timeline.days[day].date.day for day in snapshot.timeline.day[t]})


@pytest.mark.parametrize(("today", "replayed"), [(18, [14, 15]), (16, [10]), (6, [5]), (5, [])])
def test_the_last_days_of_the_same_kind_are_replayed_but_never_the_very_first(today, replayed):
    snapshot, asked = at_noon(today), []
    factors = BiasCorrection(snapshot, 2).on_counts(lambda t: asked.append(t) or snapshot.counts(t))
    assert dates(snapshot, np.array(asked, int)) == replayed
    np.testing.assert_array_equal(factors, np.ones((2, 4, 2)))


@pytest.mark.parametrize(("truth", "error"), [(1.1, 0.1), (0.9, -0.1), (5, LARGEST_ERROR)])
def test_part_of_a_station_s_lasting_error_is_made_good(truth, error):
    snapshot = at_noon(14)
    factors = BiasCorrection(snapshot, 2).on_counts(lambda t: snapshot.counts(t) / np.array([[truth], [1], [1], [1]]))
    np.testing.assert_allclose(factors[:, 0] - 1, GAIN * error, rtol=0.05)
    np.testing.assert_array_equal(factors[:, 1:], 1)


def test_a_pair_s_error_is_shared_with_its_origin_and_its_destination():
    snapshot, truth = at_noon(14), np.ones((4, 4))
    truth[0, 1] = 1.2
    factors = BiasCorrection(snapshot, 2).on_trips(lambda t: snapshot.od(t) / truth)[0]
    assert factors[0, 1] > max(factors[0, 2], factors[2, 1]) and min(factors[0, 2], factors[2, 1]) > 1
    assert factors[2, 3] == 1


def test_a_missing_count_is_no_error():
    snapshot = at_noon(14, feeds=["gates"])
    forecasts = snapshot.counts(np.arange(len(snapshot.timeline)))
    snapshot._history.gates.totals[:, 0] = np.nan
    np.testing.assert_array_equal(BiasCorrection(snapshot, 2).on_counts(forecasts.__getitem__), 1)


def test_a_replay_knows_only_what_was_known_then_and_is_still_within_the_history():
    snapshot = at_noon(20)
    snapshot = Snapshot.of(replace(snapshot._history, history_days=7), snapshot.issue)
    replay = snapshot.replay(snapshot.now - 24)
    assert dates(snapshot, snapshot.past.has_counts) == list(range(12, 20))
    assert dates(snapshot, replay.past.has_counts) == list(range(12, 19))


@pytest.mark.parametrize("seed", range(5))
def test_every_turn_leaves_a_training_day_three_like_days_and_never_itself(seed):
    snapshot, random = at_noon(20), np.random.default_rng(seed)
    t = random.choice(np.flatnonzero(snapshot.past.has_counts & (snapshot.timeline.slot == 6)))
    timeline, pasts = snapshot.timeline, []
    works = timeline.day_type[timeline.day] == 0
    for turn in range(TURNS):
        known = snapshot.training_view(t, days_left_out(snapshot, timeline.day[t], turn, random)).past.has_counts
        assert not known[t] and len(dates(snapshot, known & (works == works[t]))) >= 3
        pasts.append(tuple(dates(snapshot, known)))
    assert len(pasts[0]) == 15 and len(set(pasts)) >= 4
