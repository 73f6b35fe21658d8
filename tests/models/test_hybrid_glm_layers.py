import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks.paper_attention import VectorisedBranches
from odpredict.models.hybrid_glm.graph import attention_edges, improved_adjacency, plain_adjacency
from odpredict.models.hybrid_glm.layers import Fusion, SpatialBranches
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


def test_without_the_improved_adjacency_only_links_count_and_every_edge_weighs_the_same():
    edges, weights = attention_edges(torch.from_numpy(plain_adjacency(line(3) * [1, 3, 1])))
    assert edges.T.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1], [2, 1], [1, 2], [2, 2]]
    assert len(weights.unique()) == 1


def test_a_one_way_link_lets_only_its_end_attend_to_its_start():
    adjacency = improved_adjacency(np.array([[0, 1], [0, 0]]))
    edges, weights = attention_edges(torch.from_numpy(adjacency))
    assert edges.T.tolist() == [[0, 0], [0, 1], [1, 1]]
    assert weights.tolist() == [5 / 4, 4 / 4, 5 / 4]


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_attention_reaches_a_hop_for_each_layer_within_its_own_sample(layers):
    torch.manual_seed(0)
    branches = SpatialBranches([1], 2, HybridGlmSettings(attention_layers=layers))
    graph, x = attention_edges(torch.from_numpy(plain_adjacency(line(5)))), torch.randn(2, 5, 1)
    changed = x.clone()
    changed[1, 0] += 1
    differs = (branches([changed], graph)[0] != branches([x], graph)[0]).any(-1)
    assert differs.tolist() == [[False] * 5, [hops <= layers for hops in range(5)]]


def test_making_an_attention_layer_leaves_no_temporary_file(tmp_path):
    code = "from odpredict.models.hybrid_glm.layers import *; GraphAttention(1, 1)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)
    assert list(tmp_path.glob("*.py")) == []


def test_fusion_is_a_relu_of_the_elementwise_weighted_sum():
    fusion = Fusion(branches=2, stations=1, features=2)
    fusion.weights.data = torch.tensor([[2.0, 1.0], [0.5, -3.0]]).view(2, 1, 1, 2)
    fused = fusion([torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[4.0, 1.0]]])])
    assert fused.flatten().tolist() == [2 * 1 + 0.5 * 4, max(0, 1 * 2 - 3 * 1)]


def test_the_literal_network_has_the_sizes_of_the_paper():
    network = HybridGLM(HybridGlmSettings(literal=True), stations=289, horizons=1, context=0, factors=11)
    for branch in zip(*network.spatial.hidden, network.spatial.last, strict=True):
        assert [(layer.out_channels, layer.heads) for layer in branch] == [(6, 12), (2, 12)]
    assert network.spatial.between[1].p == 0.6
    recurrent = network.temporal, network.external, network.output
    sizes = [(part.lstm.num_layers, part.lstm.hidden_size, part.dense.out_features) for part in recurrent]
    assert (len(network.spatial.last), sizes) == (3, [(2, 600, 578), (3, 256, 578), (1, 64, 578)])
    assert (network.temporal.dense.in_features, network.output.dense.in_features) == ((7 + 1 + 1) * 600, 289 * 64)


def test_the_benchmarks_attention_gives_the_values_and_gradients_of_the_products():
    torch.manual_seed(0)
    branches = VectorisedBranches([3], 2, HybridGlmSettings(literal=True, dropout=0))
    graph, x = attention_edges(torch.from_numpy(improved_adjacency(np.triu(line(6))))), torch.randn(2, 6, 3)
    fast, plain = (branches.train(mode)([x], graph)[0] for mode in (True, False))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), [*branches.parameters()]) for y in (fast, plain))
    )
