"""Whatever spoils a history, each forecast stays within 10% of the clean one, or is degraded with the true cause.

SPOILED_HISTORIES=300 tries so many.
"""

import os
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from odpredict.snapshot import Snapshot
from tests.quality.conftest import Metro
from tests.quality.spoiling import FAULTS
from tests.support import feed_faults, published

HISTORIES = int(os.environ.get("SPOILED_HISTORIES", len(FAULTS)))


@pytest.fixture(scope="module")
def busy_metro(clean_metro):
    """Like days differ by about 5%, and no count is so small that chance alone moves it by 10%."""
    random, timeline = np.random.default_rng(0), clean_metro.clean.timeline
    by_day = clean_metro.counts.reshape(len(timeline.days), -1, 8, 2)
    means = np.stack([np.nanmean(by_day[timeline.day_type == kind], axis=0) for kind in timeline.day_type])
    swings = gaussian_filter1d(random.normal(0, 0.08, by_day.shape), 2, axis=1)
    levels = np.exp(random.normal(0, 0.03, (len(by_day), 1, 8, 1)) + swings)
    counts = random.poisson(10 * means * levels) + 0 * by_day
    return Metro(clean_metro.clean, counts.reshape(clean_metro.counts.shape).astype(np.float32))


@pytest.fixture(scope="module")
def forecast_of(busy_metro, trained_on):
    versions = trained_on(busy_metro.snapshot(11, 4, history_days=14))
    assert all(version.accepted for version in versions)
    return lambda snapshot: published(versions, snapshot).stations.mean


@pytest.fixture(scope="module")
def clean_forecast(busy_metro, forecast_of):
    history = busy_metro.history()
    return cache(lambda issue: forecast_of(Snapshot.of(history, issue)))


def test_the_clean_history_degrades_no_forecast(busy_metro):
    history = busy_metro.history()
    issues = [busy_metro.interval(day, hour / 2) for day in range(11, 30) for hour in (*range(12, 19), 30, 44)]
    assert [fault for issue in issues for fault in feed_faults(Snapshot.of(history, issue))] == []


def test_the_forecast_follows_counts_that_show_no_fault(busy_metro, forecast_of, clean_forecast):
    """Or the bound would hold for nothing."""
    metro = busy_metro.copy()
    metro.counts[metro.days(19), 3] = 2 * metro.counts[metro.days(19), 3] + 1
    snapshot = metro.snapshot(19, 7)
    assert feed_faults(snapshot) == []
    assert (forecast_of(snapshot)[0, 3] > 1.2 * clean_forecast(snapshot.issue)[0, 3]).all()


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_each_forecast_is_within_a_tenth_of_the_clean_one_or_degraded_with_the_cause(
    busy_metro, forecast_of, clean_forecast, seed
):
    metro, random, words, times = busy_metro.copy(), np.random.default_rng(seed), {}, set()
    names = [list(FAULTS)[seed % len(FAULTS)], *random.choice(list(FAULTS), 2).tolist()]
    for name, day in zip(names, random.choice(np.arange(11, 27), 3, replace=False).tolist(), strict=True):
        hour, words[day] = random.integers(14, 42) / 2, FAULTS[name].word
        FAULTS[name].spoil(metro, day, hour, random.integers(8))
        times |= {(day, now) for now in (*np.arange(6, 11, 0.5), hour + 0.5, hour + 1, hour + 1.5)}
        times |= {(min(day + later, 29), now) for later in (1, 7) for now in (hour, random.integers(12, 45) / 2)}
    history = metro.history()
    for day, hour in sorted(times):
        snapshot = Snapshot.of(history, metro.interval(day, hour))
        reason = "; ".join(feed_faults(snapshot))
        if not any(word in reason for spoiled, word in words.items() if spoiled <= day):
            ours, clean = forecast_of(snapshot), clean_forecast(snapshot.issue)
            in_service = snapshot.timeline.in_service[snapshot.targets]
            np.testing.assert_allclose(
                ours[in_service], clean[in_service], rtol=0.1, err_msg=f"{day} at {hour}, {words}"
            )
