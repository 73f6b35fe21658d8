"""A simulated network whose counts a test may change, judged and forecast without a database."""

from dataclasses import dataclass, replace
from datetime import date, datetime

import numpy as np
import pytest

from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import Clock
from odpredict.domain.runs import Task
from odpredict.ensemble.selection import train_versions
from odpredict.ingest.quality.in_memory import with_verdicts
from odpredict.progress import silent
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Feed, History, Record, Snapshot, Timeline

FIRST, END = date(2024, 2, 12), date(2024, 3, 30)  # from a Monday to a Friday
SETTINGS = {
    "network": {"timezone": "Asia/Shanghai", "interval_minutes": 30, "service_start": "06:00", "service_end": "23:00"},
    "forecast": {"horizons": 2},
    "feeds": {"counts_delay_minutes": 0},
    "training": {"models": ["residual"], "residual": {"members": 1, "steps": 80}},
}


@dataclass
class Metro:
    """Times are written as the day of March and the hour: `12, 8.5` is 08:30 on the 12th."""

    clean: History
    counts: np.ndarray  # [T, N, 2]

    def copy(self):
        return Metro(self.clean, self.counts.copy())

    def interval(self, day, hour):
        return self.clean.timeline.clock.interval(datetime(2024, 3, day)) + int(2 * hour)

    def at(self, day, hour):
        return int(self.clean.timeline.position(self.interval(day, hour)))

    def hours(self, day, start, end):
        return slice(self.at(day, start), self.at(day, end))

    def days(self, first, last=None):
        return slice(self.at(first, 3), self.at((last or first) + 1, 3))

    def history(self, *, live=True, calendar=None, service_ends=None, stations=None, **changes):
        """`stations` has changes to their fields, by key."""
        settings, network = parse_settings(SETTINGS), self.clean.network
        clock, days = Clock(settings, service_ends), self.clean.timeline.days
        timeline = Timeline(clock, Calendar(settings.network, calendar or {}), [day.date for day in days])
        known = np.flatnonzero(~np.isnan(self.counts).all(axis=(1, 2)))
        steps = np.nan_to_num(np.rint(self.counts), nan=-1)
        records = [Record(int(timeline.interval[t]), steps[t, None]) for t in known]
        listed = tuple(replace(one, **(stations or {}).get(key, {})) for key, one in enumerate(network.stations))
        history = replace(
            self.clean,
            timeline=timeline,
            network=replace(network, stations=listed),
            gates=Feed(timeline, len(network), 0 if live else None, records),
            **changes,
        )
        return with_verdicts(history, timeline.calendar)

    def snapshot(self, day, hour, **options):
        return Snapshot.of(self.history(**options), self.interval(day, hour))


@pytest.fixture(scope="session")
def clean_metro():
    simulator = Simulator(parse_settings(SETTINGS), stations=8, trips_per_day=100_000)
    history = simulated_history(simulator, FIRST, END, feeds=["gates"])
    return Metro(history, history.gates.totals)


@pytest.fixture
def metro(clean_metro):
    return clean_metro.copy()


@pytest.fixture(scope="session")
def trained_on():
    """`trained_on(snapshot)` gives the versions of a short training."""

    def train(snapshot):
        settings = parse_settings(SETTINGS).training
        return train_versions(snapshot, settings, settings.models, [], silent, [Task.NEXT])

    return train


@pytest.fixture(scope="session")
def versions(clean_metro, trained_on):
    """From before Monday the 18th."""
    trained = trained_on(clean_metro.snapshot(18, 4, history_days=14))
    assert all(version.accepted for version in trained)
    return trained
