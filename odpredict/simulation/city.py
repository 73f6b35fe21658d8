"""A made-up city: its lines, and where people live, work and go out."""

import cmath
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from odpredict.domain.network import KM_PER_DEGREE, Link, Network, Station
from odpredict.domain.timetable import Headway, ServiceDays
from odpredict.simulation.routes import Routes

SPACING_KM = 1.4
INTERCHANGE_KM = 0.75
CHANGE_MINUTES = (3, 8)  # passengers differ in how long a change of line takes them, and so in their routes
PEAK_HOUR_SHARE = 0.14  # of a workday's trips
PEAK_LOAD_FACTOR = 0.7
PEAK_HEADWAY, OTHER_HEADWAY = 4, 6  # minutes
PEAKS = ((7 * 60, 10 * 60), (16 * 60, 20 * 60))  # of a workday, in minutes after midnight
TREES = (
    "Ash Birch Cedar Elm Fern Hazel Holly Ivy Juniper Larch Laurel Linden Maple Oak Olive Pine Poplar Rowan Willow Yew"
)
PLACES = "Bridge Cross Field Gate Hill Lane Market Park Quay Square"


class City:
    def __init__(self, stations: int, trips_per_day: int, seed: int) -> None:
        rng = np.random.default_rng([seed, stations])
        points, lines = _lay_lines(stations, rng)
        self.points = points - points.mean()  # kilometres east and north, as complex numbers
        self.line = np.array([next(n for n, line in enumerate(lines) if key in line) for key in range(stations)])
        network = _network(self.points, lines)
        self.routes = [Routes(network, minutes) for minutes in CHANGE_MINUTES]
        self.ride_minutes = np.stack([routes.minutes[:, :stations] for routes in self.routes])
        remoteness = np.abs(self.points) / np.abs(self.points).max()
        homes, jobs, outings = rng.lognormal(0, [[0.45], [0.7], [0.7]], (3, stations))
        homes, jobs, outings = homes * (0.5 + remoteness), jobs / 12**remoteness, outings / 5**remoteness
        nearness = np.exp(-self.ride_minutes[0] / 22) * rng.lognormal(0, 0.5, (stations, stations))
        np.fill_diagonal(nearness, 0)
        # [purpose, origin, destination], each purpose summing to 1: to work, an outing, and a one-way errand.
        pull = np.stack([np.outer(homes, jobs), np.outer(homes, outings), np.outer(jobs + outings, homes + outings)])
        self.shares = pull * nearness / (pull * nearness).sum(axis=(1, 2), keepdims=True)
        self.network = self._with_capacities(network, PEAK_HOUR_SHARE * trips_per_day * self.shares[:1])

    @property
    def headways(self) -> list[Headway]:
        """Trains are of the size that gives each line's links their capacity in the peaks."""
        sizes = {link.line or "": math.ceil((link.capacity or 0) * PEAK_HEADWAY / 60) for link in self.network.links}
        times = [(0, 0, OTHER_HEADWAY, None), *((*peak, PEAK_HEADWAY, ServiceDays.WORKDAY) for peak in PEAKS)]
        return [Headway(line, *row, size) for line, size in sizes.items() for row in times]

    def _with_capacities(self, network: Network, peak_hour: np.ndarray) -> Network:
        """Each line has enough trains for its busiest section on an ordinary morning."""
        routes = self.routes[0]
        rows, sections, _ = routes.rides
        totals = np.bincount(sections, routes.through(peak_hour)[rows, 0], len(routes.sections))
        load = dict(zip(routes.sections, totals.tolist(), strict=True))
        needed: dict[str | None, float] = {}
        for link in network.links:
            needed[link.line] = max(needed.get(link.line, 0), load[link.section] / PEAK_LOAD_FACTOR)
        links = (replace(link, capacity=100 * (needed[link.line] // 100 + 1)) for link in network.links)
        return replace(network, links=tuple(links))


def _lay_lines(stations: int, rng: np.random.Generator) -> tuple[np.ndarray, list[list[int]]]:
    """Each line starts from a station that is already there, so the network is connected."""
    points, lines = np.zeros(1, complex), list[list[int]]()
    arm = max(2, round(0.75 * stations**0.48))
    while len(points) < stations:
        plans = [_plan_line(points, arm, rng) for _ in range(8)]
        anchor, arms = max(plans, key=lambda plan: _worth(np.concatenate(plan[1]), points))
        line, built = [anchor], {frozenset(pair) for other in lines for pair in pairwise(other)}
        for places in arms:
            line.reverse()
            for place in places:
                nearest = int(np.abs(points - place).argmin())
                if abs(points[nearest] - place) < INTERCHANGE_KM:
                    if nearest not in line and frozenset((nearest, line[-1])) not in built:
                        line.append(nearest)
                elif len(points) < stations:
                    line.append(len(points))
                    points = np.append(points, place)
                else:
                    break
        if len(line) > 1:
            lines.append(line)
    return points, lines


def _plan_line(points: np.ndarray, arm: int, rng: np.random.Generator) -> tuple[int, list[np.ndarray]]:
    anchor, heading = int(rng.integers(len(points))), cmath.exp(1j * rng.uniform(0, math.pi))
    bends = np.exp(1j * np.cumsum(rng.normal(0, 0.12, (2, arm)), axis=1))
    ways = np.cumsum(SPACING_KM * rng.uniform(0.8, 1.2, (2, arm)) * heading * bends, axis=1)
    return anchor, [points[anchor] + ways[0], points[anchor] - ways[1]]


def _worth(places: np.ndarray, points: np.ndarray) -> float:
    """A good line serves new districts without leaving town."""
    unserved = np.minimum(np.abs(places[:, None] - points).min(axis=1), 2 * SPACING_KM)
    return float(unserved.mean() - 0.15 * np.abs(places).mean())


def _network(points: np.ndarray, lines: list[list[int]]) -> Network:
    trees, places = TREES.split(), PLACES.split()
    stations = []
    for key, point in enumerate(points / KM_PER_DEGREE):  # at sea, around latitude and longitude zero
        lap, tree = divmod(key, len(trees))
        name = f"Sim {trees[tree]} {places[(lap + tree) % len(places)]}"
        suffix = f" {lap // len(places) + 1}" if lap >= len(places) else ""
        stations.append(
            Station(f"S{key + 1:03}", name + suffix, round(float(point.imag), 5), round(float(point.real), 5))
        )
    links = [
        Link(*ends, f"Sim line {number + 1}", round(0.6 + 1.25 * float(abs(points[a] - points[b])), 1))
        for number, line in enumerate(lines)
        for a, b in pairwise(line)
        for ends in ((a, b), (b, a))
    ]
    return Network(tuple(stations), tuple(links))
