"""Small networks by hand, and their loads without a database."""

from collections import Counter
from itertools import pairwise

import numpy as np

from odpredict.assignment.assignment import Assignment
from odpredict.assignment.supply import Supply
from odpredict.domain.closures import Closures
from odpredict.domain.events import Event, EventKind
from odpredict.domain.network import Link, Network, Station
from odpredict.settings.routing import ClosureSettings, SectionSettings

NAMES = "ABCDEFGHIJ"
WALK = "walk"


def network(*lines, one_way=(), places=None):
    """Each line is its name, its stops and the minutes between them. `places` are kilometres east."""
    links = [
        Link(NAMES.index(a), NAMES.index(b), None if line == WALK else line, minutes, walk=line == WALK)
        for line, stops, minutes in lines
        for pair in pairwise(stops)
        for a, b in ([pair] if line in one_way else [pair, pair[::-1]])
    ]
    spots = {name: (0, km / 111.2) for name, km in (places or {}).items()}
    return Network(tuple(Station(name, name, *spots.get(name, ())) for name in NAMES), tuple(dict.fromkeys(links)))


def closed(where="", line=None):
    """A station, the stretch between two, or a line."""
    station, to_station = [*map(NAMES.index, where), None, None][:2]
    return Event(0, 1, station, EventKind.CLOSED, to_station, line=line)


def assignment(metro, *events, trains=None, absent="", give_up=0, **settings):
    """`trains` are an hour, by line."""
    hourly = tuple((trains or {}).get(link.line) for link in metro.tracks)
    return Assignment(
        Supply(
            metro,
            hourly,
            tuple(count != 0 for count in hourly),
            frozenset(map(NAMES.index, absent)),
            Closures.of(metro, events),
            SectionSettings(**{"boarding_minutes": 0} | settings),
            ClosureSettings(give_up=give_up, bus_seats=50, bus_kmh=20),
        )
    )


def matrix(trips, intervals=1):
    """They enter in the first interval."""
    od = np.zeros((intervals, len(NAMES), len(NAMES)), np.float32)
    for (origin, destination), count in trips.items():
        od[0, NAMES.index(origin), NAMES.index(destination)] = count
    return od


def name(keys):
    return "".join(NAMES[key] for key in keys)


def carried(assigned, trips, *, by_line=False):
    """Each used section's passengers, over all the time that they travel."""
    od = matrix(trips, 4) * assigned.has_route
    if assigned.diversion:
        od, _ = assigned.diversion.split(assigned.diversion.without_those_who_give_up(od), 60)
    totals = Counter()
    for link, load in zip(assigned.supply.network.tracks, assigned.loader.loads(od, 60).passengers.sum(0), strict=True):
        totals[f"{link.line} " * by_line + name(link.section)] += float(load)
    return {section: round(load, 1) for section, load in totals.items() if load > 0.001}
