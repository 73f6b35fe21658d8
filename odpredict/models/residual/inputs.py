"""What a version reads from a snapshot: its features by name, and its stations by id."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from odpredict.features import cold_start
from odpredict.features.arrays import filled
from odpredict.features.catalogue import Scales
from odpredict.features.neighbours import Neighbourhood
from odpredict.features.other_days import day_features, day_shares
from odpredict.features.stations import station_features
from odpredict.features.today import Today
from odpredict.models.residual.networks import RingAttention
from odpredict.snapshot import Snapshot

Example = dict[str, np.ndarray]  # one issue's inputs and, for training, its "actual" values


class Features(NamedTuple):
    stations: Scales
    other_days: Scales
    usual_trips: Scales
    trips_today: Scales


class Placement(NamedTuple):
    """A snapshot's stations as a version knows them."""

    neighbourhood: Neighbourhood
    keys: Tensor  # [N] their places in training; one past the last stands for any that is new
    prior: Tensor  # of the attention


@dataclass(frozen=True)
class Inputs:
    features: Features
    horizons: int
    stations: list[str]
    hops: Tensor  # [N, N]
    sizes: Tensor  # [N] mean counts
    _placed: dict[tuple[str, ...], Placement] = field(default_factory=dict)

    def place(self, snapshot: Snapshot) -> Placement:
        """By station id, so that a version goes on working when stations are added or reordered."""
        if (ids := tuple(snapshot.network.ids)) not in self._placed:
            places = {station: key for key, station in enumerate(self.stations)}
            keys = [places.get(station, len(places)) for station in ids]
            hops = cold_start.hops(snapshot) if len(places) in keys else self.hops.numpy()[np.ix_(keys, keys)]
            sizes = torch.cat([self.sizes, self.sizes.median()[None]])[keys]
            prior = RingAttention.prior(torch.from_numpy(hops).float(), sizes)
            self._placed[ids] = Placement(Neighbourhood(hops), torch.tensor(keys), prior)
        return self._placed[ids]

    def of_stations(self, today: Today) -> Example:
        """The usual counts and their spread are [N, H, 2]. The residuals [N, 3] are the newest entries'."""
        return {
            "features": station_features(today, self.features.stations),
            "usual": today.ahead.usual[today.targets].swapaxes(0, 1).copy(),
            "spread": today.ahead.spread[today.targets].swapaxes(0, 1).copy(),
            "days": day_features(today, self.features.other_days),
            "day_shares": day_shares(today),
            "residuals": filled(today.counts[:-4:-1, :, 0] - today.reference.usual[:-4:-1, :, 0]).T,
        }
