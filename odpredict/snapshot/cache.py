"""The one cache: what is derived from a history, within a bound on memory however many snapshots are taken of it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

MOST_BYTES, BYTES_A_PAIR = 200e6, 500  # whichever is more: one issue must fit
OVERHEAD_BYTES = 500  # of any entry

Value = TypeVar("Value")


class Cache:
    """The least recently used entry goes first. Values are shared, so their arrays are made read-only."""

    def __init__(self, stations: int) -> None:
        self._room = max(MOST_BYTES, BYTES_A_PAIR * stations**2)
        self._held: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key in self._held:
            self._held.move_to_end(key)
            return self._held[key][0]
        value = compute()
        arrays = [part for part in (value if isinstance(value, tuple) else [value]) if isinstance(part, np.ndarray)]
        for array in arrays:
            array.flags.writeable = False
        size = OVERHEAD_BYTES + sum(array.nbytes for array in arrays)
        self._held[key], self._room = (value, size), self._room - size
        while self._room < 0:
            self._room += self._held.popitem(last=False)[1][1]
        return value

    def take_over(self, other: "Cache", is_valid: Callable[[Any], bool]) -> None:
        for key, (value, _) in other._held.items():
            if is_valid(key):
                self.get(key, lambda: value)  # noqa: B023 - called at once
