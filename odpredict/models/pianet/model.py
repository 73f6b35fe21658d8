"""PIANet as a model of the site: its inputs from a snapshot, and its output as trips."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from odpredict.features import profile
from odpredict.models.base import Prediction, Request
from odpredict.models.paper_inputs import (
    CALENDAR_FEATURES,
    TODAY_FEATURES,
    calendar_features,
    nearest_days,
    on_timeline,
    recent,
    today_so_far,
    usual_counts,
)
from odpredict.models.paper_model import Batch, Example, PaperModel, Standardiser, stacked
from odpredict.models.pianet.context import newest_step, smoothing
from odpredict.models.pianet.network import PIANet
from odpredict.models.pianet.settings import PianetSettings
from odpredict.snapshot import Snapshot

DAYS, INTERVALS, ENTRIES = 3, 3, 9  # the paper's λ1, λ2 and λ3
BEFORE = INTERVALS - 1
STATION_CONTEXT = 2 * (TODAY_FEATURES + 1)
KEPT_WINDOWS = 3  # of a large network, an example keeps this many windows' worth of origins and of destinations
BY_PAIR, BY_ORIGIN = ("matrices", "smoothing", "usual", "actual"), ("entries", "origins")


class Pianet(PaperModel[PianetSettings]):
    name = "pianet"
    options_type = PianetSettings
    PSEUDOCOUNT, HUBER_DELTA, WEIGHT_DECAY = 0.5, 4.0, 0.01
    entries_peak: Tensor
    spread: Tensor

    def __init__(self, options: PianetSettings, stations: Sequence[str], horizons: int) -> None:
        super().__init__(options, stations, horizons)
        context = 2 * horizons + 2 * STATION_CONTEXT + CALENDAR_FEATURES
        self.network = PIANet(
            DAYS * (INTERVALS + horizons - 1) + options.context * context,
            horizons,
            width=ENTRIES,
            depth=options.depth,
            growth=options.growth,
            kernel=options.kernel,
            ablation=options.ablation,
            linear_output=options.relative,
        )
        self.calendar = Standardiser(CALENDAR_FEATURES)
        self.register_buffer("entries_peak", torch.ones(()))
        if not options.relative:
            self.register_buffer("spread", torch.ones(()))

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        # Kernels wider than 1 read neighbouring rows, so stations keep the order of training, with new ones last.
        rank = {station: i for i, station in enumerate(self.stations)}
        order = np.argsort([rank.get(station, len(rank)) for station in snapshot.network.ids], kind="stable")
        trips, back = self.expected(_select(self.inputs(snapshot), order, order)), np.argsort(order)
        return Prediction(od=trips[:, back][:, :, back])

    def inputs(self, snapshot: Snapshot) -> Example:
        """M and N of equation (3). M reaches from two intervals before the first target to the last target."""
        around = on_timeline(snapshot, np.arange(snapshot.now - BEFORE, snapshot.targets[-1] + BEFORE + 1))
        usual = np.stack([profile.od_profile(snapshot, position) for position in around])
        t = _on_earlier_days(snapshot, around[:-BEFORE], like=self.options.like_days)
        matrices = self.encode(snapshot.past.od(t), usual[:-BEFORE])
        latest = recent(snapshot, ENTRIES)
        today = np.concatenate([today_so_far(snapshot), newest_step(snapshot)[None]]).transpose(0, 2, 1)
        return {
            "matrices": matrices.reshape(-1, *usual.shape[1:]).astype(np.float16),
            "entries": self.encode(snapshot.counts(latest)[..., 0], usual_counts(snapshot, latest)[..., 0]),
            "smoothing": smoothing(usual, BEFORE).astype(np.float16),
            "origins": today.reshape(STATION_CONTEXT, -1),
            "destinations": today.reshape(STATION_CONTEXT, -1),
            "calendar": calendar_features(snapshot, snapshot.targets[:1])[0],
            "usual": usual[BEFORE:-BEFORE],
        }

    def actual(self, training_targets: Snapshot, t: np.ndarray) -> np.ndarray:
        # With live cards the newest intervals still lack their longer trips.
        return training_targets.past.od(t)

    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        self.calendar.learn(stacked(examples, "calendar"))
        self.entries_peak.fill_(max(1.0, float(stacked(examples, "entries").max())))
        if not self.options.relative:
            self.spread.fill_(float(np.sqrt(np.mean([np.nanmean(example["actual"] ** 2) for example in examples]))))

    def keep(self, example: Example, random: np.random.Generator) -> Example:
        return _window(example, KEPT_WINDOWS * self.options.window, random)

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        return _window(example, self.options.window, random)

    def forward(self, batch: Batch) -> Tensor:
        matrices, entries = batch["matrices"], 2 * batch["entries"]
        if not self.options.relative:
            matrices, entries = matrices / self.peak, batch["entries"] / self.entries_peak
        if self.options.context:
            context = [
                0.3 * (batch["usual"].nan_to_num() + self.PSEUDOCOUNT).log(),
                3 * batch["smoothing"],
                2 * batch["origins"].unsqueeze(3),
                2 * batch["destinations"].unsqueeze(2),
                0.3 * self.calendar(batch["calendar"])[..., None, None],
            ]
            matrices = torch.cat([matrices, *(part.expand(-1, -1, *matrices.shape[2:]) for part in context)], 1)
        output = self.network(matrices, entries)
        if not self.options.relative:  # batch norm gives values near 1, so their unit is a typical count, not the peak
            return output.float() * self.spread
        return self.decode(output, batch["usual"])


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
    rows = {key: example[key][:, origins] for key in BY_ORIGIN}
    return example | pairs | rows | {"destinations": example["destinations"][:, destinations]}
