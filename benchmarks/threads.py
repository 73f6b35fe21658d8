"""The networks on one thread and on all cores. Run it on an idle machine, and again with a core taken by other work.

python -m benchmarks.threads
"""

import odpredict  # noqa: F401 - it sets up the threads, so it comes before torch

# isort: split
import os
import timeit
from collections.abc import Callable

import torch

from odpredict.models.pianet.network import PIANet
from odpredict.models.pianet.settings import PianetSettings
from odpredict.models.residual.networks import RINGS, StationNetwork, hidden_weights
from odpredict.models.training import Plan, Stepper

STATIONS, HORIZONS, REPEATS = 372, 6, 10


def training_step(network: torch.nn.Module, *inputs: object) -> Callable[[], None]:
    muon = hidden_weights(network) if isinstance(network, StationNetwork) else ()
    stepper = Stepper(network, Plan(1, 1, 0.001, muon=muon), torch.device("cpu"))
    return lambda: stepper.step(lambda: network(*inputs).float().square().mean(), 0.5)


def main() -> None:
    trained, asked = (PIANet(PianetSettings(), 70, 9, HORIZONS) for _ in range(2))
    whole = torch.rand(1, 70, STATIONS, STATIONS), torch.rand(1, 9, STATIONS)
    shapes = {"features": [130], "usual": [HORIZONS, 2], "spread": [HORIZONS, 2]}
    batch = {key: torch.rand(8, STATIONS, *shape) for key, shape in shapes.items()}
    batch |= {"days": torch.rand(8, 16, 10, STATIONS, 2), "day_shares": torch.rand(8, 10, 3)}
    prior = torch.zeros(len(RINGS), STATIONS, STATIONS)
    jobs = {
        "a forecast of pianet": torch.inference_mode()(lambda: asked.eval()(*whole)),
        "a step of pianet": training_step(trained, torch.rand(16, 70, 32, 32), torch.rand(16, 9, 32)),
        "a step of residual": training_step(
            StationNetwork(130, STATIONS, HORIZONS, 16), batch, torch.arange(STATIONS), prior
        ),
    }
    for name, job in jobs.items():
        for threads in (1, os.cpu_count()):
            torch.set_num_threads(threads)
            job()
            print(f"{name}, {threads} threads: {1000 * timeit.timeit(job, number=REPEATS) / REPEATS:.0f} ms")


if __name__ == "__main__":
    main()
