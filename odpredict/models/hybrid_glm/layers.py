"""The hybrid GLM's building blocks. Equation numbers are the paper's."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.graph import Graph
from odpredict.models.hybrid_glm.settings import HybridGlmSettings


class GraphAttention(GATConv):
    """Equations (4) and (5)."""

    def _set_jittable_templates(self, *_: object, **__: object) -> None:
        """They serve TorchScript alone, and would leave two temporary files behind after every forecast."""


class SpatialBranches(nn.Module):
    """Branches 1 to 3, side by side. Each is a stack of graph attention layers with dropout between them."""

    def __init__(self, features_in: Sequence[int], features_out: int, options: HybridGlmSettings) -> None:
        super().__init__()
        heads, units = options.heads, options.attention_units
        layer = partial(GraphAttention, heads=heads, residual=options.shortcuts, add_self_loops=False, edge_dim=1)
        self.hidden, self.between = nn.ModuleList(), nn.Sequential(nn.ELU(), nn.Dropout(options.dropout))
        for _ in range(options.attention_layers - 1):
            self.hidden.append(nn.ModuleList(layer(features, units, concat=True) for features in features_in))
            features_in = [units * heads] * len(features_in)
        self.last = nn.ModuleList(layer(features, features_out, concat=False) for features in features_in)

    def forward(self, inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
        """Each input and output is (batch, station, feature)."""
        batch, stations, _ = inputs[0].shape
        copies = torch.cat([graph.edges + i * stations for i in range(batch)], 1), graph.weights.repeat(batch)
        nodes = [x.flatten(0, 1) for x in inputs]
        for layers in self.hidden:
            nodes = [self.between(layer(x, *copies)) for layer, x in zip(layers.children(), nodes, strict=True)]
        return [layer(x, *copies).unflatten(0, (batch, stations)) for layer, x in zip(self.last, nodes, strict=True)]


class Recurrent(nn.Module):
    """Stacked LSTM layers (equations 6 to 11), then a dense layer on their last `states` outputs, flattened."""

    def __init__(self, features_in: int, features_out: int, *, units: int, layers: int, states: int = 1) -> None:
        super().__init__()
        self.states, self.lstm = states, nn.LSTM(features_in, units, layers, batch_first=True)
        self.dense = nn.Linear(states * units, features_out)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, step, feature) to (batch, feature)."""
        return self.dense(self.lstm(x)[0][:, -self.states :].flatten(1))


class Fusion(nn.Module):
    """Equation (12): a ReLU of the branches' sum, with a learned weight for each element of each branch."""

    def __init__(self, branches: int, stations: int, features: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(branches, 1, stations, features))

    def forward(self, outputs: list[Tensor]) -> Tensor:
        """Each output and the result are (batch, station, feature)."""
        return reduce(torch.add, map(torch.mul, self.weights.to(outputs[0].dtype), outputs)).relu()
