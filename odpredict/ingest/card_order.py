"""Telling that a dump which is sorted by card stops short of the cards that earlier files had."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise, product, starmap, takewhile
from operator import ge, le
from typing import Any

import numpy as np
import pyarrow as pa

SAMPLED = 256  # from each batch of rows
FEWEST_CARDS = 100
MARKS = 32
IN_ORDER = 0.98
LACKING = 0.12  # of the earlier files' taps
SORT_KEYS: tuple[Callable[[str], Any], ...] = (str, lambda card: (len(card), card))  # as text, and as numbers


@dataclass
class CardSample:
    """Personal cards at even steps through a file. They are never stored."""

    _cards: list[str] = field(default_factory=list)
    _seconds: list[int] = field(default_factory=list)
    _weights: list[float] = field(default_factory=list)

    def add(self, cards: pa.Array, seconds: np.ndarray, is_personal: np.ndarray) -> None:
        if len(rows := np.flatnonzero(is_personal)):
            chosen = rows[np.unique(np.linspace(0, len(rows) - 1, SAMPLED).astype(int))]
            self._cards += [card.strip() for card in cards.take(chosen).to_pylist()]
            self._seconds += seconds[chosen].tolist()
            self._weights += [len(rows) / len(chosen)] * len(chosen)

    def marks(self) -> list[str] | None:
        """Cards at even shares of the taps, each blanked out from where it differs from its neighbours."""
        if len(set(self._cards)) < FEWEST_CARDS:
            return None
        order = sorted(range(len(self._cards)), key=self._cards.__getitem__)
        shares = np.cumsum(np.take(self._weights, order)) / sum(self._weights)
        cards = [self._cards[order[place]] for place in shares.searchsorted((np.arange(MARKS) + 0.5) / MARKS)]
        alike = [0, *(_common_start(*pair) for pair in pairwise(cards)), 0]
        kept = (min(max(alike[at : at + 2]) + 1, len(card) - 1) for at, card in enumerate(cards))
        return [card[:length].ljust(len(card), "0") for card, length in zip(cards, kept, strict=True)]

    def stops_short_of(self, marks: list[str]) -> bool:
        """Whether the file is sorted by card, in either direction, and many of the marks come after its last."""
        if not marks or len(set(self._cards)) < FEWEST_CARDS // 2 or _share_in_order(self._seconds, le) >= IN_ORDER:
            return False
        fits = []
        for key, precedes in product(SORT_KEYS, (le, ge)):
            cards = [key(card) for card in self._cards]
            beyond = sum(not precedes(key(mark), cards[-1]) for mark in marks) / len(marks)
            fits.append((_share_in_order(cards, precedes), beyond))
        in_order, beyond = max(fits)
        return in_order >= IN_ORDER and beyond >= LACKING


def _share_in_order(values: list[Any], precedes: Callable[[Any, Any], bool]) -> float:
    return sum(starmap(precedes, pairwise(values))) / (len(values) - 1)


def _common_start(first: str, second: str) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
