import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.edge_sums import Graph
from odpredict.models.hybrid_glm.graph import attention_edges, improved_adjacency, plain_adjacency
from odpredict.models.hybrid_glm.layers import Fusion, GraphAttention, Recurrent, attend
from odpredict.models.hybrid_glm.network import HybridGLM
from odpredict.models.hybrid_glm.settings import HybridGlmSettings


def line(stations):
    return np.eye(stations, k=1, dtype=int) + np.eye(stations, k=-1, dtype=int)


def test_stations_one_to_four_hops_away_weigh_four_to_one():
    assert improved_adjacency(line(7))[0].tolist() == [0, 4, 3, 2, 1, 0, 0]


def test_each_parallel_link_adds_a_half_between_its_two_stations_only():
    links = line(4)
    links[0, 1] = links[1, 0] = 3
    assert improved_adjacency(links)[:2].tolist() == [[0, 5, 3, 2], [5, 0, 4, 3]]
    assert plain_adjacency(links)[:2].tolist() == [[0, 1, 0, 0], [1, 0, 1, 0]]


def test_a_one_way_link_lets_only_its_end_attend_to_its_start():
    adjacency = improved_adjacency(np.array([[0, 1], [0, 0]]))
    edges, weights = attention_edges(torch.from_numpy(adjacency))
    assert edges.T.tolist() == [[0, 0], [0, 1], [1, 1]]
    assert weights.tolist() == [5 / 4, 4 / 4, 5 / 4]


def test_attention_is_a_softmax_over_neighbours_that_heeds_the_edge_weights():
    layer = GraphAttention(1, 1, heads=1, concat=True, residual=False)
    for weight, value in ((layer.lin.weight, 2), (layer.att_src, 0.5), (layer.att_dst, -1)):
        weight.data.fill_(value)
    layer.lin_edge.weight.data.fill_(1), layer.att_edge.data.fill_(1)
    x, edges = torch.tensor([[[1.0], [3.0]]]), torch.tensor([[0, 1, 1], [0, 0, 1]])

    # Wh = (2, 6). Station 0 scores itself 1 - 2 + 0 = -1, which leaks to -0.2, and its neighbour 3 - 2 + 1 = 2.
    own, other = math.exp(-0.2), math.exp(2)
    expected = [(own * 2 + other * 6) / (own + other), 6]
    [found] = attend([layer], [x], Graph(edges, torch.tensor([0.0, 1.0, 0.0]), 2))
    assert found.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("concat", "residual"), [(True, False), (False, True)])
def test_the_batched_attention_gives_the_values_and_gradients_of_gatconv(concat, residual):
    torch.manual_seed(0)
    sizes, options = (3, 5, 2), {"concat": concat, "residual": residual}
    layers = nn.ModuleList(GraphAttention(size, 4, heads=2, **options) for size in sizes)
    references = nn.ModuleList(GATConv(size, 4, 2, add_self_loops=False, edge_dim=1, **options) for size in sizes)
    references.load_state_dict(layers.state_dict())
    inputs = [torch.randn(5, 7, size) for size in sizes]
    edges, weights = attention_edges(torch.from_numpy(improved_adjacency(np.triu(line(7)))))
    fast = torch.cat(attend(layers, inputs, Graph(edges, weights, 7)))
    plain = torch.stack(
        [one(sample, edges, weights) for one, x in zip(references, inputs, strict=True) for sample in x]
    )
    torch.testing.assert_close(fast, plain)
    gradients = [
        torch.autograd.grad(y.square().mean(), [*net.parameters()]) for y, net in ((fast, layers), (plain, references))
    ]
    torch.testing.assert_close(*gradients)


def test_making_an_attention_layer_leaves_no_temporary_file(tmp_path):
    code = "from odpredict.models.hybrid_glm.layers import *; GraphAttention(1, 1, 1, concat=True, residual=False)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)
    assert list(tmp_path.glob("*.py")) == []


def test_the_shortcut_for_a_single_step_gives_the_state_of_the_lstm():
    torch.manual_seed(0)
    layer, x = Recurrent(3, 2, units=4, layers=1), torch.randn(5, 1, 3)
    torch.testing.assert_close(layer(x), layer.dense(layer.lstm(x)[0][:, -1]))


def test_fusion_is_a_relu_of_the_elementwise_weighted_sum():
    fusion = Fusion(branches=2, stations=1, features=2)
    fusion.weights.data = torch.tensor([[2.0, 1.0], [0.5, -3.0]]).view(2, 1, 1, 2)
    fused = fusion([torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[4.0, 1.0]]])])
    assert fused.flatten().tolist() == [2 * 1 + 0.5 * 4, max(0, 1 * 2 - 3 * 1)]


def test_the_literal_network_has_the_sizes_of_the_paper():
    network = HybridGLM(HybridGlmSettings(literal=True), stations=289, horizons=1, context=0, factors=11)
    for branch in zip(network.spatial.first, network.spatial.second, strict=True):
        assert [(layer.out_channels, layer.heads) for layer in branch] == [(6, 12), (2, 12)]
    assert network.spatial.between[1].p == 0.6
    recurrent = network.temporal, network.external, network.output
    sizes = [(part.lstm.num_layers, part.lstm.hidden_size, part.dense.out_features) for part in recurrent]
    assert (len(network.spatial.first), sizes) == (3, [(2, 600, 578), (3, 256, 578), (1, 64, 578)])
