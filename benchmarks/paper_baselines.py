"""The papers' main baselines. Each reads what the literal form of its paper's model reads, and is trained like it.

The LSTM's size and the number of neighbours are the GLM paper's. The convolutional ones are small, to suit a CPU.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.models.base import Prediction, Request, Training
from odpredict.models.hybrid_glm.graph import Graph
from odpredict.models.hybrid_glm.model import HybridGlm
from odpredict.models.hybrid_glm.network import MEASURES
from odpredict.models.paper_examples import Example
from odpredict.models.pianet.model import DAYS, ENTRIES, INTERVALS, Pianet
from odpredict.snapshot import Snapshot

CHANNELS, LSTM_UNITS, NEIGHBOURS, RIDGE = 16, 600, 5, 1e-3
UNIT = 10  # root mean squares of the trips: a bounded state must reach the busiest pairs, and 16 bits the quiet ones
PATTERNS = ("weekly", "daily", "close")


class ConvLstmNetwork(nn.Module):
    """Shi et al. (2015), with a step for each earlier day."""

    def __init__(self, channels_in: int) -> None:
        super().__init__()
        self.gates, self.out = nn.Conv2d(channels_in + CHANNELS, 4 * CHANNELS, 3, padding=1), nn.Conv2d(CHANNELS, 1, 1)

    def forward(self, days: Sequence[Tensor]) -> Tensor:
        hidden = cell = days[0].new_zeros(len(days[0]), *days[0].shape[-2:], CHANNELS).movedim(-1, 1)
        for day in reversed(days):
            gates = self.gates(torch.cat([day, hidden], 1)).chunk(4, 1)
            enter, forget, leave, new = (gate.contiguous(memory_format=torch.channels_last) for gate in gates)
            cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
            hidden = leave.sigmoid() * cell.tanh()
        return self.out(hidden)


class ResidualUnit(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(*(part for _ in range(2) for part in (nn.ReLU(), nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1))))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class StResNetNetwork(nn.Module):
    """Zhang et al. (2017), with a branch for each earlier day and a learned weight for each of its cells."""

    def __init__(self, channels_in: int, stations: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels_in, CHANNELS, 3, padding=1), ResidualUnit(), nn.Conv2d(CHANNELS, 1, 3, padding=1)
            )
            for _ in range(DAYS)
        )
        self.weights = nn.Parameter(torch.full((DAYS, stations, stations), 1 / DAYS))

    def forward(self, days: Sequence[Tensor]) -> Tensor:
        outputs = torch.cat([branch(day) for branch, day in zip(self.branches, days, strict=True)], 1)
        return (self.weights * outputs).sum(1, keepdim=True)


class ConvLstm(Pianet):
    def __init__(self, *given) -> None:
        super().__init__(*given)
        self.networks = nn.ModuleList([self.network()])

    def network(self) -> nn.Module:
        return ConvLstmNetwork(INTERVALS + ENTRIES)

    def forward(self, batch: dict[str, Tensor], network: nn.Module) -> Tensor:
        """Each day's matrices come with today's entries, repeated over the destinations."""
        unit, dtype = UNIT * self.unit, torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        entries = (batch["entries"] / self.entries_peak).to(dtype)[..., None].expand(-1, -1, -1, len(self.stations))
        days = [torch.cat([day, entries], 1) for day in (batch["matrices"] / unit).to(dtype).chunk(DAYS, 1)]
        return unit * network([day.contiguous(memory_format=torch.channels_last) for day in days]).float()


class StResNet(ConvLstm):
    def network(self) -> nn.Module:
        return StResNetNetwork(INTERVALS + ENTRIES, len(self.stations))


class LstmNetwork(nn.Module):
    """All stations as one vector."""

    def __init__(self, stations: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(stations * MEASURES, LSTM_UNITS, 2, batch_first=True)
        self.out = nn.Linear(LSTM_UNITS, stations * MEASURES)

    def forward(self, patterns: Sequence[Tensor], context: Tensor, factors: Tensor, graph: Graph) -> Tensor:
        steps = torch.cat(patterns[::-1], 1)
        return self.out(self.lstm(steps.flatten(2))[0][:, -1]).view_as(steps[:, :1])


class GatedConvolution(nn.Linear):
    """Over time, on (station, batch, step, channel)."""

    def __init__(self, channels_in: int, kernel: int) -> None:
        super().__init__(kernel * channels_in, 2 * CHANNELS)
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        steps = x.shape[2] - self.kernel + 1
        return functional.glu(super().forward(torch.cat([x[:, :, i : i + steps] for i in range(self.kernel)], 3)))


class StgcnBlock(nn.Module):
    """A gated convolution over time on each side of a first-order graph convolution."""

    def __init__(self, channels_in: int, stations: int) -> None:
        super().__init__()
        self.before, self.after = GatedConvolution(channels_in, 2), GatedConvolution(CHANNELS, 2)
        self.mix, self.norm = nn.Linear(CHANNELS, CHANNELS), nn.LayerNorm([stations, CHANNELS])

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        x = self.before(x)
        x = self.after((x + self.mix(torch.tensordot(adjacency, x, 1))).relu())
        return self.norm(x.movedim(0, 2)).movedim(2, 0)


class StgcnNetwork(nn.Module):
    """Yu et al. (2018): two blocks, and an output layer over the steps that are left."""

    def __init__(self, stations: int, steps: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(StgcnBlock(channels, stations) for channels in (MEASURES, CHANNELS))
        self.out = nn.Sequential(GatedConvolution(CHANNELS, steps - 4), nn.Linear(CHANNELS, MEASURES))

    def forward(self, patterns: Sequence[Tensor], context: Tensor, factors: Tensor, graph: Graph) -> Tensor:
        x = torch.cat(patterns[::-1], 1).movedim(2, 0)
        links = x.new_zeros(len(x), len(x)).index_put_(tuple(graph.edges), x.new_ones(()))
        adjacency = links / (links.sum(0) * links.sum(1, keepdim=True)).sqrt()
        for block in self.blocks:
            x = block(x, adjacency)
        return self.out(x).movedim(0, 2)


class Lstm(HybridGlm):
    def __init__(self, *given) -> None:
        super().__init__(*given)
        self.networks = nn.ModuleList([self.network()])

    def network(self) -> nn.Module:
        return LstmNetwork(len(self.stations))


class Stgcn(Lstm):
    def __init__(self, options, *given) -> None:
        super().__init__(options.model_copy(update={"ablation": "NoIA"}), *given)  # the links alone

    def network(self) -> nn.Module:
        return StgcnNetwork(len(self.stations), self.options.close + self.options.daily + self.options.weekly)


class LinearRegression:
    """One for each station and measure, on its own close, daily and weekly counts."""

    def __init__(self, reader: HybridGlm, inputs: np.ndarray, actual: np.ndarray) -> None:
        """`inputs` are [series, examples, counts], and `actual` [series, examples]."""
        self.reader, self.is_known = reader, ~np.isnan(actual)
        self.inputs, self.actual = inputs, np.nan_to_num(actual)
        rows = _with_ones(inputs) * self.is_known[..., None]
        products = rows.swapaxes(1, 2) @ rows + RIDGE * np.eye(rows.shape[-1])
        self.weights = np.linalg.solve(products, rows.swapaxes(1, 2) @ self.actual[..., None])[..., 0]

    @classmethod
    def fit(cls, training: Training) -> Self:
        known, t = training.snapshot, training.split.train
        reader, t = (
            HybridGlm(training.options, known.network.ids, 1, HybridGlm.FEATURES),
            t[known.timeline.in_service[t]],
        )
        inputs = np.stack([_by_series(reader.inputs(known.training_view(one))) for one in t], axis=1)
        return cls(reader, inputs, known.training_targets.counts(t).reshape(len(t), -1).T)

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        return Prediction(stations=self.forecast(_by_series(self.reader.inputs(snapshot))).reshape(1, -1, MEASURES))

    def forecast(self, inputs: np.ndarray) -> np.ndarray:
        return (_with_ones(inputs) * self.weights).sum(axis=1)


class NearestNeighbours(LinearRegression):
    """What came next after the station's most similar counts."""

    def forecast(self, inputs: np.ndarray) -> np.ndarray:
        distances = np.where(self.is_known, np.square(self.inputs - inputs[:, None]).sum(axis=2), np.inf)
        return np.take_along_axis(self.actual, distances.argpartition(NEIGHBOURS)[:, :NEIGHBOURS], 1).mean(axis=1)


def _by_series(example: Example) -> np.ndarray:
    steps = np.concatenate([example[pattern] for pattern in PATTERNS])
    return steps.reshape(len(steps), -1).T


def _with_ones(inputs: np.ndarray) -> np.ndarray:
    return np.concatenate([inputs, np.ones_like(inputs[..., :1])], axis=-1, dtype=float)
