"""A forecast: the mean of the networks and the trees, then the bias correction and the online correction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from odpredict.domain.axes import Position
from odpredict.features.arrays import for_horizons
from odpredict.features.augmentation import Augmentation
from odpredict.features.pair_window import PairWindow, TripsToday, UsualTrips
from odpredict.features.pairs import todays_trip_features, usual_trip_features
from odpredict.features.today import Today
from odpredict.models.base import Prediction
from odpredict.models.bias_correction import BiasCorrection, replayed
from odpredict.models.devices import one_thread
from odpredict.models.residual.inputs import Example, Inputs, Placement
from odpredict.models.residual.networks import PairNetwork, StationNetwork
from odpredict.models.residual.online_correction import StationForecast, online_correction
from odpredict.models.residual.trees import WEIGHT, Trees
from odpredict.snapshot import Snapshot

MOST_PAIR_PASSES = 1e6  # pairs times horizons times networks, in a forecast
PAIRS_AT_ONCE = 4096  # so that the work stays in the processor's cache


def affordable_pair_networks(stations: int, horizons: int) -> int:
    return max(int(MOST_PAIR_PASSES / (stations**2 * horizons)), 1)


class _Issue(NamedTuple):
    today: Today
    place: Placement
    inputs: Example  # the stations'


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

        def first_horizon(then: Snapshot) -> tuple[np.ndarray, np.ndarray]:
            issue = self._read(then)
            return self._counts(issue).counts[0], self._trips(issue, 1)[0] if replays_od else np.empty(0)

        def replay(t: Position) -> tuple[np.ndarray, np.ndarray]:
            return replayed(snapshot, t, (self, replays_od), first_horizon)

        def replay_today(then: Snapshot) -> StationForecast:
            return then.cached(self, lambda: self._counts(self._read(then)))

        issue, horizons = self._read(snapshot), len(snapshot.targets)
        counts = (mean := self._counts(issue)).counts.copy()
        if self.trees:
            counts[0, :, 0] += WEIGHT * (self.trees.entries(issue.inputs, issue.place.keys.numpy()) - counts[0, :, 0])
        counts *= correction.on_counts(lambda t: replay(t)[0])
        counts = for_horizons((counts + online_correction(snapshot, mean, replay_today)).clip(0), horizons)
        if not with_od:
            return Prediction(stations=counts)
        trips = self._trips(issue, self.inputs.horizons)
        if replays_od:
            trips *= correction.on_trips(lambda t: replay(t)[1])
        return Prediction(for_horizons(trips, horizons), counts)

    def _read(self, snapshot: Snapshot) -> _Issue:
        place = self.inputs.place(snapshot)
        today = Today(snapshot, place.neighbourhood, self.inputs.horizons, Augmentation())
        return _Issue(today, place, self.inputs.of_stations(today))

    def _counts(self, issue: _Issue) -> StationForecast:
        batch = {key: torch.from_numpy(values).float()[None] for key, values in issue.inputs.items()}
        hidden = [network.encode(batch, issue.place.keys, issue.place.prior) for network in self.stations]
        mean = torch.cat([network.decode(batch, own) for network, own in zip(self.stations, hidden, strict=True)])
        counts, spread = (values.swapaxes(0, 1) for values in (mean.mean(0).clamp(0).numpy(), issue.inputs["spread"]))
        return StationForecast.of(counts, spread, hidden[-1][0].numpy(), issue.inputs["features"])

    def _trips(self, issue: _Issue, horizons: int) -> np.ndarray:
        window, keys = PairWindow(issue.today), issue.place.keys
        of_stations = torch.from_numpy(issue.inputs["features"]).float()[None]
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
