"""Whether the gates show that a quiet day of card records lacks some of its cards.

Gate counts have faults of their own, and none of those may cost a day of good records. Lacking cards take the same
share from every hour and station, which counts that are shifted, cumulative or wrong in places do not.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from odpredict.ingest.quality.comparison import is_even

THINNED = 0.8
ENOUGH = 500  # passengers, for a share to be trusted
MOST_MISFIT = 0.2  # of the cards' entries, from one share of the gates' entries


class Entries(NamedTuple):
    """A day's [hours, N] entries in both feeds, wherever both have them."""

    cards: np.ndarray
    gates: np.ndarray

    @classmethod
    def by_hour(cls, cards: np.ndarray, gates: np.ndarray, minutes: int) -> "Entries":
        known, starts = ~np.isnan(cards) & (gates > 0), np.arange(0, len(cards), 60 // minutes)
        return cls(*(np.add.reduceat(np.where(known, each, 0), starts, dtype=float) for each in (cards, gates)))

    @property
    def is_enough(self) -> bool:
        return bool(self.gates.sum() >= ENOUGH and self.cards.any())

    @property
    def share(self) -> float:
        return self.cards.sum() / self.gates.sum()

    @property
    def misfit(self) -> float:
        """Over the hours or over the stations, whichever is more."""
        excess = self.cards - self.share * self.gates
        return max(abs(excess.sum(axis)).sum() for axis in (0, 1)) / self.cards.sum()


def gates_show_lacking_cards(today: Entries, earlier: Sequence[Entries], level: float) -> bool | None:
    """None if they cannot tell. `level` is the cards' entries over their usual."""
    if not today.is_enough or not (earlier := [each for each in earlier if each.is_enough]):
        return None
    share = today.share / median(each.share for each in earlier)
    is_uneven = today.misfit > MOST_MISFIT + median(each.misfit for each in earlier)
    is_doubled = is_even(today.gates).all() and not all(is_even(each.gates).all() for each in earlier)
    is_far_above_usual = level / share > 1 / THINNED
    return None if is_uneven or is_doubled or is_far_above_usual else bool(share < THINNED)
