"""The two networks. Each starts as the profile: its last layer is zero.

Shapes: B issues, N stations, H horizons, M pairs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from odpredict.features.arrays import PSEUDOCOUNT
from odpredict.features.other_days import AROUND_TARGETS

EMBEDDING = 16
UNKNOWN_SHARE = 0.1  # of stations in a training step, which are treated as new
RINGS = (0.0, 4.0, 9.0, 16.0)  # hops at which each head starts to look
RANK = 8
DAYS_DROPPED = 0.25  # in a training step
PAIR_PSEUDOCOUNT = 0.3


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _block(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))


def _by_station(table: Tensor, keys: Tensor) -> Tensor:
    """The rows of `table` [N, ...], and zeros for a station that training did not know."""
    return torch.cat([table, torch.zeros_like(table[:1])]).index_select(0, keys)


def _on_channels(weight: Tensor, values: Tensor) -> Tensor:
    """A linear map of the second axis."""
    return torch.bmm(weight.expand(len(values), -1, -1), values.flatten(2)).unflatten(2, values.shape[2:])


class StationEncoder(nn.Module):
    """[B, N, F] to [B, N, width], with a learned scale and shift for each station."""

    def __init__(self, features: int, stations: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.1 * torch.randn(stations, EMBEDDING))
        self.style = nn.Linear(EMBEDDING, 2 * width)
        self.read, self.block = nn.Linear(features, width), _block(width)

    def forward(self, features: Tensor, keys: Tensor) -> Tensor:
        embedding = _by_station(self.embedding, keys)
        if self.training:
            embedding = embedding * (torch.rand_like(embedding[:, :1]) > UNKNOWN_SHARE)
        scale, shift = self.style(embedding).chunk(2, dim=-1)
        hidden = functional.silu(torch.addcmul(shift, self.read(features), 1 + scale))
        return hidden + self.block(hidden)


class RingAttention(nn.Module):
    """Each head learns which stations at about one distance matter. It is how entries elsewhere become exits here."""

    def __init__(self, stations: int, width: int, head_width: int = 12) -> None:
        super().__init__()
        self.query, self.key = (nn.Parameter(0.1 * torch.randn(stations, len(RINGS), RANK)) for _ in range(2))
        self.value, self.out = nn.Linear(width, len(RINGS) * head_width), nn.Linear(len(RINGS) * head_width, width)

    @staticmethod
    def prior(hops: Tensor, sizes: Tensor) -> Tensor:
        """[heads, N, N] for `hops` [N, N] and each station's mean count."""
        rings = torch.tensor(RINGS)[:, None, None]
        return -(hops - rings).abs() / (1 + rings / 4) + sizes.log1p() - 9 * torch.eye(len(hops))

    def forward(self, hidden: Tensor, keys: Tensor, prior: Tensor) -> Tensor:
        issues, stations, _ = hidden.shape
        query, key = (_by_station(table, keys).transpose(0, 1) for table in (self.query, self.key))
        weights = torch.baddbmm(prior, query, key.mT, alpha=2).softmax(-1)
        values = self.value(hidden).view(issues, stations, len(RINGS), -1).permute(2, 1, 0, 3)
        heard = (weights @ values.flatten(2)).view(values.shape).permute(2, 1, 0, 3)
        return self.out(heard.flatten(2))


class DayMixer(nn.Module):
    """Decides for each station how much of each other day's departure from the usual will come again today."""

    def __init__(self, station_width: int, horizons: int, features: int, width: int = 16) -> None:
        super().__init__()
        self.horizons, self.of_day = horizons, nn.Linear(features, width, bias=False)
        self.of_weights, self.of_station = nn.Linear(3, width), nn.Linear(station_width, 2 * width)
        self.out = _zeroed(width, 2)

    def forward(self, hidden: Tensor, days: Tensor, weights: Tensor) -> Tensor:
        """[B, N, H, 2] in units of the spread between days, from `days` [B, F, days, N, 2].

        The stations come last, as the few units would leave a processor's vectors half empty.
        """
        of_station = self.of_station(hidden).unflatten(-1, (2, -1)).permute(0, 3, 1, 2).contiguous()[:, :, None]
        units = _on_channels(self.of_day.weight, days) + of_station + self.of_weights(weights).mT[..., None, None]
        shares = _on_channels(self.out.weight, functional.silu(units)).float() + self.out.bias[:, None, None, None]
        shares = shares * functional.dropout(torch.ones_like(shares[:, :1, :, :1, :1]), DAYS_DROPPED, self.training)
        of_targets, of_around = shares.chunk(2, 1)
        at_targets, around = days[:, -self.horizons :], days[:, AROUND_TARGETS, None]
        return ((of_targets * at_targets).sum(2) + (of_around * around).sum(2)).transpose(1, 2)


