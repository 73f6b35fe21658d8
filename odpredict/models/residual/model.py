"""The residual model: a few networks for stations and a few for pairs, averaged. Here it is trained and stored."""

import tomllib
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import nn

from odpredict.features import cold_start
from odpredict.features.arrays import filled, weighted_mean
from odpredict.features.catalogue import Group
from odpredict.features.other_days import OTHER_DAYS
from odpredict.features.pairs import TRIPS_TODAY, USUAL_TRIPS
from odpredict.features.stations import STATIONS
from odpredict.models.base import Model, Prediction, Request, State, Training
from odpredict.models.devices import one_thread
from odpredict.models.residual.forecasting import Forecaster, affordable_pair_networks
from odpredict.models.residual.inputs import Features, Inputs
from odpredict.models.residual.learners import Learner
from odpredict.models.residual.networks import PairNetwork, StationNetwork
from odpredict.models.residual.preparing import Preparation
from odpredict.models.residual.trees import Trees
from odpredict.models.training import Trainer
from odpredict.snapshot import Snapshot

FINEST_MINUTES = 10  # an interval this short is not divided into steps


@dataclass
class Residual(Model):
    forecaster: Forecaster
    device: str = "cpu"
    shortfall: str | None = None
    name = "residual"

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        return self.forecaster.forecast(snapshot)

    def as_challenger(self) -> Self:
        """Only the networks that never saw the validation days."""
        return self._only(slice(1))

    def as_incumbent(self) -> Self:
        """One network of each kind that saw all days."""
        return self._only(slice(-1, None))

    def _only(self, members: slice) -> Self:
        every = self.forecaster
        return replace(self, forecaster=Forecaster(every.inputs, every.stations[members], every.pairs[members]))

    @classmethod
    @one_thread()
    def fit(cls, training: Training) -> Self:
        options, trees = training.options, None
        import_module("torch._dynamo")  # the first optimiser would, and spend seconds of a short budget on it
        trainer = Trainer(cls.name, training)
        preparation = Preparation(training, inputs := _inputs(training), trainer)
        stations, pairs = preparation.for_stations(), preparation.for_pairs()
        learners: list[Learner] = [stations, pairs] if pairs else [stations]
        most_pairs = affordable_pair_networks(len(inputs.stations), inputs.horizons)
        rounds = [
            one for member in range(options.members) for one in learners if one is stations or member <= most_pairs
        ]
        for done, learner in enumerate(rounds):
            if done == len(learners) and options.trees:
                trees = Trees.fit(stations.examples, options.trees, training.seed, trainer)
            learner.add_network(trainer, options.steps, 1 / max(len(learners) - done, 1), (done, len(rounds)))
        training.progress(f"training {cls.name}", 1)
        forecaster = Forecaster(inputs, stations.networks, pairs.networks if pairs else [], trees)
        return cls(forecaster, trainer.device.type, trainer.shortfall())

    def save(self) -> State:
        inputs, trees, networks = self.forecaster.inputs, self.forecaster.trees, _networks(self.forecaster)
        tensors = networks.state_dict() | {"hops": inputs.hops, "sizes": inputs.sizes}
        config = {
            "stations": inputs.stations,
            "horizons": inputs.horizons,
            "members": {"stations": len(self.forecaster.stations), "pairs": len(self.forecaster.pairs)},
            "features": {kind: [*scales.items()] for kind, scales in inputs.features._asdict().items()},
            "shortfall": self.shortfall,
        }
        return State(safetensors.torch.save(tensors | ({"trees": trees.save()} if trees else {})), config, self.device)

    @classmethod
    def load(cls, state: State) -> Self:
        config, tensors = state.config, safetensors.torch.load(state.weights)
        features = Features(**{kind: dict(scales) for kind, scales in config["features"].items()})
        inputs = Inputs(features, config["horizons"], config["stations"], tensors.pop("hops"), tensors.pop("sizes"))
        width = {name.removesuffix(".weight"): weights.shape[-1] for name, weights in tensors.items()}
        shape, members = (width["stations.0.encoder.read"], len(inputs.stations), inputs.horizons), config["members"]
        stations = [StationNetwork(*shape, width["stations.0.days.of_day"]) for _ in range(members["stations"])]
        pairs = [PairNetwork(*shape, width["pairs.0.read"]) for _ in range(members["pairs"])]
        trees = Trees.load(tensors.pop("trees")) if "trees" in tensors else None
        _networks(forecaster := Forecaster(inputs, stations, pairs, trees)).eval().load_state_dict(tensors)
        return cls(forecaster, state.device)

    @classmethod
    def upgrade(cls, state: State) -> State:
        """Format 2 did not name its features. Only the width of its first layer tells whether it had fine counts."""
        features = tomllib.loads(Path(__file__).with_name("format_2.toml").read_text())
        width = safetensors.torch.load(state.weights)["stations.0.encoder.read.weight"].shape[1]
        if width == features["width_without_fine_counts"] + features["width_a_horizon"] * state.config["horizons"]:
            features["stations"] = [one for one in features["stations"] if "step" not in one[0]]
        return state._replace(config=state.config | {"features": {kind: features[kind] for kind in Features._fields}})


def _inputs(training: Training) -> Inputs:
    snapshot, t = training.snapshot, training.split.train
    counts = snapshot.past.counts(t[:: len(t) // 500 + 1]).swapaxes(1, 2).reshape(-1, len(snapshot.network))
    sizes = torch.from_numpy(filled(weighted_mean(np.ones(len(counts)), counts)))
    unused = None if snapshot.timeline.clock.minutes > FINEST_MINUTES else Group.FINE_COUNTS
    features = Features(*(kind.scales(without=unused) for kind in (STATIONS, OTHER_DAYS, USUAL_TRIPS, TRIPS_TODAY)))
    return Inputs(features, len(snapshot.targets), snapshot.network.ids, torch.tensor(cold_start.hops(snapshot)), sizes)


def _networks(forecaster: Forecaster) -> nn.ModuleDict:
    return nn.ModuleDict({"stations": nn.ModuleList(forecaster.stations), "pairs": nn.ModuleList(forecaster.pairs)})
