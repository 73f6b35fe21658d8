"""Legs: the ways from one station to another without a change, on a train or on foot.

Lines that follow the same track between two stations are one leg. Passengers take whichever comes first, so they wait
for the lines together and are shared among them by frequency.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from odpredict.assignment.supply import Supply
from odpredict.domain.network import Link

IDLE = 0.01  # trains an hour on a link that has none: it is the last resort, as for those on the night's last train
IDLE_WAIT = 30 / IDLE
USUAL_TRAINS = 10  # an hour, for a line without a timetable among lines with one
INSTANT = 0.01  # minutes: every leg takes some time, so that routes cannot go in circles
REASONABLE = 4  # a route that is slower by this many times `spread_minutes` has nobody


class Parts(NamedTuple):
    """A row for each link of each line of each leg."""

    leg: np.ndarray
    track: np.ndarray  # its place in the network's `tracks`
    share: np.ndarray  # of the leg's passengers
    minutes: np.ndarray  # from the leg's start until the train enters the link


class Legs(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    minutes: np.ndarray  # until the next leg can begin: with the change, but without waiting
    cost: np.ndarray  # the same, with waiting
    arrival: np.ndarray  # a number for the section, or the walk, by which it reaches its end
    parts: Parts
    can_change: np.ndarray  # [N] the stations at which a change may be worth it
    change_minutes: float


class Tracks(NamedTuple):
    """The open ones."""

    place: np.ndarray  # in the network's `tracks`
    start: np.ndarray
    end: np.ndarray
    minutes: np.ndarray
    trains: np.ndarray  # without any timetable, only the lines' proportions
    boards: np.ndarray  # whether its trains call at its start
    alights: np.ndarray


class Rides(NamedTuple):
    """On one line, from the start of a link to each station that its trains reach."""

    first: np.ndarray
    last: np.ndarray
    minutes: np.ndarray
    trains: np.ndarray  # the fewest on the way
    stops: np.ndarray
    parts: Parts  # with a ride for a leg


def find_legs(supply: Supply) -> Legs:
    network, stations = supply.network, len(supply.network)
    is_timetabled = any(trains is not None for trains in supply.trains)
    half_hour = 30 * is_timetabled  # over the trains an hour, it is the mean wait
    # Where links name no lines, nothing tells a change from a through train. So at junctions both are free.
    is_mesh = not is_timetabled and len({link.line for link in network.tracks}) == 1
    change = 0 if is_mesh else supply.settings.change_minutes
    tracks = _tracks(supply)
    turns = _through_turns([network.tracks[place] for place in tracks.place], is_mesh)
    rides = _rides(tracks, turns, half_hour)

    section = np.unique(tracks.start * stations + tracks.end, return_inverse=True)[1]
    way = np.ravel_multi_index((section[rides.first], section[rides.last], rides.stops), (len(section) + 1,) * 3)
    _, one_ride, leg = np.unique(way, return_index=True, return_inverse=True)
    is_idle = rides.trains == IDLE
    trains = np.where(is_idle & (np.bincount(leg, ~is_idle) > 0)[leg], 0, rides.trains)
    together = np.bincount(leg, trains)
    share = trains / together[leg]
    minutes = np.bincount(leg, share * rides.minutes) + change
    cost = minutes + half_hour / np.where(np.bincount(leg, ~is_idle) > 0, together, IDLE)
    start, end = tracks.start[rides.first[one_ride]], tracks.end[rides.last[one_ride]]

    least = np.full((stations, stations), np.inf)
    np.minimum.at(least, (start, end), cost)
    kept = cost < least[start, end] + REASONABLE * supply.settings.spread_minutes
    ride, track, _, until = rides.parts
    used = (kept[leg] & (share > 0))[ride]
    parts = Parts((np.cumsum(kept) - 1)[leg[ride[used]]], tracks.place[track[used]], share[ride[used]], until[used])

    walks = [
        link for link in supply.walks if link not in supply.closures.links and not supply.shut[[*link.section]].any()
    ]
    walk_start, walk_end = np.array([link.section for link in walks], int).reshape(-1, 2).T
    walk_minutes = [max(network.running_minutes(link), INSTANT) for link in walks]
    can_change = _junctions(stations, tracks, turns)
    can_change[walk_start] = can_change[walk_end] = True
    return Legs(
        np.append(start[kept], walk_start),
        np.append(end[kept], walk_end),
        np.append(minutes[kept], walk_minutes),
        np.append(cost[kept], walk_minutes),
        np.append(section[rides.last[one_ride]][kept], len(section) + np.arange(len(walks))),
        parts,
        can_change,
        change,
    )


def _tracks(supply: Supply) -> Tracks:
    network, place = supply.network, np.flatnonzero(supply.is_open)
    links = [network.tracks[each] for each in place]
    trains = np.array(supply.trains, float)[place]
    if any(own is not None for own in supply.trains):
        trains = np.nan_to_num(trains, nan=np.median(trains[trains > 0]) if (trains > 0).any() else USUAL_TRAINS)
    else:
        trains = np.array([link.capacity for link in links], float)
        trains = np.ones(len(links)) if np.isnan(trains).any() else trains
    start, end = np.array([link.section for link in links], int).reshape(-1, 2).T
    minutes = np.array([max(network.running_minutes(link), INSTANT) for link in links])
    calls = [[supply.closures.calls_at(key, link.line) for key in link.section] for link in links]
    boards, alights = np.array(calls, bool).reshape(-1, 2).T & ~supply.shut[[start, end]]
    return Tracks(place, start, end, minutes, np.maximum(trains, IDLE), boards, alights)


def _through_turns(links: list[Link], is_mesh: bool) -> np.ndarray:
    """[2, turns] the links between which a passenger stays aboard: on one line, and in one direction."""
    leaving = defaultdict(list)
    for place, link in enumerate(links):
        leaving[link.from_key, link.line].append(place)
    turns = []
    for place, link in enumerate(links):
        onward = [
            other
            for other in leaving[link.to_key, link.line]
            if links[other].to_key != link.from_key and len({link.towards, links[other].towards} - {None}) < 2
        ]
        turns += [(place, other) for other in onward if len(onward) == 1 or not is_mesh]
    return np.array(turns, np.int32).reshape(-1, 2).T


def _rides(tracks: Tracks, turns: np.ndarray, half_hour: float) -> Rides:
    # To go on where fewer trains do, as on an express, one waits for such a train.
    here, onward = turns
    wait = half_hour / tracks.trains
    steps = tracks.minutes[onward] + np.maximum(wait[onward] - wait[here], 0)
    cost, before = dijkstra(sparse.csr_array((steps, (here, onward)), (len(wait),) * 2), return_predecessors=True)
    first, last = np.nonzero(np.isfinite(cost) & tracks.boards[:, None] & tracks.alights)
    order = np.argsort(cost[first, last], kind="stable")
    reached = (first * (tracks.end.max(initial=0) + 1) + tracks.end[last])[order]
    quickest = order[np.unique(reached, return_index=True)[1]]
    quickest = quickest[tracks.start[first[quickest]] != tracks.end[last[quickest]]]
    first, last = first[quickest], last[quickest]

    minutes, trains, stops = np.zeros(len(first)), np.full(len(first), np.inf), np.zeros(len(first), int)
    ride, link = np.arange(len(first)), last
    found = [(ride[:0], link[:0], minutes[:0])]
    while len(ride):  # back from each ride's end
        minutes[ride] += tracks.minutes[link]
        trains[ride] = np.minimum(trains[ride], tracks.trains[link])
        stops[ride] += 1
        found.append((ride, link, minutes[ride]))
        ride, link = ride[goes_on := link != first[ride]], link[goes_on]
        link = before[first[ride], link]
    ride, link, remaining = map(np.concatenate, zip(*found, strict=True))
    return Rides(first, last, minutes, trains, stops, Parts(ride, link, np.ones(len(ride)), minutes[ride] - remaining))


def _junctions(stations: int, tracks: Tracks, turns: np.ndarray) -> np.ndarray:
    """[N] where tracks meet, a line begins or ends, or trains run through the next station without stopping."""
    is_neighbour = np.zeros((stations, stations), bool)
    is_neighbour[tracks.start, tracks.end] = is_neighbour[tracks.end, tracks.start] = True
    found = is_neighbour.sum(axis=1) > 2
    runs_on, comes_from = (np.isin(np.arange(len(tracks.start)), side) for side in turns)
    found[tracks.end[~runs_on | ~tracks.boards]] = found[tracks.start[~comes_from | ~tracks.alights]] = True
    return found
