"""A simulated stadium's crowds in the published forecast, set against the profile, which knows nothing of them."""

from datetime import date

import numpy as np
import pytest

from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.ensemble.events import with_own_bands
from odpredict.ensemble.forecast import forecast
from odpredict.models.base import Prediction, Request
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

GAME_DAY = date(2024, 3, 26)


@pytest.fixture(scope="module")
def town():
    settings = {"network": {"timezone": "UTC", "interval_minutes": 30}, "feeds": {"counts_delay_minutes": 0}}
    simulator = Simulator(parse_settings(settings), 8, stadium=True)
    return simulator, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 27))


@pytest.mark.parametrize("task", Task)
def test_the_error_of_trips_from_and_to_the_venue_is_less_than_half_the_profiles(town, task):
    simulator, history = town
    clock, venue = simulator.clock, simulator.stadium.station
    (game,) = simulator.fixtures([GAME_DAY])
    errors = []
    for interval in range(clock.containing(game.start - 7200), clock.containing(game.end + 3600)):
        snapshot = Snapshot.of(history, interval if task == Task.NEXT else clock.issue_at("2024-03-25T05:00"))
        t = history.timeline.position(interval)
        made = forecast(snapshot, [], Request(task, np.array([t])))
        both = np.stack([made.od.mean[0], made.usual.od[0]]) - snapshot.actuals.od(t)
        errors += [both[:, venue], both[:, :, venue]]
    ours, profiles = np.sqrt(np.square(errors).mean(axis=(0, 2)))
    assert ours < profiles / 2


@pytest.mark.parametrize(("own", "published", "p90"), [(100, 100, 150), (100, 0, 0), (0, 9, 20)])
def test_a_models_own_band_follows_the_published_value_without_blowing_up(own, published, p90):
    cell = np.ones((1, 1, 2))
    specialist = Prediction(stations=own * cell, low=0 * cell, high=max(1.5 * own, 2) * cell)
    blended = Estimate(published * cell, cell, cell)
    assert with_own_bands(blended, specialist, np.ones((1, 1), bool)).p90[0, 0, 0] == p90
