"""Which stations are neighbours: by the network's links, or inferred for stations that have none."""

import numpy as np

from odpredict.features.arrays import filled, ratio
from odpredict.snapshot import Snapshot

INFERRED_NEIGHBOURS = 2  # as on a line
NEAR_HOPS, NEAR_DECAY = 6, 0.6


class Neighbourhood:
    """Weights by which stations pool their counts: `near` and `adjacent` are [N, N], and `network` is [1, N]."""

    def __init__(self, hops: np.ndarray) -> None:
        self.hops, self.network = hops, np.ones((1, len(hops)), np.float32)
        self.near, self.adjacent = (
            filled(ratio(weights, weights.sum(axis=1, keepdims=True))).astype(np.float32)
            for weights in (NEAR_DECAY ** hops.astype(float) * (hops <= NEAR_HOPS), hops == 1)
        )


def link_counts(snapshot: Snapshot) -> np.ndarray:
    """[N, N] the number of links from each station to each other one."""
    network = snapshot.network
    links = np.zeros((len(network), len(network)), np.int64)
    for link in network.links:
        links[link.from_key, link.to_key] += link.from_key != link.to_key
    unlinked = np.flatnonzero(links.sum(axis=0) + links.sum(axis=1) == 0)
    if len(unlinked):
        distances = _distances(snapshot)
        for station in unlinked:
            nearest = np.argsort(distances[station], kind="stable")[:INFERRED_NEIGHBOURS]
            nearest = nearest[np.isfinite(distances[station, nearest])]
            links[station, nearest] = links[nearest, station] = 1
    return links


def _distances(snapshot: Snapshot) -> np.ndarray:
    """[N, N], comparable within a row: on the map for a station that has a place there, else by its counts."""
    places = np.radians(np.array([(station.lat, station.lon) for station in snapshot.network.stations], float))
    north, east = np.moveaxis(places[:, None] - places, -1, 0)
    on_map = np.hypot(north, east * np.cos(places[:, :1]))
    np.fill_diagonal(on_map, np.nan)
    placed = ~np.isnan(on_map).all(axis=1, keepdims=True)
    distances = on_map if placed.all() else np.where(placed, on_map, -_correlations(snapshot))
    np.fill_diagonal(distances, np.nan)
    return np.nan_to_num(distances, nan=np.inf)


def _correlations(snapshot: Snapshot) -> np.ndarray:
    """[N, N] how closely stations move together from one day to the next: near ones share trains and crowds."""
    past = snapshot.past
    changes = np.diff(np.sqrt(past.counts(past.timeline.grid)), axis=0)
    series = np.nan_to_num(np.moveaxis(changes, 2, 0).reshape(len(past.network), -1))
    products = series @ series.T
    with np.errstate(invalid="ignore"):
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
