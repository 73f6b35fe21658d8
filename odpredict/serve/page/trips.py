"""The document of one horizon's trips between stations."""

import numpy as np

from odpredict.serve.page.issue import Issue
from odpredict.serve.page.numbers import Document
from odpredict.store.database import Connection
from odpredict.store.forecasts import Slice, read_slice

MOST_STATIONS, MOST_PAIRS = 400, 50


def trips_document(connection: Connection, issue: Issue, slice_: Slice) -> Document:
    """The matrix is of the busiest stations, in the order of their file, and to the one decimal that is shown."""
    trips, shown = read_slice(connection, slice_, len(issue.network)).mean.astype(float), issue.shown
    busy = (trips.sum(axis=0) + trips.sum(axis=1))[shown]
    keys = np.sort(shown[np.argsort(-busy, kind="stable")[:MOST_STATIONS]])
    largest = np.argpartition(-trips, min(MOST_PAIRS, trips.size - 1), axis=None)[:MOST_PAIRS]
    pairs = [
        {"from": int(origin), "to": int(destination), "trips": trips[origin, destination].item()}
        for origin, destination in zip(*np.unravel_index(largest, trips.shape), strict=True)
        if trips[origin, destination]
    ]
    return {
        "keys": keys.tolist(),
        "matrix": trips[np.ix_(keys, keys)].round(1).tolist(),
        "pairs": sorted(pairs, key=lambda pair: -pair["trips"]),
    }
