"""The hybrid GLM's building blocks. Equation numbers are the paper's."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.edge_sums import EdgeSums, Graph

LARGEST_SCORE = 30.0


class GraphAttention(GATConv):
    """The parameters of a `GATConv` with edge weights, for `attend`."""

    def __init__(self, features_in: int, features_out: int, heads: int, *, concat: bool, residual: bool) -> None:
        super().__init__(
            features_in, features_out, heads, concat=concat, add_self_loops=False, edge_dim=1, residual=residual
        )

    def _set_jittable_templates(self, *_: object, **__: object) -> None:
        """They serve TorchScript alone, and would leave two temporary files behind after every forecast."""

    def shortcut(self, x: Tensor) -> Tensor:
        return self.bias if self.res is None else functional.linear(x, self.res.weight, self.bias)


def attend(modules: Iterable[nn.Module], inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
    """Equations (4) and (5) for layers of one shape, each on its own (batch, station, feature).

    Results and gradients are those of each `GATConv` on as many copies of the graph. All their heads run as one.
    """
    layers = cast(list[GraphAttention], list(modules))
    like = layers[0]
    h = torch.stack([layer.lin(x) for layer, x in zip(layers, inputs, strict=True)]).unflatten(3, (like.heads, -1))
    with torch.autocast(h.device.type, enabled=False):
        # layer, head, batch, station, unit
        values = h.permute(0, 3, 1, 2, 4).to(torch.float32, memory_format=torch.contiguous_format)
        alpha = _coefficients(layers, values.flatten(0, 1), graph)
        sums = EdgeSums.apply(values.flatten(0, 2), alpha, graph).view_as(values)  # (5)
    outputs = sums.permute(0, 2, 3, 1, 4).to(h.dtype).flatten(3) if like.concat else sums.mean(1).to(h.dtype)
    return [out + layer.shortcut(x) for out, layer, x in zip(outputs, layers, inputs, strict=True)]


def _coefficients(layers: Sequence[GraphAttention], values: Tensor, graph: Graph) -> Tensor:
    """Equation (4), from (head, batch, station, unit) to (edge, head and batch)."""
    heads, batch, stations, _ = values.shape
    vectors = [layer.att_src for layer in layers] + [layer.att_dst for layer in layers]
    scores = torch.bmm(values.flatten(1, 2), torch.cat(vectors).view(2, heads, -1).permute(1, 2, 0))
    from_source, from_target = scores.view(-1, stations, 2).permute(2, 1, 0).contiguous()
    on_weights = torch.cat([layer.lin_edge.weight for layer in layers]).view(1, heads, -1)
    slope = (on_weights * torch.cat([layer.att_edge for layer in layers], 1)).sum(-1).repeat_interleave(batch, 1)
    score = from_source.index_select(0, graph.source) + from_target.index_select(0, graph.target)
    score = functional.leaky_relu(torch.addmm(score, graph.weights[:, None], slope), layers[0].negative_slope)
    # Bounded scores cannot overflow, so the softmax needs no maximum.
    alpha = functional.hardtanh(score, -LARGEST_SCORE, LARGEST_SCORE).exp()
    total = alpha.new_zeros(from_target.shape).index_add_(0, graph.target, alpha)
    return alpha * total.reciprocal().index_select(0, graph.target)


class SpatialBranches(nn.Module):
    """Branches 1 to 3, side by side. Each has two graph attention layers with dropout between them."""

    def __init__(
        self, features_in: Sequence[int], features_out: int, *, units: int, heads: int, dropout: float, residual: bool
    ) -> None:
        super().__init__()
        layer = partial(GraphAttention, heads=heads, residual=residual)
        self.first = nn.ModuleList(layer(features, units, concat=True) for features in features_in)
        self.between = nn.Sequential(nn.ELU(), nn.Dropout(dropout))
        self.attend = attend
        self.second = nn.ModuleList(layer(units * heads, features_out, concat=False) for _ in features_in)

    def forward(self, inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
        """Each input and output is (batch, station, feature)."""
        hidden = [self.between(x) for x in self.attend(self.first, inputs, graph)]
        return self.attend(self.second, hidden, graph)


class Recurrent(nn.Module):
    """Stacked LSTM layers (equations 6 to 11), then a dense layer on the last state."""

    def __init__(self, features_in: int, features_out: int, *, units: int, layers: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features_in, units, layers, batch_first=True)
        self.dense = nn.Linear(units, features_out)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, step, feature) to (batch, feature)."""
        single = x.shape[1] == self.lstm.num_layers == 1
        return self.dense(self._first_state(x[:, 0]) if single else self.lstm(x)[0][:, -1])

    def _first_state(self, x: Tensor) -> Tensor:
        """One step from a state of zero needs neither the forget gate nor the recurrent weights."""
        weights, _, input_bias, state_bias = self.lstm.parameters()
        weights_by_gate, bias_by_gate = weights.chunk(4), (input_bias + state_bias).chunk(4)
        enter, cell, leave = (functional.linear(x, weights_by_gate[gate], bias_by_gate[gate]) for gate in (0, 2, 3))
        return leave.sigmoid() * (enter.sigmoid() * cell.tanh()).tanh()


class Fusion(nn.Module):
    """Equation (12): a ReLU of the branches' sum, with a learned weight for each element of each branch."""

    def __init__(self, branches: int, stations: int, features: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(branches, 1, stations, features))

    def forward(self, outputs: list[Tensor]) -> Tensor:
        """Each output and the result are (batch, station, feature)."""
        return reduce(torch.add, map(torch.mul, self.weights.to(outputs[0].dtype), outputs)).relu()
