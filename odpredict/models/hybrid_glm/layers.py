"""The hybrid GLM's building blocks. Equation numbers are the paper's."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.graph import Graph


class GraphAttention(GATConv):
    """Equations (4) and (5)."""

    def _set_jittable_templates(self, *_: object, **__: object) -> None:
        """They serve TorchScript alone, and would leave two temporary files behind after every forecast."""


class SpatialBranches(nn.Module):
    """Branches 1 to 3, side by side. Each has two graph attention layers with dropout between them."""

    def __init__(
        self, features_in: Sequence[int], features_out: int, *, units: int, heads: int, dropout: float, residual: bool
    ) -> None:
        super().__init__()
        layer = partial(GraphAttention, heads=heads, residual=residual, add_self_loops=False, edge_dim=1)
        self.first = nn.ModuleList(layer(features, units, concat=True) for features in features_in)
        self.between = nn.Sequential(nn.ELU(), nn.Dropout(dropout))
        self.second = nn.ModuleList(layer(units * heads, features_out, concat=False) for _ in features_in)

    def forward(self, inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
        """Each input and output is (batch, station, feature)."""
        batch, stations, _ = inputs[0].shape
        copies = torch.cat([graph.edges + i * stations for i in range(batch)], 1), graph.weights.repeat(batch)
        return [
            second(self.between(first(x.flatten(0, 1), *copies)), *copies).unflatten(0, (batch, stations))
            for first, second, x in zip(self.first, self.second, inputs, strict=True)
        ]


class Recurrent(nn.Module):
    """Stacked LSTM layers (equations 6 to 11), then a dense layer on the last state."""

    def __init__(self, features_in: int, features_out: int, *, units: int, layers: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features_in, units, layers, batch_first=True)
        self.dense = nn.Linear(units, features_out)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, step, feature) to (batch, feature)."""
        return self.dense(self.lstm(x)[0][:, -1])


class Fusion(nn.Module):
    """Equation (12): a ReLU of the branches' sum, with a learned weight for each element of each branch."""

    def __init__(self, branches: int, stations: int, features: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(branches, 1, stations, features))

    def forward(self, outputs: list[Tensor]) -> Tensor:
        """Each output and the result are (batch, station, feature)."""
        return reduce(torch.add, map(torch.mul, self.weights.to(outputs[0].dtype), outputs)).relu()