class StationNetwork(nn.Module):
    def __init__(self, features: int, stations: int, horizons: int, day_features: int, width: int = 96) -> None:
        super().__init__()
        self.encoder, self.attention = StationEncoder(features, stations, width), RingAttention(stations, width)
        self.block, self.out = _block(width), _zeroed(width, 4 * horizons)
        self.cues, self.gates = nn.Linear(features, 32, bias=False), nn.Linear(width, 32)
        self.gated = _zeroed(32, 4 * horizons)
        self.days = DayMixer(width, horizons, day_features)

    def forward(self, inputs: dict[str, Tensor], keys: Tensor, prior: Tensor) -> Tensor:
        return self.decode(inputs, self.encode(inputs, keys, prior))

    def encode(self, inputs: dict[str, Tensor], keys: Tensor, prior: Tensor) -> Tensor:
        """[B, N, width]"""
        hidden = self.encoder(inputs["features"], keys)
        hidden = hidden + self.attention(hidden, keys, prior)
        return hidden + self.block(hidden)

    def decode(self, inputs: dict[str, Tensor], hidden: Tensor) -> Tensor:
        """[B, N, H, 2]: the usual counts times a ratio, plus a number of their standard deviations."""
        features, usual = inputs["features"], inputs["usual"] + PSEUDOCOUNT
        out = self.out(hidden) + self.gated(self.cues(features) * self.gates(hidden).sigmoid())
        ratio, shift = (part.view(usual.shape) for part in out.float().chunk(2, -1))
        shift = 0.3 * shift + 0.05 * self.days(hidden, inputs["days"], inputs["day_shares"])
        return usual * (0.2 * ratio).clamp(-3, 3).exp() - PSEUDOCOUNT + shift * usual.sqrt() * inputs["spread"]


class PairNetwork(nn.Module):
    """One small network for every pair, told about its origin and its destination. Its cost is linear in pairs."""

    def __init__(self, features: int, stations: int, horizons: int, pair_features: int, width: int = 48) -> None:
        super().__init__()
        self.horizons = horizons
        self.encoder = StationEncoder(features, stations, 64)
        self.ends, self.level = nn.Linear(64, horizons * 2 * width), _zeroed(64, horizons)
        self.read, self.skip = nn.Linear(pair_features, width), _zeroed(width, pair_features)
        self.layers, self.out = nn.ModuleList(nn.Linear(width, width) for _ in range(2)), _zeroed(width, 3)

    def stations(self, features: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each station as an origin and as a destination, [B, H, N, ...]. An origin's last value is its log-ratio."""
        hidden = self.encoder(features, keys)
        ends = self.ends(hidden).float().unflatten(-1, (self.horizons, 2, -1))
        origins, destinations = ends.transpose(1, 2).unbind(3)
        return torch.cat([origins, 0.2 * self.level(hidden).float().mT[..., None]], -1), destinations

    def forward(self, features: Tensor, usual: Tensor, origins: Tensor, destinations: Tensor) -> Tensor:
        """[M] for rows of pairs, each with its origin's and its destination's row from `stations`."""
        start, level = origins[:, :-1], origins[:, -1]
        hidden = self.read(features)
        hidden = functional.silu(hidden + (start + destinations).to(hidden.dtype))
        for layer in self.layers:
            hidden = hidden + functional.silu(layer(hidden))
        own, shift, follows = self.out(hidden).float().unbind(-1)
        ratio = 0.2 * own + 0.03 * (self.skip(hidden) * features).sum(-1) + level * (1 + follows)
        scaled = (usual + PAIR_PSEUDOCOUNT) * ratio.clamp(-3, 3).exp() - PAIR_PSEUDOCOUNT
        return scaled + 0.2 * shift * (usual + 0.1).sqrt()


def hidden_weights(network: nn.Module) -> list[nn.Parameter]:
    """The matrices of the inner layers."""
    matrices = {name: weights for name, weights in network.named_parameters() if weights.ndim == 2}
    return [matrices[name] for name in matrices if any(part in name for part in ("read", "block", "layers", "ends"))]
