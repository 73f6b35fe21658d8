"""The hybrid GLM: graph attention (branches 1 to 3) and LSTMs (branches 4 and 5), fused. Section 4 of the paper."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from odpredict.models.hybrid_glm.graph import Graph
from odpredict.models.hybrid_glm.layers import Fusion, Recurrent, SpatialBranches
from odpredict.models.hybrid_glm.settings import HybridGlmSettings

MEASURES = 2
FUSION_UNITS = 64


class HybridGLM(nn.Module):
    """The close, daily and weekly patterns and the external factors in, entries and exits for each horizon out.

    In the paper the LSTMs read all stations as one vector, and each branch gives the outputs themselves.
    With `shared` the same LSTMs serve one station at a time, and each branch gives some features of it.
    """

    def __init__(self, options: HybridGlmSettings, stations: int, horizons: int, context: int, factors: int) -> None:
        super().__init__()
        outputs = horizons * MEASURES
        features = options.features if options.shared else outputs
        self.together = 1 if options.shared else stations
        self.horizons, steps = horizons, options.weekly + options.daily + options.close
        patterns = options.close * MEASURES + context, options.daily * outputs, options.weekly * outputs
        self.spatial = SpatialBranches(patterns, features, options)
        self.temporal = Recurrent(
            self.together * MEASURES,
            self.together * features,
            units=options.temporal_units,
            layers=options.temporal_layers,
            states=steps if options.flatten else 1,
        )
        self.external = None
        if options.ablation != "NoE":
            self.external = Recurrent(
                factors, self.together * features, units=options.external_units, layers=options.external_layers
            )
        self.fusion = Fusion(4 if self.external is None else 5, stations, features)
        if options.flatten:  # a step for each station
            self.output = Recurrent(features, stations * outputs, units=FUSION_UNITS, layers=1, states=stations)
        else:
            self.output = Recurrent(self.together * features, self.together * outputs, units=FUSION_UNITS, layers=1)
        self.shortcut = nn.Linear(features, outputs) if options.shortcuts else None
        if options.relative:  # start as the profile
            for layer in filter(None, (self.temporal.dense, self.output.dense, self.shortcut)):
                nn.init.zeros_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, patterns: Sequence[Tensor], context: Tensor, factors: Tensor, graph: Graph) -> Tensor:
        """Each pattern and the result are (batch, step, station, measure).

        The steps of the daily and the weekly pattern are the horizons of one earlier day after another, oldest first.
        `context` is (batch, station, feature) and `factors` is (batch, hour, factor).
        """
        close, daily, weekly = patterns
        batch, _, stations, _ = close.shape
        nodes = [pattern.transpose(1, 2).flatten(2) for pattern in patterns]
        nodes[0] = torch.cat([nodes[0], context], 2)
        outputs = self.spatial(nodes, graph)  # 4.1
        sequence = torch.cat([weekly[:, :: self.horizons], daily[:, :: self.horizons], close], 1)
        sequence = sequence.unflatten(2, (-1, self.together)).transpose(1, 2).flatten(0, 1).flatten(2)
        outputs.append(self.temporal(sequence).view(batch, stations, -1))  # 4.2
        if self.external is not None:
            outputs.append(self.external(factors).view(batch, self.together, -1).expand(-1, stations, -1))  # 4.3
        fused = self.fusion(outputs)  # 4.4
        result = self.output(fused.reshape(-1, self.output.states, self.output.lstm.input_size)).view(
            batch, stations, -1
        )
        if self.shortcut is not None:
            result = result + self.shortcut(fused)
        return result.unflatten(2, (-1, MEASURES)).transpose(1, 2)
