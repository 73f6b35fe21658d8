"""The shape of a network's lines: their directions, and the track between two stations."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from heapq import heappop, heappush
from itertools import pairwise

from odpredict.domain.network import Link, Network, Section

STRAIGHT = 1.25  # a way this much longer than an express link's straight line is still its track


def termini(sections: Iterable[Section]) -> dict[Section, int]:
    """For the sections of one line, the end that each leads towards. A ring's are its first stop's neighbours."""
    sections = list(sections)
    neighbours: dict[int, dict[int, float]] = defaultdict(dict)
    for start, end in sections:
        neighbours[start][end] = neighbours[end][start] = 1
    found: dict[Section, int] = {}
    unseen = set(neighbours)
    while unseen:
        ways = _ways_from(first := min(unseen), neighbours)
        unseen -= ways.keys()
        if all(len(neighbours[stop]) == 2 for stop in ways):
            ahead, behind = sorted(neighbours[first])
            ring = [*_ways_from(first, neighbours | {first: {ahead: 1}})[behind], first]
            forward = set(pairwise(ring))
        else:
            behind = list(ways)[-1]
            ways = _ways_from(behind, neighbours)
            ahead, rank = list(ways)[-1], {stop: place for place, stop in enumerate(ways)}
            forward = {(start, end) for start in ways for end in neighbours[start] if rank[start] < rank[end]}
        found |= {section: ahead if section in forward else behind for section in sections if section.from_key in ways}
    return found


@lru_cache(maxsize=2)
def directions(network: Network) -> list[int]:
    """For each of the network's `tracks`, the station that its trains run towards."""
    derived = {line: termini(link.section for link in links) for line, links in _by_line(network.tracks).items()}
    return [derived[link.line][link.section] if link.towards is None else link.towards for link in network.tracks]


@lru_cache(maxsize=256)
def stretch(network: Network, one: int, other: int, line: str | None = None) -> frozenset[Link]:
    """The links, in both directions, that use the track between two stations. None do if no line joins the two.

    The track is that of `line`, or else of the line with the fewest stops between them. Without a `line`, it counts
    for all that share it.
    """
    ends = {one, other}
    links = [link for link in network.links if line in (None, link.line)]
    found = {link for link in links if set(link.section) == ends}
    ways = [[one, other]] if any(not link.walk for link in found) else []
    for own in _by_line(link for link in links if not link.walk).values():
        graph = _graph([*own, *(link.reversed() for link in own)], network.running_minutes)
        ways += filter(None, [_ways_from(one, graph).get(other)])
    if not ways:
        return frozenset(found)
    passed = stops_passed(network)

    def track(sections: Iterable[tuple[int, int]]) -> set[frozenset[int]]:
        return {frozenset(part) for section in sections for part in pairwise(passed.get(frozenset(section), section))}

    fewest_stops = min(ways, key=len)
    closed = track(pairwise(fewest_stops))
    return frozenset(link for link in links if not link.walk and closed & track([link.section]))


@lru_cache(maxsize=2)
def stops_passed(network: Network) -> dict[frozenset[int], list[int]]:
    """For each express link of a GTFS feed, the stations along it: it is taken to share the stopping trains' track."""

    def km(link: Link) -> float:
        return network.stations[link.from_key].km_to(network.stations[link.to_key]) or 0

    timetabled = [link for link in network.tracks if link.towards is not None and km(link)]
    straight = {link.section: km(link) for link in timetabled}
    passed: dict[frozenset[int], list[int]] = {}
    for links in _by_line(timetabled).values():
        graph = _graph(links, lambda link: km(link) ** 2)  # by squares, the way with more stops is the shorter
        ways = {start: _ways_from(start, graph) for start in graph}
        for (start, end), direct in straight.items():
            way, section = ways.get(start, {}).get(end, []), frozenset((start, end))
            length = sum(straight[Section(*part)] for part in pairwise(way))
            if len(way) > len(passed.get(section, section)) and length <= STRAIGHT * direct:
                passed[section] = way
    return passed


def _by_line(links: Iterable[Link]) -> dict[str | None, list[Link]]:
    lines = defaultdict(list)
    for link in links:
        lines[link.line].append(link)
    return lines


def _graph(links: Iterable[Link], length: Callable[[Link], float]) -> dict[int, dict[int, float]]:
    graph: dict[int, dict[int, float]] = {}
    for link in links:
        graph.setdefault(link.from_key, {})[link.to_key] = length(link)
    return graph


def _ways_from(start: int, graph: dict[int, dict[int, float]]) -> dict[int, list[int]]:
    """The stations along the shortest way to each that can be reached, nearest first."""
    ways: dict[int, list[int]] = {}
    waiting = [(0.0, [start])]
    while waiting:
        length, way = heappop(waiting)
        if ways.setdefault(way[-1], way) is way:
            for stop, step in graph.get(way[-1], {}).items():
                heappush(waiting, (length + step, [*way, stop]))
    return ways
