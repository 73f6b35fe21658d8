"""Counts that cannot be true are found, and left out."""

import numpy as np
import pytest

from odpredict.domain.events import Event, EventKind
from odpredict.domain.verdicts import SUSPECT, Reason
from odpredict.snapshot import Snapshot
from tests.quality.spoiling import ALL, FAULTS, accumulate, spoil_cell
from tests.support import feed_faults, published


def suspect_reasons(snapshot):
    return {verdict.reason for verdict in snapshot.verdicts("gates")} & SUSPECT.keys()


def is_close(ours, clean):
    """Within 10%, and five passengers for the smallest counts."""
    return (abs(ours - clean) <= 0.1 * clean + 5).all()


def test_clean_counts_are_all_believed_and_nearly_all_learned(metro):
    snapshot, t = metro.snapshot(30, 4), np.arange(metro.at(1, 3), metro.at(29, 23))
    np.testing.assert_array_equal(snapshot.counts(t), metro.counts[t])
    assert np.isnan(snapshot.past.counts(t)).mean() < 0.05  # one day of heavy rain is odd


def test_even_counts_are_not_doubled_at_a_station_that_reports_estimates_or_far_above_twice_the_usual(metro):
    metro.counts[:, 2] = 100
    metro.counts[metro.hours(19, 10, 22), 3] *= 30
    assert suspect_reasons(metro.snapshot(30, 4)) == set()


def test_counts_that_are_rounded_are_not_doubled_on_a_busy_day(metro):
    metro.counts[metro.days(19)] *= 2
    metro.counts[:] = metro.counts.round(-1)
    assert suspect_reasons(metro.snapshot(30, 4)) == set()


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_kept_from_inputs_and_scores(metro, clean_metro, fault):
    spoil, reason, *_ = FAULTS[fault]
    spoil(metro, 19, 12, 3)
    snapshot, t = metro.snapshot(20, 4), np.arange(len(metro.counts))
    assert reason in suspect_reasons(snapshot)
    spoiled = (abs(metro.counts - clean_metro.counts) > 0.2 * clean_metro.counts + 20) & snapshot.timeline.in_service[
        :, None, None
    ]
    assert np.isnan(snapshot.counts(t)[spoiled]).all()
    assert np.isnan(snapshot.actuals.counts(t)[spoiled]).all()


def test_a_doubt_names_its_counts_and_ends_with_the_first_odd_one(metro):
    metro.counts[metro.hours(19, 6, 7), 3] *= 2
    metro.counts[metro.at(19, 7), 3] += metro.counts[metro.at(19, 7), 3] % 2 == 0
    name = metro.clean.network.stations[3].name
    assert feed_faults(metro.snapshot(19, 7)) == [
        f"the live gate counts of {name} from 2024-03-19 06:00 look as if they are doubled, and are followed meanwhile"
    ]
    assert feed_faults(metro.snapshot(19, 7.5)) == []


def test_a_station_that_always_reports_one_value_is_not_stuck(metro):
    metro.counts[:, 3] = 245
    metro.counts[metro.at(18, 12), 3] = 999_999
    history = metro.history()
    assert not any(feed_faults(Snapshot.of(history, metro.interval(19, hour))) for hour in (12, 12.5, 13, 13.5))


def test_a_fault_at_one_station_does_not_silence_a_leap_at_another(metro):
    metro.counts[metro.at(19, 12), 2:4, 0] = 999_999, 20_000
    impossible, leap = feed_faults(metro.snapshot(19, 12.5))
    assert "impossibly" in impossible and "spike" in leap


def test_a_forecast_says_so_if_a_suspect_day_was_much_of_its_usual(metro):
    for day in (13, 16):
        metro.counts[metro.days(day)] *= 2
    assert feed_faults(metro.snapshot(20, 12)) == []
    [on_saturday] = feed_faults(metro.snapshot(23, 12))
    assert "2024-03-16" in on_saturday and "doubled" in on_saturday


def test_a_leap_is_left_out_until_the_next_interval_settles_it(metro, clean_metro, versions):
    metro.counts[metro.at(19, 12), 3, 0] = 20_000
    snapshot = metro.snapshot(19, 12.5)
    [fault] = feed_faults(snapshot)
    assert "spike" in fault
    assert is_close(*(published(versions, each).stations.mean for each in (snapshot, clean_metro.snapshot(19, 12.5))))
    assert list(feed_faults(metro.snapshot(19, 13))) == []


def test_a_listed_crowd_explains_a_leap(metro):
    metro.counts[metro.at(19, 21), 3, 0] = 60_000
    game = Event(metro.interval(19, 18), metro.interval(19, 21), 3, EventKind.CROWD)
    assert suspect_reasons(metro.snapshot(20, 4)) == {Reason.SPIKE}
    assert suspect_reasons(metro.snapshot(20, 4, events=[game])) == set()


@pytest.mark.parametrize("day", [4, 5, 9, 16])
def test_a_fault_on_one_of_the_first_days_of_its_type_does_not_reach_the_profile(metro, day):
    metro.counts[: metro.at(4, 3)] = np.nan
    clean_metro = metro.copy()
    metro.counts[metro.at(day, 12), 3, 0] = 50_000
    ours, clean = (published([], each.snapshot(day + 14 - 7 * (day > 15), 12)).usual for each in (metro, clean_metro))
    assert ours.stations[0, 3, 0] == pytest.approx(clean.stations[0, 3, 0], rel=0.2)


def test_a_training_on_spoiled_days_forecasts_as_one_on_clean_days(metro, clean_metro, trained_on, versions):
    spoil_cell(999_999)(metro, 12, 12, 3)
    accumulate(metro, 7, 0, ALL)
    ours = published(trained_on(metro.snapshot(18, 4, history_days=14)), metro.snapshot(19, 12))
    assert ours.model == "blend"
    assert is_close(ours.stations.mean, published(versions, clean_metro.snapshot(19, 12)).stations.mean)


def test_a_verdict_rests_on_no_later_count(metro):
    """So a live forecast and its backfill agree."""
    for seed, (spoil, *_) in enumerate(FAULTS.values()):
        whole, hour = metro.copy(), np.random.default_rng(seed).integers(14, 44) / 2
        spoil(whole, 19, hour - 0.5, 3)
        live = whole.copy()
        live.counts[live.at(19, hour) :] = np.nan
        found = [each.snapshot(19, hour) for each in (whole, live)]
        np.testing.assert_array_equal(*(each.counts(np.arange(each.now)) for each in found))
        assert list(feed_faults(found[0])) == list(feed_faults(found[1]))
