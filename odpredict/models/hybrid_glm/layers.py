"""The hybrid GLM's building blocks. Equation numbers are the paper's."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.edge_sums import EdgeSums

LARGEST_SCORE = 30.0


class GraphAttention(GATConv):
    """`GATConv` with edge weights, for a batch of samples that share one graph: equations (4) and (5).

    Its parameters, result and gradients are those of `GATConv` on as many copies of the graph, in less time.
    """

    def __init__(self, features_in: int, features_out: int, heads: int, *, concat: bool, residual: bool) -> None:
        super().__init__(
            features_in, features_out, heads, concat=concat, add_self_loops=False, edge_dim=1, residual=residual
        )

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """(batch, station, feature) in and out. `edges` is (2, edge): sources, and sorted targets."""
        h = self.lin(x).unflatten(2, (self.heads, -1)).permute(2, 0, 1, 3)  # head, batch, station, unit
        values = h.to(torch.float32, memory_format=torch.contiguous_format).flatten(0, 1)
        sums = EdgeSums.apply(values, self._coefficients(x, edges, weights).float(), edges).view(h.shape)  # (5)
        out = (sums.permute(1, 2, 0, 3).flatten(2) if self.concat else sums.mean(0)).to(h.dtype)
        return out + (self.bias if self.res is None else functional.linear(x, self.res.weight, self.bias))

    def _coefficients(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """Equation (4): (edge, head and batch)."""
        source, target = edges
        # The attention vectors are folded into W, so that the scores come from x in one product.
        vectors = torch.cat([self.att_src, self.att_dst]).unsqueeze(-1)
        projections = (vectors * self.lin.weight.unflatten(0, (self.heads, -1))).sum(2).flatten(0, 1)
        scores = functional.linear(x, projections).permute(1, 2, 0).unflatten(1, (2, -1))
        from_source, from_target = (part.contiguous().flatten(1) for part in scores.unbind(1))
        slope = (self.lin_edge.weight.view_as(self.att_edge) * self.att_edge).sum(-1).repeat_interleave(len(x), 1)
        score = from_source.index_select(0, source) + from_target.index_select(0, target)
        score = functional.leaky_relu(torch.addmm(score, weights[:, None], slope), self.negative_slope)
        # Bounded scores cannot overflow, so the softmax needs no maximum.
        alpha = functional.hardtanh(score, -LARGEST_SCORE, LARGEST_SCORE).exp()
        total = alpha.new_zeros(from_target.shape).index_add_(0, target, alpha)
        return alpha * total.reciprocal().index_select(0, target)


class SpatialBranch(nn.Module):
    """One of branches 1 to 3: two graph attention layers with dropout between them."""

    def __init__(
        self, features_in: int, features_out: int, *, units: int, heads: int, dropout: float, residual: bool
    ) -> None:
        super().__init__()
        self.first = GraphAttention(features_in, units, heads, concat=True, residual=residual)
        self.between = nn.Sequential(nn.ELU(), nn.Dropout(dropout))
        self.second = GraphAttention(units * heads, features_out, heads, concat=False, residual=residual)

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """(batch, station, feature) in and out."""
        hidden = self.between(self.first(x, edges, weights))
        return self.second(hidden, edges, weights)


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
