"""The residual model: a few networks for stations and a few for pairs, averaged."""

import time
from copy import copy
from dataclasses import replace
from importlib import import_module
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from odpredict.domain.axes import Position
from odpredict.features import cold_start
from odpredict.features.arrays import filled, weighted_mean
from odpredict.features.augmentation import Augmentation
from odpredict.models.base import Model, Prediction, Request, State, Training
from odpredict.models.residual.bias_correction import BiasCorrection
from odpredict.models.residual.day_inputs import day_inputs
from odpredict.models.residual.layout import Layout
from odpredict.models.residual.networks import PairNetwork, RingAttention, StationNetwork
from odpredict.models.residual.pair_inputs import PairWindow
from odpredict.models.residual.preparing import Preparation
from odpredict.models.residual.station_inputs import Today, station_inputs
from odpredict.models.residual.trees import SHARE, Trees
from odpredict.models.training import Trainer
from odpredict.snapshot import Snapshot

MOST_PAIR_PASSES = 1e6  # pairs times horizons times networks, in a forecast
MOST_REPLAYED_PAIRS = 5e5  # pairs times intervals; a larger network learns from its stations' errors alone


class Residual(Model):
    name = "residual"

    def __init__(self, stations: list[str], horizons: int, hops: Tensor, sizes: Tensor) -> None:
        self.stations, self.horizons, self.hops, self.sizes = stations, horizons, hops, sizes
        self.networks = nn.ModuleDict({"stations": nn.ModuleList(), "pairs": nn.ModuleList()})
        self.trees: Trees | None = None
        self.device, self._identity = "cpu", object()  # the latter names its replays in the cache
        self._placed: tuple[list[str], Layout, Tensor] | None = None

    def as_challenger(self) -> Self:
        """Only the networks that never saw the validation days."""
        return self._only(slice(1))

    def as_incumbent(self) -> Self:
        """One network of each kind that saw all days."""
        return self._only(slice(-1, None))

    def _only(self, members: slice) -> Self:
        model = copy(self)
        model.trees, model._identity = None, object()
        model.networks = nn.ModuleDict({kind: self._of(kind)[members] for kind in self.networks})
        return model

    # Training.

    @classmethod
    def fit(cls, training: Training) -> Self:
        snapshot, split, progress = training.snapshot, training.split, training.progress
        import_module("torch._dynamo")  # the first optimiser would, and spend seconds of a short budget on it
        deadline, trainer = time.monotonic() + 60 * training.max_minutes, Trainer(cls.name, training)
        counts = snapshot.past.counts(split.train[:: len(split.train) // 500 + 1]).swapaxes(1, 2)
        sizes = filled(weighted_mean(np.ones(2 * len(counts)), counts.reshape(2 * len(counts), -1)))
        hops = torch.from_numpy(cold_start.hops(snapshot))
        model = cls(snapshot.network.ids, len(snapshot.targets), hops, torch.from_numpy(sizes))
        model.device = trainer.device.type
        preparation = Preparation(snapshot, *model._place(snapshot), training.options.steps, trainer, progress)
        learners, seconds = preparation.learners(split), dict[str, float]()
        rounds = [(member, kind) for member in range(training.options.members) for kind in learners]
        for done, (member, kind) in enumerate(rounds):
            if done == len(learners) and training.options.trees:
                halfway = (time.monotonic() + deadline) / 2
                model.trees = Trees.fit(learners["stations"].examples, training.options.trees, training.seed, halfway)
            started = time.monotonic()
            left = max(deadline - started, 1e-6) / max(len(learners) - done, 1)
            # The first network of each kind is judged on the validation days. The others learn from them too.
            if member and (left < 1.5 * seconds[kind] or (kind == "pairs" and member > model._affordable(len(hops)))):
                continue

            def report(task: str, share: float, done: int = done) -> None:
                progress(task, (done + share) / len(rounds))

            own = replace(training, max_minutes=left / 60, seed=training.seed + member, progress=report)
            network, outcome = learners[kind].train(Trainer(cls.name, own), training.options.steps, member)
            if not member or outcome.ended_by == "plan":
                model._of(kind).append(network)
            seconds[kind] = time.monotonic() - started
        progress(f"training {cls.name}", 1)
        return model

    def _affordable(self, stations: int) -> int:
        """For how many pair networks a forecast has time."""
        return max(int(MOST_PAIR_PASSES / (stations**2 * self.horizons)), 1)

    # Forecasting.

    @torch.inference_mode()
    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        bias_correction, horizons, stations = (
            BiasCorrection(snapshot, self.horizons),
            len(snapshot.targets),
            len(snapshot.network),
        )
        with_trips = bool(len(self._of("pairs")) and snapshot.past.has_od.any())
        replays_trips = with_trips and stations**2 * bias_correction.most_replays <= MOST_REPLAYED_PAIRS

        def replay(t: Position) -> np.ndarray:
            """[N, 2] counts, and beside them [N, N] trips."""

            def compute() -> np.ndarray:
                counts, trips = self._outputs(snapshot.replay(t), 1, None, with_trips=replays_trips)
                return np.hstack([counts[0], np.empty((stations, 0), np.float32) if trips is None else trips[0]])

            return snapshot.past.cached((self._identity, t), compute)

        counts, trips = self._outputs(snapshot, self.horizons, self.trees, with_trips=with_trips)
        counts *= bias_correction.on_counts(lambda t: replay(t)[:, :2])
        if trips is not None and replays_trips:
            trips *= bias_correction.on_trips(lambda t: replay(t)[:, 2:])
        return Prediction(None if trips is None else _for_horizons(trips, horizons), _for_horizons(counts, horizons))

    def _outputs(
        self, snapshot: Snapshot, horizons: int, trees: Trees | None, *, with_trips: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The networks' mean counts and trips for the first horizons."""
        (layout, prior), today = self._place(snapshot), Today.of(snapshot, Augmentation())
        arrays = station_inputs(snapshot, today, layout, self.horizons) | day_inputs(snapshot, today, self.horizons)
        inputs = {key: torch.from_numpy(values).float()[None] for key, values in arrays.items()}
        keys = torch.from_numpy(layout.keys)
        mean = torch.cat([network(inputs, keys, prior) for network in self._of("stations")]).mean(0)
        counts, trips = mean.transpose(0, 1)[:horizons].clamp(0).numpy(), None
        if trees:
            counts[0, :, 0] += SHARE * (trees.entries(arrays, layout.keys) - counts[0, :, 0])
        if with_trips:
            window = PairWindow(snapshot, today, layout, self.horizons)
            trips = self._trips(window, inputs["features"], keys, horizons).clamp_(0).numpy()
        return counts, trips

    def _trips(self, window: PairWindow, features: Tensor, keys: Tensor, horizons: int) -> Tensor:
        networks = [network for network in self._of("pairs") if isinstance(network, PairNetwork)]
        networks = networks[-self._affordable(len(keys)) :]  # the last ones know the newest days
        stations, ends = len(keys), [network.stations(features, keys) for network in networks]
        trips = torch.zeros(horizons, stations**2)
        for start, ahead, now in window.pieces(keep=horizons == self.horizons):
            some = slice(start, start + len(now))
            starts, stops = (torch.from_numpy(end) for end in np.divmod(np.arange(some.start, some.stop), stations))
            for h in range(horizons):
                cells = torch.from_numpy(np.concatenate([ahead[h], now], axis=1))
                for network, (origins, destinations) in zip(networks, ends, strict=True):
                    of_ends = origins[0, h].index_select(0, starts), destinations[0, h].index_select(0, stops)
                    trips[h, some] += network(cells[:, 1:], cells[:, 0], *of_ends)
        return trips.div_(len(networks)).view(-1, stations, stations)

    def _place(self, snapshot: Snapshot) -> tuple[Layout, Tensor]:
        """By station id, so that a version goes on working when stations are added or reordered."""
        ids = snapshot.network.ids
        if self._placed is None or self._placed[0] != ids:
            places = {station: key for key, station in enumerate(self.stations)}
            keys = [places.get(station, len(places)) for station in ids]
            hops = cold_start.hops(snapshot) if len(places) in keys else self.hops.numpy()[np.ix_(keys, keys)]
            sizes = torch.cat([self.sizes, self.sizes.median()[None]])[keys]
            self._placed = ids, Layout(hops, keys), RingAttention.prior(torch.from_numpy(hops).float(), sizes)
        return self._placed[1:]

    def _of(self, kind: str) -> nn.ModuleList:
        networks = self.networks[kind]
        assert isinstance(networks, nn.ModuleList)
        return networks

    # Storing.

    def save(self) -> State:
        tensors = self.networks.state_dict() | {"hops": self.hops, "sizes": self.sizes}
        if self.trees:
            tensors["trees"] = self.trees.save()
        config = {"stations": self.stations, "horizons": self.horizons}
        config["members"] = {kind: len(self._of(kind)) for kind in self.networks}
        return State(safetensors.torch.save(tensors), config, self.device)

    @classmethod
    def load(cls, state: State) -> Self:
        config = state.config
        tensors = safetensors.torch.load(state.weights)
        model = cls(config["stations"], config["horizons"], tensors.pop("hops"), tensors.pop("sizes"))
        if "trees" in tensors:
            model.trees = Trees.load(tensors.pop("trees"))
        shape = tensors["stations.0.encoder.read.weight"].shape[1], len(model.stations), model.horizons
        model._of("stations").extend(StationNetwork(*shape) for _ in range(config["members"]["stations"]))
        for _ in range(config["members"]["pairs"]):
            model._of("pairs").append(PairNetwork(*shape, tensors["pairs.0.read.weight"].shape[1]))
        model.networks.load_state_dict(tensors)
        model.networks.eval()
        model.device = state.device
        return model


def _for_horizons(values: np.ndarray, horizons: int) -> np.ndarray:
    """No opinion on horizons that were added after training."""
    padding = [(0, max(horizons - len(values), 0))] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values[:horizons], padding, constant_values=np.nan)
