"""The hybrid GLM's building blocks. Equation numbers are the paper's."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

LARGEST_SCORE = 30.0


class GraphAttention(GATConv):
    """`GATConv` with edge weights, for a batch of samples that share one graph: equations (4) and (5).

    Its result is that of `GATConv` on as many copies of the graph. Keeping the batch as the last axis of each
    message is several times faster, since every edge then moves one long run of memory.
    """

    def __init__(self, features_in: int, features_out: int, heads: int, *, concat: bool, residual: bool) -> None:
        super().__init__(
            features_in, features_out, heads, concat=concat, add_self_loops=False, edge_dim=1, residual=residual
        )

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """(batch, station, feature) in and out. `edges` is (2, edge), sources first, with a loop at every station."""
        source, target = edges
        h = self.lin(x).unflatten(2, (self.heads, -1)).permute(1, 3, 2, 0).contiguous()  # station, unit, head, batch
        # The attention vectors are folded into W, so that the scores come from x in one product.
        vectors = torch.cat([self.att_src, self.att_dst]).unsqueeze(-1)
        projections = (vectors * self.lin.weight.unflatten(0, (self.heads, -1))).sum(2).flatten(0, 1)
        scores = functional.linear(x, projections).permute(1, 2, 0).unflatten(1, (2, -1))
        from_source, from_target = (part.contiguous() for part in scores.unbind(1))  # station, head, batch
        slope = (self.lin_edge.weight.view_as(self.att_edge) * self.att_edge).sum(-1, keepdim=True)
        score = from_source.index_select(0, source) + from_target.index_select(0, target)
        score = score + (weights[:, None, None] * slope).to(score.dtype)
        # Bounded scores cannot overflow, so the softmax needs no maximum, and can divide after the sum over edges.
        alpha = functional.leaky_relu(score, self.negative_slope).clamp(-LARGEST_SCORE, LARGEST_SCORE).exp()
        total = alpha.new_zeros(from_target.shape).index_add_(0, target, alpha)
        out = self.propagate(edges, x=h, alpha=alpha) / total.unsqueeze(1)
        out = out.permute(3, 0, 2, 1).flatten(2) if self.concat else out.mean(2).permute(2, 0, 1)
        return out + self.bias.to(out.dtype) + (0 if self.res is None else self.res(x))

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha.unsqueeze(1) * x_j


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
        return self.dense(self.lstm(x)[0][:, -1])


class Fusion(nn.Module):
    """Equation (12): a ReLU of the branches' sum, with a learned weight for each element of each branch."""

    def __init__(self, branches: int, stations: int, features: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(branches, 1, stations, features))

    def forward(self, outputs: list[Tensor]) -> Tensor:
        """Each output and the result are (batch, station, feature)."""
        return (self.weights * torch.stack(outputs)).sum(0).relu()
