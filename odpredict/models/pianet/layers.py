"""PIANet's building blocks. Every tensor is (batch, channel, origin, destination); equation numbers are the paper's."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _in_layout(x: Tensor, layout: torch.memory_format) -> Tensor:
    """A copy whose gradient comes back in the layout of `x`. Arithmetic on two layouts at once is not vectorised."""
    copy = x.contiguous(memory_format=layout)
    if copy.requires_grad:
        own = torch.contiguous_format if x.is_contiguous() else torch.channels_last
        copy.register_hook(lambda gradient: gradient.contiguous(memory_format=own))
    return copy


class Convolution(nn.Conv2d):
    """A convolution that keeps the matrix's size. With a kernel of 1 it runs as a product, which is much faster."""

    def __init__(self, channels_in: int, channels_out: int, kernel: int) -> None:
        super().__init__(channels_in, channels_out, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size != (1, 1):
            return _in_layout(super().forward(_in_layout(x, torch.channels_last)), torch.contiguous_format)
        weights = self.weight.flatten(1).expand(len(x), -1, -1)
        return torch.bmm(weights, x.flatten(2)).unflatten(2, x.shape[2:])


class ChannelMaximum(nn.Module):
    """The largest channel of each cell: (batch, channel, rows, columns) to (batch, 1, rows, columns)."""

    def forward(self, x: Tensor) -> Tensor:
        # Seen as a channels-last image whose channels are the cells, this is a pooling, which torch vectorises.
        cells = x.flatten(2).unsqueeze(2).permute(0, 3, 1, 2)
        return functional.adaptive_max_pool2d(cells, 1).reshape(len(x), 1, *x.shape[2:])


def convolution_unit(channels_in: int, channels_out: int, kernel: int) -> nn.Sequential:
    """A convolution, batch norm and leaky ReLU, as section 4.1.2 has after every convolution."""
    return nn.Sequential(
        Convolution(channels_in, channels_out, kernel), nn.BatchNorm2d(channels_out), nn.LeakyReLU(inplace=True)
    )


class OmnidirectionalAttention(nn.Module):
    """The OAM: weighs every element by the product of a channel attention and a spatial attention."""

    def __init__(self, channels: int, kernel: int, reduction: int = 2) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.mean_weight = nn.Parameter(torch.tensor(0.5))
        self.maximum_weight = nn.Parameter(torch.tensor(0.5))
        self.channel = nn.Sequential(nn.Linear(channels, hidden), nn.LeakyReLU(), nn.Linear(hidden, channels))
        self.channel_maximum = ChannelMaximum()
        self.spatial = convolution_unit(2, 1, kernel)

    def forward(self, x: Tensor) -> Tensor:
        maximum = functional.adaptive_max_pool2d(x, 1).flatten(1)
        g1 = self.mean_weight * x.mean((2, 3)) + self.maximum_weight * maximum  # (4)
        r1 = self.channel(g1).sigmoid()[..., None, None]  # (5)-(7)
        g2 = torch.cat([x.mean(1, keepdim=True), self.channel_maximum(x)], 1)  # (8)
        r2 = self.spatial(g2).sigmoid()  # (9)-(11)
        return x * r1 * r2  # (12), (13)


class DenseCompression(nn.Module):
    """The DCB: a dense block, whose layers each see all earlier ones, then a convolution down to `channels_out`.

    A `linear` block ends without norm or activation and starts at zero, so that it can be a signed correction.
    """

    def __init__(
        self,
        channels_in: int,
        channels_out: int,
        *,
        depth: int,
        growth: int,
        kernel: int,
        compression: int = 1,
        linear: bool = False,
    ) -> None:
        super().__init__()
        self.dense = nn.ModuleList(convolution_unit(channels_in + i * growth, growth, kernel) for i in range(depth))
        grown = channels_in + depth * growth
        self.compress = (Convolution if linear else convolution_unit)(grown, channels_out, compression)
        if isinstance(self.compress, Convolution):
            nn.init.zeros_(self.compress.weight)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.dense:
            grown = layer(x)
            x = torch.cat([x.to(grown.dtype), grown], 1)
        return self.compress(x)
