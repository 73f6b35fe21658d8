"""Whom the closures of a scenario affect, and how."""

from collections import Counter
from enum import Enum, auto

import numpy as np

from odpredict.assignment.assignment import assignment_for
from odpredict.assignment.legs import INSTANT
from odpredict.assignment.supply import Supply
from odpredict.snapshot import Snapshot


class Fate(Enum):
    SLOWER_BY_RAIL = auto()
    BUS = auto()
    WALK = auto()  # from or to another station
    GIVES_UP = auto()
    NO_ROUTE = auto()


def fates(
    before: Snapshot, after: Snapshot, targets: np.ndarray, journeys: np.ndarray, usual: np.ndarray
) -> Counter[Fate]:
    """Of the trips whose quickest route is longer `after` than `before`, or is gone.

    `journeys` [H, N, N] are those after, and `usual` those before, which are needed only where everybody gives up.
    """
    found: Counter[Fate] = Counter()
    for place, t in enumerate(targets):
        if after.closures(t) == before.closures(t):
            continue
        changed, unchanged = (assignment_for(Supply.at(snapshot, t)) for snapshot in (after, before))
        diversion, trips = changed.diversion, np.nan_to_num(journeys[place])
        if diversion is None:
            continue
        pairs, shut = (diversion.origin, diversion.destination), changed.supply.shut & ~unchanged.supply.shut
        is_slower = (changed.routes.cost > unchanged.routes.cost + INSTANT) | shut[:, None] | shut
        staying, is_new = trips[pairs], is_slower[pairs]
        wanted = np.divide(staying, diversion.stays, out=np.nan_to_num(usual[place][pairs]), where=diversion.stays > 0)
        is_slower[pairs] = False
        own = {
            Fate.SLOWER_BY_RAIL: trips[is_slower],
            Fate.BUS: staying[is_new & diversion.by_bus],
            Fate.WALK: staying[is_new & diversion.walks],
            Fate.GIVES_UP: (wanted - staying)[is_new],
            Fate.NO_ROUTE: staying[is_new & ~diversion.has_way],
        }
        found.update({fate: float(counts.sum()) for fate, counts in own.items()})
    return found
