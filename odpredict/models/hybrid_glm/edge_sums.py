"""Weighted sums over a graph's edges, as sparse products: no message for each edge is ever held in memory."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning)


class Graph:
    """Weighted edges, sorted by target."""

    def __init__(self, edges: Tensor, weights: Tensor, stations: int) -> None:
        (self.source, self.target), self.weights, self._stations = edges, weights, stations
        self.by_source = self.source.argsort(stable=True)
        self._indices: dict[tuple[int, bool], tuple[Tensor, Tensor]] = {}

    def matrix(self, values: Tensor, *, transposed: bool = False) -> Tensor:
        """A sparse matrix with one block on its diagonal for each column of `values` (edge, copy)."""
        copies, rows, columns = values.shape[1], self.target, self.source
        if (copies, transposed) not in self._indices:
            if transposed:
                rows, columns = columns[self.by_source], rows[self.by_source]
            copy = torch.arange(copies, dtype=torch.int32, device=rows.device).unsqueeze(1)
            row_ends = torch.bincount(rows, minlength=self._stations).cumsum(0).int() + copy * len(rows)
            starts = functional.pad(row_ends.flatten(), (1, 0))
            self._indices[copies, transposed] = starts, (columns.int() + copy * self._stations).flatten()
        values = values.index_select(0, self.by_source) if transposed else values
        size = (copies * self._stations,) * 2
        return torch.sparse_csr_tensor(
            *self._indices[copies, transposed], values.T.flatten(), size, check_invariants=False
        )


class EdgeSums(torch.autograd.Function):
    """For each copy of a graph and each station, the sum of `weight * value` over the edges that end there.

    `values` and the result are (copy, station, unit), and `weights` is (edge, copy). All are float32.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, weights: Tensor, graph: Graph) -> Tensor:
        context.graph, matrix = graph, graph.matrix(weights)
        context.save_for_backward(values, weights, matrix)
        return (matrix @ values.flatten(0, 1)).view_as(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        values, weights, matrix = context.saved_tensors
        gradient, transposed = gradient.contiguous().flatten(0, 1), context.graph.matrix(weights, transposed=True)
        by_edge = torch.sparse.sampled_addmm(matrix, gradient, values.flatten(0, 1).T, beta=0).values()
        return (transposed @ gradient).view_as(values), by_edge.view(len(values), -1).T.contiguous(), None
