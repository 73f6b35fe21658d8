"""What the quality checks say about recorded counts."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval

OPENING = 5  # times a station's earlier level


class Reason(StrEnum):
    # Suspect: the counts cannot be true.
    IMPOSSIBLE = "impossible"
    SPIKE = "spike"
    CUMULATIVE = "cumulative"
    DOUBLED = "doubled"
    TIME_SHIFTED = "time_shifted"
    STUCK = "stuck"
    SWAPPED = "swapped"
    # Left out until the next interval settles it, and the run is degraded meanwhile.
    MAYBE_SPIKE = "maybe_spike"
    # Taken as true, but not as the usual.
    BLIP = "blip"  # a leap that ended at once, and is too small to be called a spike
    SURGE = "surge"
    CROWD = "crowd"  # a surge around a listed event
    DIP = "dip"
    ODD_DAY = "odd_day"
    # The usual itself has moved.
    LEVEL_SHIFT = "level_shift"
    LEVEL_RETURN = "level_return"  # the end of a level shift


SUSPECT = {
    Reason.IMPOSSIBLE: "are impossibly large",
    Reason.SPIKE: "have a lone spike",
    Reason.CUMULATIVE: "are cumulative counters",
    Reason.DOUBLED: "are doubled",
    Reason.TIME_SHIFTED: "are shifted by hours, as if stamped in UTC or another time zone",
    Reason.STUCK: "are stuck at one value",
    Reason.SWAPPED: "have entries and exits swapped",
}
UNUSUAL = {Reason.BLIP, Reason.SURGE, Reason.CROWD, Reason.DIP, Reason.ODD_DAY}
DEPARTURES = UNUSUAL - {Reason.BLIP}
LEVEL_CHANGES = {Reason.LEVEL_SHIFT, Reason.LEVEL_RETURN}


class Verdict(NamedTuple):
    """On one feed from `start` up to `end`. It could not be known before the records of the interval `noticed`."""

    reason: Reason
    station: int | None  # None for the whole network
    start: Interval
    end: Interval
    noticed: Interval
    factor: float = 1  # the counts over the usual; a level change multiplies all counts before `start` by it
    measure: int | None = None  # 0 for entries, 1 for exits, None for both

    @property
    def scale(self) -> float:
        """Of a level change. NaN where a station has all but opened anew: its earlier days say nothing of it."""
        is_opening = self.reason == Reason.LEVEL_SHIFT and self.station is not None and self.factor > OPENING
        return np.nan if is_opening else self.factor


class SuspectCounts(NamedTuple):
    """Consecutive intervals of one station, for users to look up."""

    reason: Reason
    station: int
    measure: int
    start: Interval
    values: np.ndarray
    usual: np.ndarray  # NaN where no like day has a count
