"""Taps that were sent again: of those with one record_id in a service day, the last to be loaded counts."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.ingest import records
from odpredict.store.database import Connection
from odpredict.store.records import blobs


class Resent(NamedTuple):
    changed: set[Interval]  # where other taps count than before
    duplicates: int = 0  # new taps that only repeat one
    corrections: int = 0  # new taps that differ from all earlier ones with their id


def supersede(connection: Connection, day: Intervals) -> Resent:
    stored = blobs.tap_ids(connection, day)
    ids = records.unpack((blob.ids for blob in stored), np.dtype("<u8"))
    ordered = np.sort(ids)
    repeated = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
    if not len(repeated) and not any(blob.superseded for blob in stored):
        return Resent(set())
    places = np.flatnonzero(_among(ids, repeated))
    edges = np.cumsum([0, *(len(blob.ids) // ids.itemsize for blob in stored)])
    owners, ids = edges.searchsorted(places, "right") - 1, ids[places]
    places -= edges[owners]
    counted = _new_repeats(connection, stored, owners, places, ids)
    is_superseded = records.occurrences(ids[::-1])[::-1] > 0
    marks = dict(records.groups(owners[is_superseded], places[is_superseded].astype("<u4")))
    changed = set()
    for owner, blob in enumerate(stored):
        superseded = marks[owner].tobytes() if owner in marks else None
        if superseded != blob.superseded:
            blobs.mark_superseded(connection, blob.address, superseded)
            changed.add(blob.interval)
    return Resent(changed, *counted)


def _among(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As `np.isin`, after a look at the low bits that rules out most."""
    table, low = np.zeros(1 << 22, bool), np.uint64((1 << 22) - 1)
    table[(wanted & low).view(np.int64)] = True
    found = table[(ids & low).view(np.int64)]
    found[found] = np.isin(ids[found], wanted)
    return found


def _new_repeats(
    connection: Connection, stored: list[blobs.Ids], owners: np.ndarray, places: np.ndarray, ids: np.ndarray
) -> tuple[int, int]:
    """How many of the new taps are duplicates, and how many corrections."""
    is_new = np.array([blob.is_new for blob in stored])[owners]
    involved = np.isin(ids, ids[is_new])
    if not involved.any():
        return 0, 0
    events = np.concatenate(
        [
            np.frombuffer(blobs.taps_at(connection, stored[owner].address), records.TAP)["event"][own]
            for owner, own in records.groups(owners[involved], places[involved])
        ]
    )
    order = np.argsort(is_new[involved], kind="stable")
    ids, events, is_new = ids[involved][order], events[order], is_new[involved][order]
    repeats, duplicates = (int((records.occurrences(key) > 0)[is_new].sum()) for key in (ids, records.mix(ids, events)))
    return duplicates, repeats - duplicates
