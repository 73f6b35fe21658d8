"""A seeded, made-up metro for the demo, tests and benchmarks.

    simulator = Simulator(site.settings, stations=20, trips_per_day=50_000, seed=0)
    simulator.write("stations", folder / "stations.csv")
    simulator.write("taps", folder / "taps.csv", date(2024, 3, 4))               # one whole service day
    simulator.frame("counts", start, end, minutes=5)                             # any dates or times
    history = simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 25))  # for Snapshot.of, with no database

The settings give the time zone, interval, service hours and holidays. `stadium=True` adds three crowds a week, which
the kind `events` announces. Each day follows from the seed and its date alone, so any window can be asked for in any
order.
"""

from odpredict.simulation.history import simulated_history
from odpredict.simulation.simulator import Simulator

__all__ = ["Simulator", "simulated_history"]
