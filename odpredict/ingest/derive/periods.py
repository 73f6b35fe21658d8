"""Rows of counts and od at their own resolution: which of them count."""

from collections import Counter

import numpy as np

from odpredict.ingest import records
from odpredict.ingest.records import PERIOD, firsts
from odpredict.store.records.blobs import Blob


def minutes_covered(rows: np.ndarray) -> np.ndarray:
    """A bit for each minute of the interval."""
    return ((np.int64(1) << rows["minutes"]) - 1) << rows["minute"]


def newest_rows(rows: np.ndarray) -> np.ndarray:
    """Marks the rows that count. They come in the order of loading, and a row drops out if a later one overlaps it.

    A sum over devices and the devices' own rows overlap too.
    """
    order = len(rows) - 1 - np.argsort(rows["series"][::-1], kind="stable")
    series, minutes = rows["series"][order], minutes_covered(rows)[order]
    marks = firsts(series)
    group, rank = np.cumsum(marks) - 1, records.ranks(marks)
    taken, counted = np.zeros(len(rows), np.int64), np.full(len(rows), marks.all())
    for _, places in () if marks.all() else records.groups(rank, np.arange(len(rows))):
        counted[order[places]] = minutes[places] & taken[group[places]] == 0
        taken[group[places]] |= minutes[places]
    by_device = records.series_has_device(rows["series"])
    if by_device.any() and not by_device.all():
        _, place = np.unique(records.series_of(*records.series_stations(rows["series"]), 0), return_inverse=True)
        newest_is_device = np.zeros(len(rows), bool)
        newest_is_device[place] = by_device
        counted &= by_device == newest_is_device[place]
    return counted


def replaced_rows(stored: list[Blob], new: np.ndarray) -> Counter[int]:
    """By file, the passengers of one interval's stored rows that `new` would replace with other numbers."""
    old, replaced = records.read_periods(stored), Counter[int]()
    files = np.repeat([blob.file_id for blob in stored], [blob.size for blob in stored])
    for measure in (0, 1):
        is_given, later = old["values"][:, measure] >= 0, new.compress(new["values"][:, measure] >= 0)
        if not is_given.any() or not len(later):
            continue
        earlier = old.compress(is_given)
        both = records.joined((earlier, later), PERIOD)
        before, after = np.pad(newest_rows(earlier), (0, len(later))), newest_rows(both)
        _, place = np.unique(records.series_of(*records.series_stations(both["series"]), 0), return_inverse=True)
        change = np.bincount(place, both["values"][:, measure] * (after.astype(int) - before))
        lost = np.flatnonzero(before & ~after & (np.abs(change) > 1e-6)[place])
        for file_id, passengers in records.groups(files[is_given][lost], both["values"][lost, measure]):
            replaced[file_id] += round(passengers.sum())
    return replaced
