"""Where to draw each station."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from odpredict.domain.network import Network

ROUNDS = 150
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
ASTRAY = 30  # times the median distance from the middle: such coordinates are a slip, like 0,0 or swapped columns


def station_layout(network: Network) -> tuple[np.ndarray, bool]:
    """[N, 2] east and south, the longer side from 0 to 1; and whether it is a map rather than a schematic.

    Stations without coordinates go where their distances best match the number of stops between them and the others.
    """
    points = _coordinates(network)
    known = ~np.isnan(points)
    is_map = bool(known.sum() >= max(len(network) / 2, 2) and np.ptp(np.abs(points[known] - points[known][0])) > 0)
    place = np.arange(len(network))
    spiral = np.sqrt(place + 0.5) * np.exp(1j * GOLDEN_ANGLE * place)
    stops = _stops_apart(network)
    if is_map:
        apart = np.abs(points[known, None] - points[known])
        step = np.median(np.where(apart > 0, apart, np.inf).min(axis=1))
        nearest = points[known][stops[:, known].argmin(axis=1)]
        points = _relax(np.where(known, points, nearest + step * spiral / np.abs(spiral)), step * stops, ~known, 4)
    elif network.links:
        points = _relax(_unfold(stops) + 0.01 * spiral, stops, np.ones_like(known), 2)
    else:
        points = spiral
    plane = np.column_stack([points.real, -points.imag])
    plane -= plane.min(axis=0)
    return plane / (plane.max() or 1), is_map


def _coordinates(network: Network) -> np.ndarray:
    lat, lon = np.array([(station.lat, station.lon) for station in network.stations], float).T
    known = ~np.isnan(lat + lon)
    if not known.any():
        return lat + 1j * lon
    middle = np.median(lat[known])
    points = (lon - np.median(lon[known])) * np.cos(np.radians(middle)) + 1j * (lat - middle)
    return np.where(np.abs(points) <= ASTRAY * np.median(np.abs(points[known])), points, np.nan)


def _stops_apart(network: Network) -> np.ndarray:
    ends = np.array([(link.from_key, link.to_key) for link in network.links], np.int32).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(network), len(network)))
    stops = shortest_path(graph, directed=False, unweighted=True)
    return np.where(np.isfinite(stops), stops, stops[np.isfinite(stops)].max() / 2 + 2)


def _unfold(distances: np.ndarray) -> np.ndarray:
    """Classical multidimensional scaling, with the widest axis across the page."""
    squares = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh((squares.mean(axis=1, keepdims=True) - squares) / 2)
    return (vectors[:, -2:] * np.sqrt(np.maximum(values[-2:], 0))) @ [1j, 1]


def _relax(points: np.ndarray, distances: np.ndarray, free: np.ndarray, locality: int) -> np.ndarray:
    """Stress majorisation: each free point moves to where the others, the near ones above all, would have it."""
    points, wanted = points.astype(np.complex64), distances[free].astype(np.float32)
    weights = np.divide(1, wanted**locality, out=np.zeros_like(wanted), where=wanted > 0)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(ROUNDS):
        away = points[free, None] - points
        goal = (weights * (points + away * (wanted / (np.abs(away) + 1e-12)))).sum(axis=1)
        points[free] += 0.9 * (goal - points[free])  # a full step can make two points swap places for ever
    return points
