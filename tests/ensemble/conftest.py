"""A small simulated network, and stand-in models whose forecasts a test chooses."""

from dataclasses import dataclass, replace
from datetime import date, datetime

import pytest

from odpredict.ensemble import entrants
from odpredict.models import profile, versions
from odpredict.models.base import Prediction, State
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

FIRST, END = date(2024, 3, 4), date(2024, 3, 30)


@pytest.fixture(scope="session")
def known_at():
    """What six stations, counted live and hourly from 07:00 to 19:00, knew at an hour of a day in March."""

    def snapshot(day, hour=12, *, last=END, changes=None, **options):
        network = {"timezone": "UTC", "interval_minutes": 60, "service_start": "07:00", "service_end": "19:00"}
        feeds = {"counts_delay_minutes": 0}
        simulator = Simulator(parse_settings({"network": network, "forecast": {"horizons": 2}, "feeds": feeds}), 6)
        stations = [replace(one, **(changes or {}).get(key, {})) for key, one in enumerate(simulator.network.stations)]
        simulator.network = replace(simulator.network, stations=tuple(stations))
        history = simulated_history(simulator, FIRST, min(last, date(2024, 3, day + 1)), **options)
        return Snapshot.of(history, simulator.clock.interval(datetime(2024, 3, day, hour)))

    return snapshot


@pytest.fixture
def fake_models(monkeypatch):
    """Name to behaviour. `fit` keeps the behaviour of the moment; a number is the share of the way to the truth."""
    behaviours, kept = {}, []

    @dataclass
    class Fake:
        name: str
        behaviour: object = None

        def fit(self, training):
            behaviours.setdefault("efforts", []).append((self.name, training.effort))
            return Fake(self.name, behaviours[self.name])

        def save(self):
            kept.append(self.behaviour)
            return State(config={"kept": len(kept) - 1})

        def load(self, state):
            return Fake(self.name, kept[state.config["kept"]] if "kept" in state.config else behaviours[self.name])

        def predict(self, snapshot, request):
            usual, t = profile.predict(snapshot, request.targets), request.targets
            if callable(self.behaviour):
                return self.behaviour(usual)
            both = (usual.od, snapshot.actuals.od(t)), (usual.stations, snapshot.actuals.counts(t))
            return Prediction(*((ours + self.behaviour * (truth - ours)).clip(0) for ours, truth in both))

        def as_challenger(self):
            return self

        as_incumbent = as_challenger

    monkeypatch.setattr(versions, "model_class", Fake)
    monkeypatch.setattr(entrants, "model_class", Fake)
    return behaviours
