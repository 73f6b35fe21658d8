"""The literal GLM with its attention rearranged for training on a CPU, which halves the hours that it takes.

`GATConv` lays its messages out as (edge, head, unit), and the paper's 6 or 2 units are too few to vectorise. Here the
heads of all samples come last. The weights and the results are the same, and forecasts use `GATConv` itself.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from odpredict.models.hybrid_glm.graph import Graph
from odpredict.models.hybrid_glm.layers import GraphAttention, SpatialBranches
from odpredict.models.hybrid_glm.model import HybridGlm


def attend(layer: GraphAttention, x: Tensor, graph: Graph) -> Tensor:
    """(batch, station, feature) in and out, for a layer without a shortcut."""
    (source, target), heads = graph.edges, layer.heads

    def by_target(values: Tensor) -> Tensor:
        return values.new_zeros(x.shape[1], *values.shape[1:]).index_add(0, target, values)

    nodes = layer.lin(x).unflatten(2, (heads, -1)).permute(1, 3, 0, 2).contiguous()  # (station, unit, batch, head)
    sent, received = ((nodes * vector[0].T[:, None]).sum(1).flatten(1) for vector in (layer.att_src, layer.att_dst))
    per_weight = (layer.lin_edge.weight.view(heads, -1) * layer.att_edge[0]).sum(1).repeat(len(x))
    scores = torch.addr(sent.index_select(0, source) + received.index_select(0, target), graph.weights, per_weight)
    shares = functional.leaky_relu(scores, layer.negative_slope).exp()
    messages = nodes.flatten(2).index_select(0, source) * shares[:, None]
    means = by_target(messages.flatten(1)).view_as(nodes.flatten(2)) / by_target(shares)[:, None]
    means = means.view_as(nodes).permute(2, 0, 3, 1)
    return (means.flatten(2) if layer.concat else means.mean(2)) + layer.bias


class VectorisedBranches(SpatialBranches):
    def forward(self, inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
        if not self.training:
            return super().forward(inputs, graph)
        for layers in self.hidden:
            inputs = [self.between(attend(layer, x, graph)) for layer, x in zip(layers, inputs, strict=True)]
        return [attend(layer, x, graph) for layer, x in zip(self.last, inputs, strict=True)]


class LiteralGlm(HybridGlm):
    def __init__(self, *given) -> None:
        super().__init__(*given)
        for network in self.networks:
            network.spatial.__class__ = VectorisedBranches
