"""PIANet, the parallel interactive attention network. Names and line numbers are those of the paper's table 1."""

from functools import partial

import torch
from torch import Tensor, nn

from odpredict.models.pianet.layers import DenseCompression, OmnidirectionalAttention
from odpredict.models.pianet.settings import PianetSettings


class PIANet(nn.Module):
    """Earlier days' OD matrices and today's entries in, one matrix for each horizon out.

    Ablation A has no attention, B none in stage 2, C none in stage 1, and D no interaction between the branches.
    """

    def __init__(self, options: PianetSettings, matrices: int, width: int, horizons: int) -> None:
        super().__init__()
        ablation = options.ablation
        dcb = partial(
            DenseCompression,
            depth=options.depth,
            growth=options.growth,
            kernel=options.kernel,
            compression=options.compression,
        )

        def dcab(channels: int, *, attention: bool) -> nn.Module:
            block = dcb(channels, width)
            return nn.Sequential(block, OmnidirectionalAttention(width, options.kernel)) if attention else block

        self.interacts = ablation != "D"
        joined = 2 * width if self.interacts else width
        self.d1, self.d2, self.d3 = (dcab(n, attention=ablation not in ("A", "C")) for n in (matrices, width, width))
        self.d4, self.d5, self.d6, self.d7, self.d8, self.d9 = (
            dcab(n, attention=ablation not in ("A", "B")) for n in (width, width, joined, width, width, joined)
        )
        self.output = dcb(2 * width, horizons, linear=options.relative)

    def generate(self, d1: Tensor, entries: Tensor) -> Tensor:
        """Stage 1: today's matrices, in which each origin's entries are shared out over the destinations."""
        b1 = entries.to(d1.dtype).unsqueeze(-1).expand_as(d1).contiguous()  # line 2
        return b1 * torch.softmax(self.d2(d1) + self.d3(b1), dim=-1)  # line 3, equation (14)

    def forward(self, matrices: Tensor, entries: Tensor) -> Tensor:
        """(batch, matrix, origin, dest.) and (batch, width, origin) to (batch, horizon, origin, dest.)."""
        d1 = self.d1(matrices)  # line 1
        # Batch norm would cancel this constant, were the shares of a large network not smaller than its epsilon.
        m1 = self.generate(d1, entries) * matrices.shape[-1]
        d4, d5 = self.d4(d1), self.d5(m1)  # line 4
        if self.interacts:
            d6, d7 = self.d6(torch.cat([d4, d5], 1)), self.d7(d4 + d5)  # lines 5, 6
            d8, d9 = self.d8(d6 + d7), self.d9(torch.cat([d6, d7], 1))  # lines 7, 8
        else:
            d8, d9 = self.d8(self.d6(d4)), self.d9(self.d7(d5))
        return self.output(torch.cat([d8, d9], 1))  # lines 9, 10
