"""Pairing taps into trips: an entry goes with the same card's next tap, if that is an exit within the limit."""

import numpy as np

from odpredict.ingest import records
from odpredict.ingest.records import TAP

IS_NEW = np.uint64(1)  # the free bit of an event; it sorts a new file's tap after its duplicate


class Pairing:
    """Takes cards and events in the order of time. Its arrays are in that order too."""

    def __init__(self, cards: np.ndarray, events: np.ndarray, limit_seconds: int) -> None:
        self.cards, self.events, self._limit = cards, events, limit_seconds
        order, same_card = _by_card(cards)
        ordered = events.take(order)
        repeated = same_card & (ordered[1:] ^ ordered[:-1] <= IS_NEW)
        self.is_duplicate = np.zeros(len(cards), bool)
        if repeated.any():
            self.is_duplicate[order[1:][repeated]] = True
            kept = np.append(True, ~repeated)
            order, ordered, same_card = order[kept], ordered[kept], same_card[~repeated]
        self._order, self._same_card = order, same_card
        self._seconds, self._is_entry = records.event_seconds(ordered), records.event_is_entry(ordered)
        waits = np.diff(self._seconds)
        in_time = same_card & (waits <= limit_seconds)
        self._untie(same_card & (waits == 0), in_time)
        pairs = np.flatnonzero(in_time & self._is_entry[:-1] & ~self._is_entry[1:])
        self.entry_of = np.full(len(cards), -1, np.int32)  # for each exit that ends a trip, the place of its entry
        self.entry_of[order[pairs + 1]] = order[pairs]

    def open_entries(self, moment: int) -> np.ndarray:
        """The entries before `moment` that a tap at or after it might still pair with."""
        waiting = self._is_entry & (self._seconds < moment) & (self._seconds >= moment - self._limit)
        waiting[:-1] &= ~self._same_card | (self._seconds[1:] >= moment)
        places = np.sort(self._order[waiting])
        taps = np.empty(len(places), TAP)
        taps["card"], taps["event"] = self.cards[places], self.events[places] & ~IS_NEW
        return taps

    def _untie(self, tied: np.ndarray, in_time: np.ndarray) -> None:
        """An exit and an entry in the same second: the exit comes first only if it ends an earlier trip."""
        is_entry, order = self._is_entry, self._order
        ties = np.flatnonzero(tied & ~is_entry[:-1] & is_entry[1:])
        while len(ties):
            ends_a_trip = (ties > 0) & in_time[ties - 1] & is_entry[ties - 1]
            if ends_a_trip.all():
                return
            turned, ties = ties[~ends_a_trip], ties[ends_a_trip]
            order[turned], order[turned + 1] = order[turned + 1], order[turned]
            is_entry[turned], is_entry[turned + 1] = True, False


def _by_card(cards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order by card, and whether each tap in it has the card of the next.

    Sorting plain numbers is several times quicker than sorting by them, so each tap's place goes into the low bits
    of its card. The few cards that are then alike are sorted again.
    """
    bits = np.uint64(len(cards).bit_length())
    keys = cards >> bits << bits
    keys |= np.arange(len(cards), dtype=np.uint64)
    keys.sort()
    order = (keys & (np.uint64(1) << bits) - np.uint64(1)).view(np.int64)
    keys >>= bits
    ordered = cards.take(order)
    same_card = ordered[1:] == ordered[:-1]
    for prefix in np.unique(keys[1:][(keys[1:] == keys[:-1]) & ~same_card]):
        start, stop = keys.searchsorted(prefix), keys.searchsorted(prefix, "right")
        again = np.argsort(ordered[start:stop], kind="stable")
        order[start:stop] = order[start:stop][again]
        same_card[start : stop - 1] = np.diff(ordered[start:stop][again]) == 0
    return order, same_card
