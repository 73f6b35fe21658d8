"""Counts that cannot be true move no forecast, or else its run names the cause."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from odpredict.domain.events import Event, EventKind
from odpredict.domain.verdicts import SUSPECT, Reason
from odpredict.snapshot import Snapshot
from tests.support import feed_faults, published

ALL = slice(None)


def spoil_cell(value):
    def spoil(metro, day, hour, station):
        metro.counts[metro.at(day, hour), station, 0] = value

    return spoil


def accumulate(metro, day, _, station):
    metro.counts[metro.days(day), station] = metro.counts[metro.days(day), station].cumsum(axis=0)


def read_registers(metro, day, hour, station):
    accumulate(metro, day, hour, station)
    metro.counts[metro.days(day), station] += 40_000


def double(metro, day, _, station):
    metro.counts[metro.days(day), station] *= 2


def stamp_in_utc(metro, day, *_):
    counts = metro.counts[metro.days(day)]
    counts[:] = np.roll(counts, -16, axis=0)  # eight hours


def stick(metro, day, _, station):
    metro.counts[metro.hours(day, 8, 23), station] = metro.counts[metro.at(day, 8), station]


def swap(metro, day, *_):
    metro.counts[metro.days(day)] = metro.counts[metro.days(day), :, ::-1].copy()


def everywhere(spoil):
    return lambda metro, day, hour, _: spoil(metro, day, hour, ALL)


class Fault(NamedTuple):
    spoil: Callable
    reason: Reason
    word: str  # in the degraded run's reason
    shows_by: float = 7  # the hour: before it, one station's pattern is as likely a coincidence


FAULTS = {
    "999999": Fault(spoil_cell(999_999), Reason.IMPOSSIBLE, "impossibly"),
    "a spike": Fault(spoil_cell(120_000), Reason.SPIKE, "spike"),
    "one cumulative station": Fault(accumulate, Reason.CUMULATIVE, "cumulative", 9.5),
    "a cumulative day": Fault(everywhere(accumulate), Reason.CUMULATIVE, "cumulative"),
    "one register": Fault(read_registers, Reason.CUMULATIVE, "cumulative"),
    "a day of registers": Fault(everywhere(read_registers), Reason.CUMULATIVE, "cumulative"),
    "one doubled station": Fault(double, Reason.DOUBLED, "doubled", 10),
    "a doubled day": Fault(everywhere(double), Reason.DOUBLED, "doubled"),
    "a day in UTC": Fault(stamp_in_utc, Reason.TIME_SHIFTED, "UTC"),
    "a stuck counter": Fault(stick, Reason.STUCK, "stuck", 11),
    "swapped columns": Fault(swap, Reason.SWAPPED, "swapped", 9),
}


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


@pytest.mark.parametrize("seed", range(len(FAULTS) + 4))
def test_after_any_faults_a_forecast_is_as_on_clean_counts_or_is_degraded_with_the_cause(
    metro, clean_metro, versions, seed
):
    random, spoiled_days = np.random.default_rng(seed), {}
    names = [list(FAULTS)[seed % len(FAULTS)], *random.choice(list(FAULTS), 2).tolist()]
    for name, day in zip(names, random.choice(np.arange(11, 27), 3, replace=False).tolist(), strict=True):
        spoiled_days[day] = name, random.integers(14, 42) / 2
        FAULTS[name].spoil(metro, day, spoiled_days[day][1], random.integers(8))
    histories = metro.history(), clean_metro.history()
    for first, (_, hour) in spoiled_days.items():
        for day, now in ((first, hour + 0.5), (first, hour + 1.5), (first + 1, hour), (min(first + 7, 29), hour)):
            fault = FAULTS[spoiled_days.get(day, spoiled_days[first])[0]]
            if day not in spoiled_days or now >= fault.shows_by:
                spoiled, clean = (Snapshot.of(history, metro.interval(day, now)) for history in histories)
                ours, theirs = (published(versions, each).stations.mean for each in (spoiled, clean))
                if fault.word not in " ".join(feed_faults(spoiled)) and not is_close(ours, theirs):
                    # Saturdays are few and differ, so merely lacking the last one can move a forecast that much.
                    assert spoiled.timeline.weekday[spoiled.timeline.day[spoiled.now]] >= 5, (names, day, now)
                    lacking = clean_metro.copy()
                    lacking.counts[metro.days(first)] = np.nan
                    assert day > first
                    assert is_close(ours, published(versions, lacking.snapshot(day, now)).stations.mean)


@pytest.mark.parametrize("fault", ["a cumulative day", "a day of registers", "a doubled day", "a day in UTC"])
def test_every_issue_of_a_spoiled_morning_is_unmoved_or_degraded(metro, clean_metro, versions, fault):
    FAULTS[fault].spoil(metro, 21, 0, 0)
    histories = metro.history(), clean_metro.history()
    for issue in range(metro.interval(21, 6), metro.interval(21, 9)):
        snapshots = [Snapshot.of(history, issue) for history in histories]
        is_named = FAULTS[fault].word in " ".join(feed_faults(snapshots[0]))
        assert is_named or is_close(*(published(versions, each).stations.mean for each in snapshots))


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
