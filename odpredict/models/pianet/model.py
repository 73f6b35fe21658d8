"""PIANet as a model of the site: its inputs from a snapshot, and its output as trips."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from odpredict.features import context, profile
from odpredict.features.arrays import for_horizons
from odpredict.features.catalogue import Group
from odpredict.features.patterns import nearest_days
from odpredict.models.base import Prediction, Request
from odpredict.models.bias_correction import BiasCorrection
from odpredict.models.paper_examples import Example
from odpredict.models.paper_model import Batch, Features, PaperModel, Standardiser, stacked
from odpredict.models.pianet.network import PIANet
from odpredict.models.pianet.settings import PianetSettings
from odpredict.snapshot import Snapshot

DAYS, INTERVALS, ENTRIES = 3, 3, 9  # the paper's λ1, λ2 and λ3
BEFORE = INTERVALS - 1
SCALES = {"entries": 2, "usual": 0.3, "smoothing": 3, "context": 2, "calendar": 0.3, "trips_so_far": 3}
KEPT_WINDOWS = 3  # of a large network, an example keeps this many windows' worth of origins and of destinations
BY_PAIR = ("matrices", "smoothing", "trips_so_far", "usual", "actual")


class Pianet(PaperModel[PianetSettings]):
    name = "pianet"
    options_type = PianetSettings
    PSEUDOCOUNT, HUBER_DELTA, WEIGHT_DECAY = 0.5, 4.0, 0.01
    FEATURES = Features(context.CONTEXT.scales(without=Group.USUAL), SCALES)
    FORMAT_2_SETTINGS: ClassVar = {"compression": 1}

    def __init__(self, options: PianetSettings, stations: Sequence[str], horizons: int, features: Features) -> None:
        super().__init__(options, stations, horizons, features)
        channels = 2 * horizons + 4 * len(features.context) + context.CALENDAR_FEATURES
        channels += context.TRIP_ROWS * ("trips_so_far" in features.own)
        matrices = DAYS * (BEFORE + horizons) + options.context * channels
        self.networks = nn.ModuleList(PIANet(options, matrices, ENTRIES, horizons) for _ in range(options.members))
        self.calendar, self.entries_peak = Standardiser(context.CALENDAR_FEATURES), nn.Buffer(torch.ones(()))

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        trips, correction = self.uncorrected(snapshot), BiasCorrection(snapshot, self.horizons)
        if self.options.bias_correction and correction.affords_trips:
            trips *= correction.on_trips(partial(self.replay, snapshot))
        return Prediction(od=for_horizons(trips, len(snapshot.targets)))

    def uncorrected(self, snapshot: Snapshot) -> np.ndarray:
        # Kernels wider than 1 read neighbouring rows, so stations keep the order of training, with new ones last.
        rank = {station: i for i, station in enumerate(self.stations)}
        order = np.argsort([rank.get(station, len(rank)) for station in snapshot.network.ids], kind="stable")
        trips, back = self.expected(_select(self.inputs(snapshot), order, order)), np.argsort(order)
        return trips[:, back][:, :, back]

    def inputs(self, snapshot: Snapshot) -> Example:
        """M and N of equation (3). M reaches from two intervals before the first target to the last target."""
        around = context.on_timeline(snapshot, snapshot.now + np.arange(-BEFORE, self.horizons + BEFORE))
        usual = np.stack([profile.od_profile(snapshot, position) for position in around])
        t = _on_earlier_days(snapshot, around[:-BEFORE], like=self.options.like_days)
        matrices = self.encode(snapshot.past.od(t), usual[:-BEFORE])
        latest = context.recent(snapshot, ENTRIES)
        example = {
            "matrices": matrices.reshape(-1, *usual.shape[1:]).astype(np.float16),
            "entries": self.encode(snapshot.counts(latest)[..., 0], context.usual_counts(snapshot, latest)[..., 0]),
            "usual": usual[BEFORE:-BEFORE],
        }
        if self.options.context:
            example["origins"] = example["destinations"] = np.hstack(
                [*context.context_features(snapshot, self.features.context)]
            ).T
            example["smoothing"] = context.smoothing(usual, BEFORE).astype(np.float16)
            example["calendar"] = context.calendar_features(snapshot, snapshot.targets[:1])[0]
            example["trips_so_far"] = context.trips_so_far(snapshot).astype(np.float16)
        return example

    def actual(self, training_targets: Snapshot, t: np.ndarray) -> np.ndarray:
        # With live cards the newest intervals still lack their longer trips.
        return training_targets.past.od(t)

    def has_targets(self, training_targets: Snapshot) -> np.ndarray:
        return training_targets.past.has_od

    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        if self.options.context:
            self.calendar.learn(stacked(examples, "calendar"))
        self.entries_peak.fill_(max(1.0, float(stacked(examples, "entries").max())))
        # Batch norm gives values near 1, so their unit is a typical count, not the peak.
        self.unit.fill_(float(np.sqrt(np.mean([np.nanmean(example["actual"] ** 2) for example in examples]))))

    def keep(self, example: Example, random: np.random.Generator) -> Example:
        return _window(example, KEPT_WINDOWS * self.options.window, random)

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        return _window(example, self.options.window, random)

    def forward(self, batch: Batch, network: nn.Module) -> Tensor:
        scales = self.features.own
        matrices, entries = batch["matrices"], scales["entries"] * batch["entries"]
        if not self.options.relative:
            matrices, entries = matrices / self.peak, batch["entries"] / self.entries_peak
        if self.options.context:
            extras = [
                scales["usual"] * (batch["usual"].nan_to_num() + self.PSEUDOCOUNT).log(),
                scales["smoothing"] * batch["smoothing"],
                scales["context"] * batch["origins"].unsqueeze(3),
                scales["context"] * batch["destinations"].unsqueeze(2),
                scales["calendar"] * self.calendar(batch["calendar"])[..., None, None],
            ]
            if "trips_so_far" in scales:
                extras.append(scales["trips_so_far"] * batch["trips_so_far"])
            matrices = torch.cat([matrices, *(part.expand(-1, -1, *matrices.shape[2:]) for part in extras)], 1)
        return self.decode(network(matrices, entries), batch["usual"])


def _on_earlier_days(snapshot: Snapshot, t: np.ndarray, *, like: bool) -> np.ndarray:
    """[DAYS, len(t)] the positions of the same times of day on other days, or -1 where there are too few days."""
    timeline, found = snapshot.timeline, np.full((DAYS, len(t)), -1)
    for day in np.unique(timeline.day[t]):
        days, within = nearest_days(snapshot, day, snapshot.past.has_od, like=like)[:DAYS], timeline.day[t] == day
        found[: len(days), within] = timeline.grid[days][:, timeline.slot[t[within]]]
    return found


def _window(example: Example, size: int, random: np.random.Generator) -> Example:
    """A random choice of `size` origins and of as many destinations."""
    stations = example["usual"].shape[-1]
    if not 0 < size < stations:
        return example
    origins, destinations = (np.sort(random.permutation(stations)[:size]) for _ in range(2))
    return _select(example, origins, destinations)


def _select(example: Example, origins: np.ndarray, destinations: np.ndarray) -> Example:
    pairs = {key: example[key].take(origins, -2).take(destinations, -1) for key in BY_PAIR if key in example}
    ends = {"entries": origins, "origins": origins, "destinations": destinations}
    return example | pairs | {key: example[key][:, chosen] for key, chosen in ends.items() if key in example}
