"""Where to draw each station."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from odpredict.domain.network import Network

ROUNDS = 150
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
ASTRAY = 30  # times the median distance from the middle: such coordinates are a slip, like 0,0 or swapped columns
FEWEST_LOCATED = 0.25  # of the stations; with fewer, their links say more than their coordinates
ROOM = 1 / 50  # of the map's width: the crowded stations should be so far from their neighbours
LENSES = (2, 1, 0.5, 0.3)  # within so many median distances from the middle the scale is even; beyond, it shrinks
CLEAR_GAIN = 1.25  # in room, for which a lens is worth its distortion


class Kind(StrEnum):
    MAP = "map"
    SCHEMATIC = "schematic"
    NONE = "none"


class Layout(NamedTuple):
    kind: Kind
    points: np.ndarray  # [N, 2] east and south, the longer side from 0 to 1; NaN where nothing says where one is
    is_magnified: bool = False


@lru_cache(maxsize=1)
def station_layout(network: Network) -> Layout:
    """Stations without coordinates go where their distances best match the number of stops to the others."""
    points, graph = _coordinates(network), _graph(network)
    known = ~np.isnan(points)
    if len(np.unique(points[known])) > 1 and (not graph.nnz or known.mean() >= FEWEST_LOCATED):
        _, parts = connected_components(graph, directed=False)
        placed = np.isin(parts, parts[known])
        points[placed] = _filled_in(points[placed], graph[placed][:, placed])
        magnified = _magnified(points[placed])
        points[placed] = points[placed] if magnified is None else magnified
        return Layout(Kind.MAP, _on_page(points), magnified is not None)
    points[:] = np.nan
    if not (linked := (graph + graph.T).sum(axis=0) > 0).any():
        return Layout(Kind.NONE, np.full((len(network), 2), np.nan))
    stops = _stops_apart(graph[linked][:, linked])
    points[linked] = _relax(_unfold(stops) + 0.01 * _scattered(len(stops)), stops, np.ones(len(stops), bool), 2)
    return Layout(Kind.SCHEMATIC, _on_page(points))


def _on_page(points: np.ndarray) -> np.ndarray:
    plane = np.where(np.isnan(points)[:, None], np.nan, np.column_stack([points.real, -points.imag]))
    plane -= np.nanmin(plane, axis=0)
    return plane / (np.nanmax(plane) or 1)


def _scattered(count: int) -> np.ndarray:
    """Unit steps in ever different directions, so that no two stations start in one place."""
    return np.exp(1j * GOLDEN_ANGLE * np.arange(count))


def _filled_in(points: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    if (known := ~np.isnan(points)).all():
        return points
    stops, step = _stops_apart(graph), np.median(_gaps(points[known]))
    nearest = points[known][stops[:, known].argmin(axis=1)]
    return _relax(np.where(known, points, nearest + step * _scattered(len(points))), step * stops, ~known, 4)


def _gaps(points: np.ndarray) -> np.ndarray:
    """From each place to the nearest other."""
    apart = np.abs(points[:, None] - points)
    return np.where(apart > 0, apart, np.inf).min(axis=1)


def _magnified(points: np.ndarray) -> np.ndarray | None:
    """With more room for the centre, if that is crowded and the mildest lens that helps does so clearly."""

    def room(places: np.ndarray) -> float:
        return np.quantile(_gaps(places), 0.3) / max(np.ptp(places.real), np.ptp(places.imag))

    if (plain := room(points)) >= ROOM:
        return None
    around = points - np.median(points.real) - 1j * np.median(points.imag)
    radius = np.abs(around)
    tried = [np.arcsinh(radius / (lens * np.median(radius))) * np.exp(1j * np.angle(around)) for lens in LENSES]
    best = max(tried, key=lambda places: min(room(places), ROOM))
    return best if room(best) >= CLEAR_GAIN * plain else None


def _coordinates(network: Network) -> np.ndarray:
    lat, lon = np.array([(station.lat, station.lon) for station in network.stations], float).T
    known = ~np.isnan(lat + lon)
    if not known.any():
        return lat + 1j * lon
    middle = np.median(lat[known])
    points = (lon - np.median(lon[known])) * np.cos(np.radians(middle)) + 1j * (lat - middle)
    return np.where(np.abs(points) <= ASTRAY * np.median(np.abs(points[known])), points, np.nan)


def _graph(network: Network) -> sparse.csr_array:
    ends = np.array([link.section for link in network.links], np.int32).reshape(-1, 2).T
    return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(network), len(network)))


def _stops_apart(graph: sparse.csr_array) -> np.ndarray:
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
