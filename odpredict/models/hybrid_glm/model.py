"""The hybrid GLM as a model of the site: its inputs from a snapshot, and its output as entries and exits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from odpredict.features.arrays import filled
from odpredict.features.neighbours import link_counts
from odpredict.models.base import Prediction, Request
from odpredict.models.hybrid_glm.edge_sums import Graph
from odpredict.models.hybrid_glm.external import EXTERNAL_FACTORS, external_factors, external_hours
from odpredict.models.hybrid_glm.graph import attention_edges, improved_adjacency, plain_adjacency
from odpredict.models.hybrid_glm.network import MEASURES, HybridGLM
from odpredict.models.hybrid_glm.patterns import daily_and_weekly
from odpredict.models.hybrid_glm.settings import HybridGlmSettings
from odpredict.models.paper_inputs import (
    CALENDAR_FEATURES,
    TODAY_FEATURES,
    calendar_features,
    log_ratio,
    recent,
    today_so_far,
    usual_counts,
)
from odpredict.models.paper_model import PAPER_EPOCHS, Batch, Example, PaperModel, Standardiser, stacked
from odpredict.models.training import Plan
from odpredict.snapshot import Snapshot

CONTEXT = (TODAY_FEATURES + 5) * MEASURES
GAIN = 4.0  # log-ratios of station counts are small; the layers work best on values near 1
HIDDEN_FACTOR_RATE = 0.1
HALF_PRECISION_STATIONS = 150
BY_STATION = ("close", "daily", "weekly", "context", "usual")


class HybridGlm(PaperModel[HybridGlmSettings]):
    name = "hybrid_glm"
    options_type = HybridGlmSettings
    PSEUDOCOUNT, HUBER_DELTA, WEIGHT_DECAY = 5.0, 10.0, 0.05
    adjacency: Tensor

    def __init__(self, options: HybridGlmSettings, stations: Sequence[str], horizons: int) -> None:
        super().__init__(options, stations, horizons)
        factors = 2 * len(EXTERNAL_FACTORS) + options.context * CALENDAR_FEATURES
        self.network = HybridGLM(options, len(stations), horizons, options.context * CONTEXT, factors)
        self.factors = Standardiser(len(EXTERNAL_FACTORS))
        self.calendar = Standardiser(CALENDAR_FEATURES)
        self.register_buffer("adjacency", torch.zeros(len(stations), len(stations)))
        self._graphs: dict[torch.device, Graph] = {}

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        """The weights belong to the stations of training: there is no opinion on one that was added since."""
        keys = np.array([snapshot.network.keys.get(station, -1) for station in self.stations])
        example, present = self.inputs(snapshot), keys >= 0
        example |= {key: np.where(present[:, None], example[key][:, keys], 0) for key in BY_STATION}
        counts = np.full((self.horizons, len(snapshot.network), MEASURES), np.nan, np.float32)
        counts[:, keys[present]] = self.expected(example)[:, present]
        return Prediction(stations=counts)

    def inputs(self, snapshot: Snapshot) -> Example:
        """Equations (1) to (3), with a daily and a weekly value for every horizon."""
        latest, hours = recent(snapshot, self.options.close), external_hours(snapshot)
        t = np.append(latest[-1], snapshot.targets)
        usual, periodic = usual_counts(snapshot, t), daily_and_weekly(snapshot, t, like_days=self.options.like_days)
        level = filled(np.log(usual[1:2] + self.PSEUDOCOUNT) - 4) / 8
        slopes = log_ratio(usual[[0, -1]], usual[1], 20) / 2
        daily, weekly = self.encode(periodic[:, 1:], usual[1:])
        return {
            "close": self.encode(snapshot.counts(latest), usual_counts(snapshot, latest)),
            "daily": daily,
            "weekly": weekly,
            "context": np.concatenate([today_so_far(snapshot), level, slopes, log_ratio(periodic[:, 0], usual[0], 20)]),
            "factors": external_factors(snapshot, hours),
            "calendar": calendar_features(snapshot, hours),
            "usual": usual[1:],
        }

    def actual(self, training_targets: Snapshot, t: np.ndarray) -> np.ndarray:
        return training_targets.counts(t)

    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        self.factors.learn(stacked(examples, "factors"))
        self.calendar.learn(stacked(examples, "calendar"))
        weigh = plain_adjacency if self.options.ablation == "NoIA" else improved_adjacency
        self.adjacency.copy_(torch.from_numpy(weigh(link_counts(snapshot))))

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        """Now and then hide one factor or all of them, as an outage will."""
        hidden = (random.random(len(EXTERNAL_FACTORS)) < HIDDEN_FACTOR_RATE) | (random.random() < HIDDEN_FACTOR_RATE)
        hidden[EXTERNAL_FACTORS.index("holiday")] = False
        return example | {"factors": np.where(hidden, np.float32("nan"), example["factors"])}

    def plan(self, examples: int) -> Plan:
        # On a CPU, 16 bits pay only for long batches: not on a small network, nor for LSTMs of the whole network.
        is_long = self.options.shared and len(self.stations) >= HALF_PRECISION_STATIONS
        return replace(super().plan(examples), half_precision_on_cpu=is_long)

    def paper_schedule(self, share: float) -> float:
        return 0.95 ** int(share * PAPER_EPOCHS / 20)

    def forward(self, batch: Batch) -> Tensor:
        gain = GAIN if self.options.relative else 1 / self.peak
        missing = batch["factors"].isnan() & (self.factors.scale > 0)
        factors = [self.factors(batch["factors"]), missing.float()]
        context = GAIN * batch["context"].transpose(1, 2).flatten(2)
        if self.options.context:
            factors.append(self.calendar(batch["calendar"]))
        output = self.network(
            [gain * batch[key] for key in ("close", "daily", "weekly")],
            context if self.options.context else context[..., :0],
            torch.cat(factors, 2),
            self._graph(),
        )
        return self.decode(output / GAIN if self.options.relative else output, batch["usual"])

    def _graph(self) -> Graph:
        """Made at first use, by when the adjacency has been calibrated or loaded."""
        if (device := self.adjacency.device) not in self._graphs:
            self._graphs[device] = Graph(*attention_edges(self.adjacency), len(self.stations))
        return self._graphs[device]
