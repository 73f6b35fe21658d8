"""Telling that a dump which is sorted by card was cut at a line break.

A file's taps are stored in its order. So the hashes of earlier dumps show which cards come last, though not what they
are, and nothing else need be kept. A quiet day lacks regular riders throughout that order, and a cut dump at its end.
"""

from collections.abc import Iterable

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.ingest import records
from odpredict.ingest.records import TAP
from odpredict.store.database import Connection
from odpredict.store.records import blobs
from odpredict.store.records.blobs import Blob

EARLIER_DAYS = 7
SHORTEST_DUMP_HOURS = 3  # a live file has less
COMPARED_TAPS = 20_000  # about so many a day, around the file's busiest time
OUT_OF_TIME_ORDER = 0.02  # of its taps, at most, in a file that is sorted by time
FEWEST_RIDERS = 200
LAST_SHARE = 0.12  # of the regular riders' taps
NEXT_TO_NONE = 0.01


def stops_short(connection: Connection, clock: Clock, file_id: int) -> bool:
    """Whether the file has next to none of the regular riders that came last in the week before."""
    sizes = blobs.sizes(connection, file_id)
    if not sizes or (sizes[-1].interval - sizes[0].interval) * clock.minutes < 60 * SHORTEST_DUMP_HOURS:
        return False
    busiest, most, _ = max(sizes, key=lambda size: size.records)
    taps = records.joined(map(_taps, blobs.each(connection, "taps", Intervals(busiest, busiest + 1), file_id)), TAP)
    if (np.diff(records.event_seconds(taps["event"])) < 0).sum() <= OUT_OF_TIME_ORDER * len(taps):
        return False
    a_day = int(DAY.total_seconds()) // clock.seconds
    reach, one_in = min(COMPARED_TAPS // (2 * most), a_day // 2 - 1), max(most // COMPARED_TAPS, 1)

    def cards_by_interval(days_back: int, of_file: int | None = None) -> list[np.ndarray]:
        middle = busiest - days_back * a_day
        stored = blobs.each(connection, "taps", Intervals(middle - reach, middle + reach + 1), of_file)
        cards = (_taps(blob)["card"] for blob in stored if of_file or _is_comparable(blob, file_id))
        return [each[each % one_in == 0] for each in cards]

    before_the_file = (busiest - sizes[0].interval) // a_day + 1
    earlier = [cards_by_interval(back) for back in range(before_the_file, before_the_file + EARLIER_DAYS)]
    return _lacks_the_last(_distinct(cards_by_interval(0, file_id)), earlier)


def _lacks_the_last(cards: np.ndarray, earlier: list[list[np.ndarray]]) -> bool:
    """`earlier` has each day's intervals. Only cards of two days or more count, as single tickets never come again."""
    known, days = np.unique(np.concatenate([_distinct(day) for day in earlier]), return_counts=True)
    regular = known[days > 1]
    if np.isin(regular, cards).sum() < FEWEST_RIDERS:
        return False
    intervals = [each for day in earlier for each in day]
    taps, interval = np.concatenate(intervals), np.repeat(np.arange(len(intervals)), list(map(len, intervals)))
    taps, interval = (each[np.isin(taps, regular)] for each in (taps, interval))
    places = (records.ranks(records.firsts(interval)) + 0.5) / np.bincount(interval)[interval]
    is_last, came_again = places > 1 - LAST_SHARE, np.isin(taps, cards)
    # An interval with a few taps has no last eighth.
    return bool(is_last.mean() > LAST_SHARE / 2 and is_last[came_again].mean() < NEXT_TO_NONE)


def _is_comparable(blob: Blob, file_id: int) -> bool:
    return blob.has_cards and not blob.has_lost_key and blob.file_id != file_id


def _taps(blob: Blob) -> np.ndarray:
    return np.frombuffer(blob.data, TAP)


def _distinct(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *parts]))
