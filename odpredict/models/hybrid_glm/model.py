"""The hybrid GLM as a model of the site: its inputs from a snapshot, and its output as entries and exits."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from odpredict.features.arrays import for_horizons, log_ratio
from odpredict.features.catalogue import Group
from odpredict.features.context import (
    CALENDAR_FEATURES,
    CONTEXT,
    bounded,
    calendar_features,
    context_features,
    recent,
    usual_counts,
)
from odpredict.features.external import EXTERNAL_FACTORS, external_factors, external_hours
from odpredict.features.neighbours import link_counts
from odpredict.features.patterns import daily_and_weekly
from odpredict.models.base import Prediction, Request
from odpredict.models.bias_correction import BiasCorrection
from odpredict.models.hybrid_glm.graph import attention_edges, improved_adjacency, plain_adjacency
from odpredict.models.hybrid_glm.network import MEASURES, HybridGLM
from odpredict.models.hybrid_glm.settings import HybridGlmSettings
from odpredict.models.paper_examples import Example
from odpredict.models.paper_model import Batch, Features, PaperModel, Standardiser, stacked
from odpredict.snapshot import Snapshot

# Log-ratios of station counts are small, and the layers work best on values near 1.
SCALES = {"patterns": 4, "context": 4, "slopes": 0.5, "output": 0.25}
OWN_CONTEXT = 4  # two slopes of the profile, and the daily and the weekly pattern of the newest interval
HIDDEN_FACTOR_RATE = 0.1
BY_STATION = ("close", "daily", "weekly", "context", "usual")


class HybridGlm(PaperModel[HybridGlmSettings]):
    name = "hybrid_glm"
    options_type = HybridGlmSettings
    HALF_PRECISION_ON_CPU = False  # the attention's sums over edges would be too coarse
    PSEUDOCOUNT, HUBER_DELTA, WEIGHT_DECAY = 5.0, 10.0, 0.05
    FEATURES = Features(CONTEXT.scales(without=Group.FINE_COUNTS), SCALES)
    FORMAT_2_SETTINGS: ClassVar = {"flatten": False}

    def __init__(self, options: HybridGlmSettings, stations: Sequence[str], horizons: int, features: Features) -> None:
        super().__init__(options, stations, horizons, features)
        context = options.context * MEASURES * (len(features.context) + OWN_CONTEXT)
        factors = 2 * len(EXTERNAL_FACTORS) + options.context * CALENDAR_FEATURES
        shape = len(stations), horizons, context, factors
        self.networks = nn.ModuleList(HybridGLM(options, *shape) for _ in range(options.members))
        self.unit = nn.Buffer(torch.ones(len(stations), MEASURES))  # each station's own peaks
        self.factors, self.calendar = Standardiser(len(EXTERNAL_FACTORS)), Standardiser(CALENDAR_FEATURES)
        self.adjacency = nn.Buffer(torch.zeros(len(stations), len(stations)))

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        counts = self.uncorrected(snapshot)
        if self.options.bias_correction:
            counts *= BiasCorrection(snapshot, self.horizons).on_counts(partial(self.replay, snapshot))
        return Prediction(stations=for_horizons(counts, len(snapshot.targets)))

    def uncorrected(self, snapshot: Snapshot) -> np.ndarray:
        """The weights belong to the stations of training: there is no opinion on one that was added since."""
        keys = np.array([snapshot.network.keys.get(station, -1) for station in self.stations])
        example, present = self.inputs(snapshot), keys >= 0
        example |= {key: np.where(present[:, None], example[key][:, keys], 0) for key in BY_STATION}
        counts = np.full((self.horizons, len(snapshot.network), MEASURES), np.nan, np.float32)
        counts[:, keys[present]] = self.expected(example)[:, present]
        return counts

    def inputs(self, snapshot: Snapshot) -> Example:
        """Equations (1) to (3), with a daily and a weekly value for every horizon."""
        latest, hours = recent(snapshot, self.options.close), external_hours(snapshot, self.horizons)
        t = np.append(latest[-1], snapshot.now + np.arange(self.horizons))
        usual, days = usual_counts(snapshot, t), self.options.daily
        periodic = daily_and_weekly(snapshot, t, days, self.options.weekly, like_days=self.options.like_days)
        slopes = self.features.own["slopes"] * bounded(log_ratio(usual[[0, -1]], usual[1], 20))
        newest = bounded(log_ratio(periodic[[days - 1, -1], 0], usual[0], 20))
        daily, weekly = map(np.concatenate, np.split(self.encode(periodic[:, 1:], usual[1:]), [days]))
        return {
            "close": self.encode(snapshot.counts(latest), usual_counts(snapshot, latest)),
            "daily": daily,
            "weekly": weekly,
            "context": np.concatenate([context_features(snapshot, self.features.context), slopes, newest]),
            "factors": external_factors(snapshot, hours),
            "calendar": calendar_features(snapshot, hours),
            "usual": usual[1:],
        }

    def actual(self, training_targets: Snapshot, t: np.ndarray) -> np.ndarray:
        return training_targets.counts(t)

    def has_targets(self, training_targets: Snapshot) -> np.ndarray:
        return training_targets.has_counts

    def calibrate(self, snapshot: Snapshot, examples: list[Example]) -> None:
        self.unit.copy_(stacked(examples, "actual").nan_to_num().amax((0, 1)).clamp(min=1))
        self.factors.learn(stacked(examples, "factors"))
        self.calendar.learn(stacked(examples, "calendar"))
        weigh = plain_adjacency if self.options.ablation == "NoIA" else improved_adjacency
        self.adjacency.copy_(torch.from_numpy(weigh(link_counts(snapshot))))

    def vary(self, example: Example, random: np.random.Generator) -> Example:
        """Now and then hide one factor or all of them, as an outage will."""
        hidden = (random.random(len(EXTERNAL_FACTORS)) < HIDDEN_FACTOR_RATE) | (random.random() < HIDDEN_FACTOR_RATE)
        hidden[EXTERNAL_FACTORS.index("holiday")] = False
        return example | {"factors": np.where(hidden, np.float32("nan"), example["factors"])}

    def paper_schedule(self, epochs: int, share: float) -> float:
        return 0.95 ** int(share * epochs / 20)

    def forward(self, batch: Batch, network: nn.Module) -> Tensor:
        scales = self.features.own
        gain = scales["patterns"] if self.options.relative else 1 / self.unit
        missing = batch["factors"].isnan() & (self.factors.scale > 0)
        factors = [self.factors(batch["factors"]), missing.float()]
        context = scales["context"] * batch["context"].transpose(1, 2).flatten(2)
        if self.options.context:
            factors.append(self.calendar(batch["calendar"]))
        output = network(
            [gain * batch[key] for key in ("close", "daily", "weekly")],
            context if self.options.context else context[..., :0],
            torch.cat(factors, 2),
            attention_edges(self.adjacency),
        )
        return self.decode(scales["output"] * output if self.options.relative else output, batch["usual"])

    @classmethod
    def _upgraded(cls, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Format 2 had two attention layers, and one unit for all stations."""
        tensors["unit"] = tensors["unit"].repeat(len(tensors["adjacency"]), MEASURES)
        return {key.replace(".first.", ".hidden.0.").replace(".second.", ".last."): tensors[key] for key in tensors}
