import math

import pytest
import torch
from torch import nn

from odpredict.models.pianet.layers import ChannelMaximum, Convolution, DenseCompression, OmnidirectionalAttention
from odpredict.models.pianet.network import PIANet
from odpredict.models.pianet.settings import PianetSettings


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def attended_blocks(network):
    return {name.split(".")[0] for name, part in network.named_modules() if isinstance(part, OmnidirectionalAttention)}


def test_attention_weighs_each_element_by_its_channel_and_its_cell():
    attention = OmnidirectionalAttention(channels=2, kernel=1).eval()
    squeeze, _, excite = attention.channel
    squeeze.weight.data, squeeze.bias.data = torch.tensor([[1.0, -1.0]]), torch.zeros(1)
    excite.weight.data, excite.bias.data = torch.tensor([[1.0], [-2.0]]), torch.zeros(2)
    attention.spatial[0].weight.data = torch.tensor([2.0, -1.5]).view(1, 2, 1, 1)
    x = torch.tensor([[1.0, 3.0], [2.0, 0.0]]).view(1, 2, 1, 2)

    # G1 = (2 + 3, 1 + 2) / 2 = (2.5, 1.5), so L1 = 1 and S1 = sigmoid(1, -2).
    channel = sigmoid(1), sigmoid(-2)
    # The cells' (mean, maximum) are (1.5, 2) and (1.5, 3), so the convolution gives 0 and -1.5, and L2 = (0, -0.015).
    cell = sigmoid(0), sigmoid(-0.015)
    expected = [1 * channel[0] * cell[0], 3 * channel[0] * cell[1], 2 * channel[1] * cell[0], 0]
    assert attention(x).flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_each_dense_layer_sees_the_input_and_every_earlier_layer():
    block = DenseCompression(1, 1, depth=2, growth=1, kernel=1).eval()
    for unit, weights in zip([*block.dense, block.compress], ([2.0], [1.0, 1.0], [100.0, 10.0, 1.0]), strict=True):
        unit[0].weight.data = torch.tensor(weights).view(1, -1, 1, 1)
    # The layers give 2 and 1 + 2.
    assert block(torch.ones(1, 1, 1, 1)).item() == pytest.approx(123, abs=0.01)


@pytest.mark.parametrize("kernel", [1, 3])
def test_the_fast_layers_give_the_values_and_gradients_of_the_plain_ones(kernel):
    torch.manual_seed(0)
    x, convolution = torch.randn(2, 3, 4, 5, requires_grad=True), Convolution(3, 6, kernel)
    fast = ChannelMaximum()(convolution(x))
    plain = nn.Conv2d.forward(convolution, x).amax(1, keepdim=True)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, convolution.weight]) for y in (fast, plain)))


def test_the_rows_of_the_generated_matrices_sum_to_the_entries():
    torch.manual_seed(0)
    entries = 100 * torch.rand(2, 9, 5)
    generated = PIANet(PianetSettings(literal=True, depth=2), 9, 9, 1).generate(torch.rand(2, 9, 5, 5), entries)
    torch.testing.assert_close(generated.sum(dim=3), entries)
    assert not torch.allclose(generated.sum(dim=2), entries, rtol=0.1)


@pytest.mark.parametrize(
    ("ablation", "blocks"), [("none", "123456789"), ("A", ""), ("B", "123"), ("C", "456789"), ("D", "123456789")]
)
def test_each_ablation_has_attention_in_the_blocks_that_the_paper_names(ablation, blocks):
    network = PIANet(PianetSettings(literal=True, depth=2, ablation=ablation), 9, 9, 2)
    assert attended_blocks(network) == {f"d{number}" for number in blocks}
    assert sum(isinstance(part, DenseCompression) for part in network.modules()) == 10
    assert network(torch.rand(2, 9, 4, 4), torch.rand(2, 9, 4)).shape == (2, 2, 4, 4)


@pytest.mark.parametrize(("ablation", "interacts"), [("none", True), ("D", False)])
def test_todays_entries_reach_the_earlier_days_branch_except_in_ablation_d(ablation, interacts):
    torch.manual_seed(0)
    network = PIANet(PianetSettings(literal=True, depth=2, ablation=ablation), 9, 9, 1)
    matrices, seen = torch.rand(2, 9, 4, 4), []
    network.d8.register_forward_hook(lambda block, given, result: seen.append(result))
    for _ in range(2):
        network(matrices, torch.rand(2, 9, 4))
    assert torch.equal(*seen) != interacts


def test_every_convolution_of_the_literal_network_is_three_by_three():
    parts = PIANet(PianetSettings(literal=True), 9, 9, 1).modules()
    assert {part.kernel_size for part in parts if isinstance(part, Convolution)} == {(3, 3)}
