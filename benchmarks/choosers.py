"""Simulated passengers who choose their routes by a rule of their own, against which the assignment is held.

Each looks up real departures and takes the journey that feels best: a person has a taste for or against each line, and
minds changes more or less. Nobody draws from a logit or knows of mean waits, and no code is shared with the product.
"""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import pairwise

import numpy as np

from odpredict.domain.network import Network

TASTE = 0.15  # the spread of the logarithm of how long a minute on a line feels
CHANGE_WALK, CHANGE_DISLIKE = 2, (0, 6)  # minutes: to the other platform, and the range of what it feels like on top


def chosen_loads(network: Network, headways: dict[str, float], od: np.ndarray, people: int, seed: int) -> np.ndarray:
    """[tracks] for the trips `od`. Each origin's are shared among `people`, each of whom comes at a random time."""
    rng, loads = np.random.default_rng(seed), np.zeros(len(network.tracks))
    leaving = defaultdict(list)
    for place, link in enumerate(network.tracks):
        leaving[link.from_key].append(place)
    for origin in np.repeat(np.arange(len(od)), people):
        departures = _departures(network, headways, rng)
        feel = dict(zip(network.lines, rng.lognormal(0, TASTE, len(network.lines)), strict=True))
        dislike, seen, arrived = rng.uniform(*CHANGE_DISLIKE), set(), {origin}
        journeys: list[tuple[float, float, tuple[int, ...]]] = [(0, 0, ())]  # felt minutes, real minutes, links
        while journeys:
            felt, now, way = heappop(journeys)
            last = network.tracks[way[-1]] if way else None
            if last in seen:
                continue
            seen.add(last)
            if (here := last.to_key if last else origin) not in arrived:
                arrived.add(here)
                loads[list(way)] += od[origin, here] / people
            for place in leaving[here]:
                link = network.tracks[place]
                stays = last is not None and last.line == link.line and last.from_key != link.to_key
                ready = now + CHANGE_WALK * (last is not None)
                leaves = now if stays else ready + (departures[place] - ready) % headways[link.line]
                cost = leaves - now + feel[link.line] * link.minutes + dislike * (last is not None and not stays)
                heappush(journeys, (felt + cost, leaves + link.minutes, (*way, place)))
    return loads


def _departures(network: Network, headways: dict[str, float], rng: np.random.Generator) -> list[float]:
    """For each link, the minute at which one of its trains leaves. Each direction of each line has its own phase."""
    found: dict[object, float] = {}
    for line in network.lines:
        links = {link.section: link for link in network.tracks if link.line == line}
        neighbours = defaultdict(set)
        for start, end in links:
            neighbours[start].add(end)
        for terminus in (stop for stop, others in neighbours.items() if len(others) == 1):
            stops, minute = [terminus], rng.uniform(0, headways[line])
            while onward := neighbours[stops[-1]] - set(stops):
                stops.append(onward.pop())
            for section in pairwise(stops):
                found[links[section]], minute = minute, minute + links[section].minutes
    return [found[link] for link in network.tracks]
