"""The assignment's accuracy and speed, on simulated networks.

python -m benchmarks.assignment choice
python -m benchmarks.assignment bands
python -m benchmarks.assignment speed
python -m benchmarks.assignment what-if
"""

import time
from collections.abc import Callable
from datetime import date
from itertools import pairwise

import numpy as np
import typer

from benchmarks.choosers import chosen_loads
from benchmarks.sites import temporary_site
from odpredict.assignment.assignment import Assignment, assignment_for
from odpredict.assignment.lines import Carrier, section_loads
from odpredict.assignment.supply import Supply
from odpredict.cli.common import print_table
from odpredict.domain.estimate import Estimate
from odpredict.domain.network import Link, Network, Station
from odpredict.ensemble.forecast import forecast
from odpredict.ingest import load_file
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.publish import line_loads
from odpredict.jobs.what_if import what_if
from odpredict.models.base import Request
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.simulation.city import City
from odpredict.simulation.routes import Routes as QuickestRoutes
from odpredict.snapshot import Snapshot

app = typer.Typer()
SIZES = ((20, 15, 200_000), (80, 15, 1_200_000), (372, 5, 4_500_000))  # stations, interval minutes, trips a day
HEADWAYS = (3, 4, 5, 6, 8, 10)  # minutes; each line draws one


def grid(side: int, seed: int) -> tuple[Network, np.ndarray]:
    """A line along each row and column, and one that turns a corner on their tracks. Most trips have a choice."""
    rng, keys = np.random.default_rng(seed), np.arange(side**2).reshape(side, side)
    lines = [*keys.tolist(), *keys.T.tolist(), [*keys[1, :-1], *keys[2:, -2]]]
    minutes = {frozenset(pair): round(rng.uniform(2, 4), 1) for line in lines for pair in pairwise(line)}
    links = (
        Link(int(a), int(b), str(number), minutes[frozenset(pair)])
        for number, line in enumerate(lines)
        for pair in pairwise(line)
        for a, b in (pair, pair[::-1])
    )
    stations = tuple(Station(str(key), str(key)) for key in keys.flat)
    return Network(stations, tuple(links)), np.outer(*rng.lognormal(0, 0.5, (2, side**2))).astype(np.float32)


def city(stations: int, seed: int) -> tuple[Network, np.ndarray]:
    made = City(stations, 1, seed)
    return made.network, made.shares.sum(axis=0).astype(np.float32) * 10_000


def choice_errors(network: Network, od: np.ndarray, people: int, seed: int) -> tuple[float, float]:
    """The absolute error over the load, by line and section: of the assignment, and of the single quickest route."""
    headways = dict(zip(network.lines, np.random.default_rng(seed).choice(HEADWAYS, len(network.lines)), strict=True))
    truth = chosen_loads(network, headways, od, people, seed)
    supply = Supply(network, tuple(60 / headways[link.line] for link in network.tracks), (True,) * len(truth))
    ours = Assignment(supply).loader.loads(np.stack([od] * 4), 60).passengers[-1]
    return tuple(
        float(abs(loads - truth).sum() / truth.sum()) for loads in (ours, _quickest_loads(network, headways, od))
    )


def _quickest_loads(network: Network, headways: dict[str, float], od: np.ndarray) -> np.ndarray:
    """By running time and five minutes for a change. A section's passengers are shared among its lines by frequency."""
    routes = QuickestRoutes(network, 5)
    rows, sections, _ = routes.rides
    totals = np.bincount(sections, routes.through(od[None])[rows, 0], len(routes.sections))
    section = np.array([routes.sections.index(link.section) for link in network.tracks])
    trains = np.array([1 / headways[link.line] for link in network.tracks])
    return totals[section] * trains / np.bincount(section, trains)[section]


@app.command()
def choice(seeds: int = 3) -> None:
    """Against passengers who choose by a rule of their own."""
    rows = []
    for make, size, people in ((city, 80, 50), (city, 372, 4), (grid, 5, 200), (grid, 8, 50)):
        errors = [choice_errors(*make(size, seed), people, seed) for seed in range(1, seeds + 1)]
        rows.append((f"{make.__name__} {size}", *100 * np.mean(errors, axis=0)))
    print_table(("network", "assignment, % error", "quickest route, % error"), rows)


