"""A forecast: the mean of the networks and the trees, then the bias correction."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from odpredict.domain.axes import Position
from odpredict.features.arrays import for_horizons
from odpredict.features.augmentation import Augmentation
from odpredict.features.pair_window import PairWindow, TripsToday, UsualTrips
from odpredict.features.pairs import todays_trip_features, usual_trip_features
from odpredict.features.today import Today
from odpredict.models.base import Prediction
from odpredict.models.bias_correction import BiasCorrection, replayed
from odpredict.models.devices import one_thread
from odpredict.models.residual.inputs import Inputs
from odpredict.models.residual.networks import PairNetwork, StationNetwork
from odpredict.models.residual.trees import WEIGHT, Trees
from odpredict.snapshot import Snapshot

MOST_PAIR_PASSES = 1e6  # pairs times horizons times networks, in a forecast
PAIRS_AT_ONCE = 4096  # so that the work stays in the processor's cache


def affordable_pair_networks(stations: int, horizons: int) -> int:
    return max(int(MOST_PAIR_PASSES / (stations**2 * horizons)), 1)


@dataclass(frozen=True, eq=False)
class Forecaster:
    inputs: Inputs
    stations: list[StationNetwork]  # of both kinds, the first never saw the validation days
    pairs: list[PairNetwork]
    trees: Trees | None = None

    @torch.inference_mode()
    @one_thread()
    def forecast(self, snapshot: Snapshot) -> Prediction:
        correction = BiasCorrection(snapshot, self.inputs.horizons)
        with_od = bool(self.pairs and snapshot.past.has_od.any())
        replays_od = with_od and correction.affords_trips  # or else the stations' errors reach the pairs

        def replay(t: Position) -> tuple[np.ndarray, np.ndarray]:
            return replayed(snapshot, t, (self, replays_od), lambda then: self._mean(then, 1, None, with_od=replays_od))

        counts, trips = self._mean(snapshot, self.inputs.horizons, self.trees, with_od=with_od)
        counts *= correction.on_counts(lambda t: replay(t)[0])
        if replays_od:
            trips *= correction.on_trips(lambda t: replay(t)[1])
        horizons = len(snapshot.targets)
        return Prediction(for_horizons(trips, horizons) if with_od else None, for_horizons(counts, horizons))

    def _mean(
        self, snapshot: Snapshot, horizons: int, trees: Trees | None, *, with_od: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The counts and the trips at the first horizons."""
        neighbourhood, keys, prior = self.inputs.place(snapshot)
        today = Today(snapshot, neighbourhood, self.inputs.horizons, Augmentation())
        example = self.inputs.of_stations(today)
        batch = {key: torch.from_numpy(values).float()[None] for key, values in example.items()}
        mean = torch.cat([network(batch, keys, prior) for network in self.stations]).mean(0)
        counts = mean.transpose(0, 1)[:horizons].clamp(0).numpy()
        if trees:
            counts[0, :, 0] += WEIGHT * (trees.entries(example, keys.numpy()) - counts[0, :, 0])
        return counts, self._trips(PairWindow(today), batch["features"], keys, horizons) if with_od else np.empty(0)

    def _trips(self, window: PairWindow, of_stations: Tensor, keys: Tensor, horizons: int) -> np.ndarray:
        stations, scales = len(keys), self.inputs.features
        networks = self.pairs[-affordable_pair_networks(stations, self.inputs.horizons) :]  # they know the newest days
        ends, trips = [network.stations(of_stations, keys) for network in networks], torch.zeros(horizons, stations**2)
        for start in range(0, stations**2, PAIRS_AT_ONCE):
            pairs = np.arange(start, min(start + PAIRS_AT_ONCE, stations**2))
            usual = UsualTrips(window, pairs, horizons)
            so_far = todays_trip_features(TripsToday(window, pairs), scales.trips_today)
            starts, stops = map(torch.from_numpy, np.divmod(pairs, stations))
            for h, ahead in enumerate(usual_trip_features(usual, scales.usual_trips)):
                cells, base = torch.from_numpy(np.hstack([ahead, so_far])), torch.from_numpy(usual.base[h])
                for network, (origins, destinations) in zip(networks, ends, strict=True):
                    of_ends = origins[0, h].index_select(0, starts), destinations[0, h].index_select(0, stops)
                    trips[h, start : start + len(pairs)] += network(cells, base, *of_ends)
        return trips.div_(len(networks)).clamp_(0).view(-1, stations, stations).numpy()
