"""A training step of each paper model, beside the same network in plain eager float32.

    python -m benchmarks.training_step [--stations 20 80 372] [--threads 1]

The plain step has the same weights, batch, loss and gradient clipping, but torch's own Conv2d and LSTM,
torch-geometric's own GATConv on a batch of graphs, no autocast and torch's default AdamW.
It runs on CUDA when there is one.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from odpredict.models.hybrid_glm.edge_sums import Graph
from odpredict.models.hybrid_glm.layers import GraphAttention, Recurrent, SpatialBranches
from odpredict.models.hybrid_glm.model import HybridGlm
from odpredict.models.paper_model import PaperModel
from odpredict.models.pianet.layers import ChannelMaximum, Convolution
from odpredict.models.pianet.model import Pianet
from odpredict.models.training import Stepper
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LARGEST_LITERAL_PIANET = 100  # stations: the memory for a batch of 16 whole matrices grows with their square


def plain_attention(fast: GraphAttention) -> GATConv:
    options = {"concat": fast.concat, "residual": fast.residual, "add_self_loops": False, "edge_dim": 1}
    layer = GATConv(fast.in_channels, fast.out_channels, fast.heads, **options)
    layer.load_state_dict(fast.state_dict())
    return layer


def attend_plainly(layers: Sequence[GATConv], inputs: Sequence[Tensor], graph: Graph) -> list[Tensor]:
    (batch, stations, _), edges = inputs[0].shape, torch.stack([graph.source, graph.target])
    copies, weights = torch.cat([edges + i * stations for i in range(batch)], 1), graph.weights.repeat(batch)
    return [
        layer(x.flatten(0, 1), copies, weights).unflatten(0, x.shape[:2])
        for layer, x in zip(layers, inputs, strict=True)
    ]


def plain_twin(model: PaperModel) -> PaperModel:
    twin = deepcopy(model)
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, Convolution):
            layer.forward = partial(nn.Conv2d.forward, layer)
        elif isinstance(layer, ChannelMaximum):
            layer.forward = lambda x: x.max(1, keepdim=True).values
        elif isinstance(layer, Recurrent):
            layer.forward = lambda x, layer=layer: layer.dense(layer.lstm(x)[0][:, -1])
        elif isinstance(layer, GraphAttention):
            twin.set_submodule(name, plain_attention(layer))
        elif isinstance(layer, SpatialBranches):
            layer.attend = attend_plainly
    return twin


def seconds(step: Callable[[], None]) -> float:
    started = time.perf_counter()
    step()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def compare(kind: type[PaperModel], snapshot: Snapshot, *, literal: bool, rounds: int) -> dict[str, float]:
    random, options = np.random.default_rng(0), kind.options_type(literal=literal)
    model = kind(options, snapshot.network.ids, len(snapshot.targets))
    t = np.flatnonzero(snapshot.timeline.in_service & snapshot.past.has_od)[-options.batch_size :]
    examples = list(model.examples(snapshot, map(snapshot.training_view, t), random, np.inf))
    model.calibrate(snapshot, examples)
    plan, twin = model.plan(len(examples)), plain_twin(model).to(DEVICE)
    stepper, optimiser = Stepper(model.to(DEVICE), plan, DEVICE), torch.optim.AdamW(twin.parameters())
    batch = model.batch([model.vary(example, random) for example in examples])
    torch.testing.assert_close(twin.eval().loss(batch), model.eval().loss(batch), rtol=1e-3, atol=0)
    twin.train(), model.train()

    def plain_step() -> None:
        optimiser.zero_grad()
        twin.loss(batch).backward()
        if plan.largest_gradient:
            nn.utils.clip_grad_norm_(twin.parameters(), plan.largest_gradient)
        optimiser.step()

    steps = plain_step, lambda: stepper.step(lambda: model.loss(batch), 0.9)
    times = [[seconds(step) for step in steps] for _ in range(2 + rounds)][2:]
    plain, ours = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    return {"plain ms": plain, "ours ms": ours, "ratio": plain / ours}


def simulated(stations: int) -> Snapshot:
    network = {"timezone": "UTC", "interval_minutes": 30, "service_start": "06:00", "service_end": "23:00"}
    settings = parse_settings({"network": network, "forecast": {"horizons": 6}, "feeds": {"counts_delay_minutes": 0}})
    simulator, end = Simulator(settings, stations, trips_per_day=300 * stations), date(2024, 3, 7)
    return Snapshot.of(simulated_history(simulator, date(2024, 3, 4), end), simulator.clock.service(end).start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stations", type=int, nargs="+", default=[20, 80, 372])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows = {}
    for stations in options.stations:
        snapshot = simulated(stations)
        for kind, literal in ((Pianet, False), (Pianet, True), (HybridGlm, False), (HybridGlm, True)):
            if not (kind is Pianet and literal and stations > LARGEST_LITERAL_PIANET):
                key = kind.name, "literal" if literal else "default", stations
                rows[key] = compare(kind, snapshot, literal=literal, rounds=options.rounds)
    print(f"{DEVICE.type}, {options.threads} threads")
    print(pd.DataFrame(rows).T.sort_index().rename_axis(["model", "form", "stations"]).round(1).to_string())


if __name__ == "__main__":
    main()
