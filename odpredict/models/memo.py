"""Arrays derived from a past, kept within one bound on memory however many pasts training goes through."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock

import numpy as np

from odpredict.snapshot import Snapshot

MOST_BYTES, BYTES_A_PAIR = 200e6, 500  # whichever is more: one issue must fit


class Memo:
    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def get(self, past: Snapshot, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The result is shared, and so read-only."""
        key = past.cache.setdefault("token", object()), key  # the past itself would keep its whole history alive
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
        values = compute()
        values.flags.writeable = False
        with self._lock:
            self._bytes += values.nbytes * (key not in self._held)
            self._held[key] = values
            while self._bytes > max(MOST_BYTES, BYTES_A_PAIR * len(past.network) ** 2):
                self._bytes -= self._held.popitem(last=False)[1].nbytes
        return values


remembered = Memo().get