@app.command()
def bands(stations: int = 20, seed: int = 7) -> None:
    """How often the true count is within the 80% band of the profile's horizon 1, where 20 or more are expected."""
    simulator = Simulator(parse_settings({"network": {"timezone": "UTC"}}), stations, 10_000 * stations, seed)
    clock, history = simulator.clock, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 23))
    held: dict[str, list[bool]] = {"entries": [], "lines": []}
    for issue in clock.issues(*map(clock.issue_at, ("2024-03-18T06:00", "2024-03-23T00:00")))[::5]:
        snapshot = Snapshot.of(history, issue)
        result = forecast(snapshot, [], Request.next(snapshot))
        truth = simulator.frame("sections", clock.start(issue), clock.start(issue + 1)).passengers.to_numpy()
        order = sorted(range(len(truth)), key=lambda place: simulator.network.tracks[place].section)
        for name, (mean, low, high), actual in (
            ("entries", [part[0, :, 0] for part in result.stations], snapshot.actuals.counts(snapshot.now)[:, 0]),
            ("lines", [part[order] for part in line_loads(result, Carrier())[0].passengers], truth),
        ):
            held[name] += ((low <= actual) & (actual <= high))[mean >= 20].tolist()
    print_table(("band of", "cells", "coverage"), ((name, len(own), float(np.mean(own))) for name, own in held.items()))


@app.command()
def speed(seed: int = 7) -> None:
    """The loads of one issue's six horizons, routes included, from the true trips of a morning peak."""
    rows = []
    for stations, minutes, trips in SIZES:
        network = {"timezone": "UTC", "interval_minutes": minutes}
        settings = {"network": network, "forecast": {"horizons": 6}, "feeds": {"counts_delay_minutes": 0}}
        simulator = Simulator(parse_settings(settings), stations, trips, seed)
        clock, history = simulator.clock, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 9))
        for at in ("08:00", "09:45"):  # the timetable changes at 10:00
            snapshot = Snapshot.of(history, clock.issue_at(f"2024-03-08T{at}"))
            od, counts = snapshot.actuals.od(snapshot.targets), snapshot.actuals.counts(snapshot.targets)
            assignment_for.cache_clear()
            started = time.process_time()
            lines = Carrier().carry(snapshot, snapshot.targets, od, Estimate(counts, counts, counts), 0)
            loads = section_loads(snapshot.network, lines).passengers
            seconds = time.process_time() - started
            truth = simulator.frame("sections", clock.start(snapshot.issue), clock.start(snapshot.issue + 6)).passengers
            rows.append((stations, minutes, at, abs(loads.ravel() - truth).sum() / truth.sum(), seconds))
    print_table(("stations", "interval", "issue", "error over load", "cpu seconds"), rows)


@app.command("what-if")
def time_what_if(stations: int = 372, minutes: int = 15, trips: int = 1_000_000) -> None:
    """A line closed for a day, beside the night's outlook. Both are timed as jobs, with their database work."""
    network = {"timezone": "UTC", "interval_minutes": minutes, "service_start": "05:00", "service_end": "00:00"}
    with temporary_site({"network": network}) as site:
        simulator, span = Simulator(site.settings, stations, trips), (date(2024, 3, 4), date(2024, 3, 7))
        for kind in ("stations", "links", "service", "trips"):
            load_file(site, kind, simulator.write(kind, site.folder / f"{kind}.parquet", *span))
        events, issue = site.folder / "events.csv", site.clock.issue_at("2024-03-07T04:00")
        events.write_text(f"start,end,kind,line\n2024-03-08,2024-03-08,closed,{simulator.network.lines[0]}\n")
        jobs = {"outlook": lambda: write_outlook(site, issue), "what-if": lambda: what_if(site, events, "x", issue)}
        rows = [(name, *_timed(job)) for name, job in jobs.items()]
    print_table(("job", "seconds", "cpu seconds, less the database's"), rows)


def _timed(job: Callable[[], object]) -> tuple[float, float]:
    assignment_for.cache_clear()
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    app()
