from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pytest

from odpredict.domain.events import Event, EventKind
from odpredict.models.residual.online_correction import ISSUES, LATER_HORIZONS, StationForecast, online_correction
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

NETWORK = {"timezone": "UTC", "interval_minutes": 30, "service_start": "07:00", "service_end": "19:00"}
STATIONS, USUAL, HORIZONS = 120, 400, 2
IS_BUSY = np.arange(STATIONS) % 2 == 0  # which the first feature tells


@pytest.fixture(scope="module")
def simulated():
    settings = parse_settings({"network": NETWORK, "forecast": {"horizons": 2}, "feeds": {"counts_delay_minutes": 0}})
    return simulated_history(Simulator(settings, STATIONS, 1000), date(2024, 3, 4), date(2024, 3, 6), feeds=["gates"])


def at(history, hour, *, excess=0, seed=0):
    """Counts are noise around USUAL, with `excess` more at the busy stations."""
    history = replace(history)
    mean = np.broadcast_to(USUAL + excess * IS_BUSY[:, None], history.gates.totals.shape)
    history.gates.totals[:] = np.random.default_rng(seed).poisson(mean)
    return Snapshot.of(history, history.timeline.clock.interval(datetime(2024, 3, 5, hour)))


def usual_forecast(snapshot):
    features = np.random.default_rng(snapshot.issue).normal(size=(STATIONS, 6))
    features[:, 0] = 4 * IS_BUSY - 2
    counts = np.full((HORIZONS, STATIONS, 2), USUAL, np.float32)
    return StationForecast(counts, np.ones_like(counts), features.astype(np.float16))


def corrected(snapshot, replay=usual_forecast):
    return online_correction(snapshot, usual_forecast(snapshot), replay)


@pytest.mark.parametrize("excess", [60, -60])
def test_an_error_that_like_stations_share_is_made_good_there_alone(simulated, excess):
    first, second = corrected(at(simulated, 15, excess=excess))
    np.testing.assert_allclose(first[IS_BUSY], excess, rtol=0.3)
    assert abs(first[~IS_BUSY]).max() < 0.15 * abs(excess)
    np.testing.assert_allclose(second, LATER_HORIZONS * first, rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_not_followed(simulated, seed):
    assert abs(corrected(at(simulated, 15, seed=seed))).mean() < 0.04 * USUAL**0.5


def test_one_interval_alone_counts_for_little(simulated):
    snapshot = at(simulated, 15)
    snapshot._history.gates.totals[snapshot.now - 1, IS_BUSY] += 60
    assert corrected(snapshot)[0, IS_BUSY].mean() < 4


@pytest.mark.parametrize(("hour", "replays"), [(7, 0), (9, 4), (18, ISSUES)])
def test_only_the_last_issues_of_today_are_replayed(simulated, hour, replays):
    snapshot, asked = at(simulated, hour), []
    corrected(snapshot, lambda then: asked.append(then.issue) or usual_forecast(then))
    assert asked == list(range(snapshot.issue - replays, snapshot.issue))


def test_missing_counts_are_no_errors(simulated):
    snapshot = at(simulated, 15)
    snapshot._history.gates.totals[:, IS_BUSY] = np.nan
    assert abs(corrected(snapshot)).max() < 3
    assert not corrected(at(simulated, 15, excess=60).without(["gates"])).any()


def test_what_a_listed_event_explains_is_not_learned(simulated):
    snapshot = at(simulated, 15, excess=60)
    start, end = snapshot.issue - ISSUES, snapshot.issue
    crowds = [Event(start, end, station, EventKind.CROWD) for station in np.flatnonzero(IS_BUSY).tolist()]
    assert abs(corrected(snapshot.under(crowds))).max() < 3
