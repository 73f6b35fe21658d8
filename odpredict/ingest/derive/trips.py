"""From the stored rows of trips files to aggregates."""

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.derive.cells import NO_EXIT, cell_keys, filled_by, make_aggregate, make_cells, station_sums
from odpredict.ingest.records import NOWHERE, TRIP
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import Blob


def distinct_trips(stored: list[Blob]) -> tuple[np.ndarray, int]:
    """A day's trips, each once, and how many of the new ones were there already. `stored` is in the files' order."""
    trips = records.unpack((blob.data for blob in stored), TRIP)
    named = trips["id"] != 0
    if not named.any() and len({blob.file_id for blob in stored}) <= 1:
        return trips, 0
    sizes = [blob.size for blob in stored]
    turns = np.repeat(np.cumsum(records.firsts(np.array([blob.file_id for blob in stored]))), sizes)
    is_new = np.repeat([blob.is_new for blob in stored], sizes)
    content = records.mix(*(trips[name] for name in TRIP.names or () if name != "id"))
    likeness = np.concatenate(
        [records.numbered(part) for part in np.split(content, np.flatnonzero(np.diff(turns)) + 1)]
    )
    is_unfinished = (trips["exit"] == 0) | (trips["origin"] == NOWHERE) | (trips["destination"] == NOWHERE)

    def distinct(places: np.ndarray) -> np.ndarray:
        """Of trips with one id: a finished one, then the later file's, then the one that ends last.

        Those without an id count unless another trip is like them.
        """
        with_id, without = places[named[places]], places[~named[places]]
        keys = content[with_id], -trips["exit"][with_id], -turns[with_id], is_unfinished[with_id], trips["id"][with_id]
        with_id = with_id[np.lexsort(keys)]
        with_id = with_id[records.firsts(trips["id"][with_id])]
        without = without[np.unique(likeness[without], return_index=True)[1]]
        if len(with_id) and len(without):
            without = without[~np.isin(likeness[without], records.numbered(content[with_id]))]
        return np.concatenate([with_id, without])

    kept, earlier = distinct(np.arange(len(trips))), np.flatnonzero(~is_new)
    return trips.take(kept), len(trips) - len(earlier) - (len(kept) - len(distinct(earlier)))


def trips_aggregate(clock: Clock, interval: Interval, trips: np.ndarray) -> Aggregate:
    """A trip with no destination is only an entry. One with no origin is a cell, for the sake of its exit."""
    entered, ended = trips.compress(trips["origin"] != NOWHERE), trips.compress(trips["destination"] != NOWHERE)
    lags = np.minimum(clock.containing(ended["exit"]) - interval, NO_EXIT - 1)
    keys = cell_keys(ended["origin"], ended["destination"], np.where(ended["exit"] == 0, NO_EXIT, lags))
    counts, cells = station_sums(entered["origin"], 0, entered["passengers"]), make_cells(keys, ended["passengers"])
    filled = filled_by(clock, interval, trips["entry"])
    aggregate = make_aggregate(interval, counts, cells, filled, int(lags.max(initial=0)))
    return aggregate._replace(exits=int(ended["passengers"][ended["exit"] != 0].sum()))
