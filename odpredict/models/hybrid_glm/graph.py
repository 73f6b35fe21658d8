"""The station graph that the attention runs on (section 4.1 of the paper)."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

REACH = 4
OWN_WEIGHT = REACH + 1  # as if 0 hops away
PARALLEL_LINK_BONUS = 0.5


class Graph(NamedTuple):
    edges: Tensor  # (2, edge) sources and targets
    weights: Tensor


def improved_adjacency(links: np.ndarray) -> np.ndarray:
    """Weights of 4, 3, 2 and 1 for stations 1 to 4 hops apart, and 0.5 more for each link parallel to another.

    `links[i, j]` is the number of links from station i to station j. The result need not be symmetric.
    """
    hops = shortest_path(links, unweighted=True)
    weights = np.where((hops > 0) & (hops <= REACH), REACH + 1 - hops, 0)
    return (weights + (hops == 1) * PARALLEL_LINK_BONUS * (links - 1.0)).astype(np.float32)


def plain_adjacency(links: np.ndarray) -> np.ndarray:
    """The NoIA ablation: only linked stations, whose edges all weigh as much as a station's own."""
    return OWN_WEIGHT * ((links > 0) & ~np.eye(len(links), dtype=bool)).astype(np.float32)


def attention_edges(adjacency: Tensor) -> Graph:
    """The weights are scaled to about 1. Each station attends to itself too."""
    looped = adjacency + OWN_WEIGHT * torch.eye(len(adjacency), device=adjacency.device)
    target, source = looped.T.nonzero(as_tuple=True)
    return Graph(torch.stack([source, target]), looped[source, target] / REACH)
