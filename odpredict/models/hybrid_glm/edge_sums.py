"""Weighted sums over a graph's edges, as sparse products: no message for each edge is ever held in memory."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning)


class EdgeSums(torch.autograd.Function):
    """For each graph of a batch and each station, the sum of `weight * value` over the edges that end there.

    `values` and the result are (graph, station, unit), `weights` is (edge, graph), and `edges` is sorted by target.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, weights: Tensor, edges: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            matrix = _block_diagonal(edges[1], edges[0], weights, values.shape[1])
            context.save_for_backward(values, weights, edges, matrix)
            return (matrix @ values.flatten(0, 1)).view_as(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        values, weights, (source, target), matrix = context.saved_tensors
        gradient, order = gradient.contiguous().flatten(0, 1), source.argsort(stable=True)
        transposed = _block_diagonal(source[order], target[order], weights.index_select(0, order), values.shape[1])
        by_edge = torch.sparse.sampled_addmm(matrix, gradient, values.flatten(0, 1).T, beta=0).values()
        return (transposed @ gradient).view_as(values), by_edge.view(len(values), -1).T.contiguous(), None


def _block_diagonal(rows: Tensor, columns: Tensor, weights: Tensor, stations: int) -> Tensor:
    """One block for each graph. `rows` is sorted."""
    graph = torch.arange(weights.shape[1], dtype=torch.int32, device=rows.device).unsqueeze(1)
    row_ends = torch.bincount(rows, minlength=stations).cumsum(0).int() + graph * len(rows)
    return torch.sparse_csr_tensor(
        functional.pad(row_ends.flatten(), (1, 0)),
        (columns.int() + graph * stations).flatten(),
        weights.T.flatten(),
        (len(graph) * stations,) * 2,
        check_invariants=False,
    )
