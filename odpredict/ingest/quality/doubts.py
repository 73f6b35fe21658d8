"""Live counts that look like the beginning of a fault, before its pattern is sure.

Forecasts follow them, as they may be real, but say so. The evidence for a fault is a log-likelihood ratio: how much
likelier the counts are if it made them out of ordinary ones than if they are true.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.verdicts import Reason
from odpredict.features.arrays import filled, log_ratio
from odpredict.features.profile import day_profile
from odpredict.ingest.quality.comparison import earlier, is_even, utc_shift
from odpredict.ingest.quality.true_counts import (
    NAN,
    everywhere,
    innovations_of,
    like_days,
    series,
    shared_part,
    surprise,
    surprise_of_surge,
)
from odpredict.snapshot import Snapshot

ORDINARY = 5  # spreads, within which the counts behind a fault must lie
LEAST_ERROR, LEAST_SHARE = 20, 0.1  # passengers, and of the count: a smaller error hardly moves a forecast
# The evidence that is needed, beyond what makes up for the many stations and times at which chance could give it.
NEEDED, MORE_IF_LATE = 2, 4
LEAST_MOVE = 0.001  # a log-ratio, beyond rounding
RULED_OUT = -1e4
WINDOW = 24  # intervals, in which any fault gives evidence enough


class Doubt(NamedTuple):
    reason: Reason
    station: int | None  # None for the whole network
    start: Interval


class Suspicion(NamedTuple):
    """Both are [T, N + 1, 2], with the whole network last."""

    evidence: np.ndarray
    error: np.ndarray  # the passengers by which each count would be wrong


def find_doubts(snapshot: Snapshot, t: np.ndarray) -> Iterator[Doubt]:
    """On the last of the positions `t`, which are a day's so far."""
    timeline = snapshot.timeline
    is_late = np.cumsum(timeline.in_service[t]) > 1
    t, lateness = t[-WINDOW:], is_late[-WINDOW:] * (np.log(timeline.clock.slots_per_day) + MORE_IF_LATE)
    today = Today(snapshot, t)
    for reason, suspicion in today.suspicions().items():
        is_likely, places = _likely(suspicion, today.recorded[-1], lateness)
        starts = timeline.interval[t[places]].tolist()
        if is_likely[-1]:
            yield Doubt(reason, None, starts[-1])
        else:
            yield from (Doubt(reason, station, starts[station]) for station in np.flatnonzero(is_likely).tolist())


class Today:
    def __init__(self, snapshot: Snapshot, t: np.ndarray) -> None:
        timeline, day = snapshot.timeline, int(snapshot.timeline.day[t[-1]])
        profile, slots = day_profile(snapshot, day), timeline.slot[t]
        self._like = snapshot.past.cached(("like days", day), partial(like_days, snapshot, day))
        self._spread = self._like.spread[slots]
        self._counts = counts = snapshot.settled_counts(t)
        self._usual = usual = np.where(snapshot.is_planned(t), NAN, profile[slots])
        shift = utc_shift(timeline.clock, timeline.interval[t[-1]])
        self._usual_in_utc = np.where(np.isnan(usual), NAN, np.roll(profile, shift, axis=0)[slots])
        self.recorded, innovations = series(counts, usual), innovations_of(counts, usual)
        self._shared = shared_part(innovations)
        self._as_true = np.minimum(
            surprise(self.recorded, innovations - self._shared, self._spread),
            surprise_of_surge(self.recorded, series(usual, counts)),
        )
        # For the faults that only the network's curve shows, beside that of like days.
        self._network_only = (np.arange(counts.shape[1] + 1) == counts.shape[1])[:, None] & self._like.exist

    def suspicions(self) -> dict[Reason, Suspicion]:
        return {
            Reason.CUMULATIVE: self._cumulative(),
            Reason.DOUBLED: self._doubled(),
            Reason.STUCK: self._stuck(),
            Reason.SWAPPED: self._swapped(),
            Reason.TIME_SHIFTED: self._suspect(self._counts, self._usual_in_utc, self._network_only),
        }

    def _cumulative(self) -> Suspicion:
        before = earlier(self._counts)
        steps = np.where(np.logical_or.accumulate(~np.isnan(before)), self._counts - before, self._counts)
        return self._suspect(steps.clip(0), self._usual, everywhere(~(steps < 0)))

    def _doubled(self) -> Suspicion:
        counts, may_be_odd = self._counts, self._like.has_odd_counts
        found = self._suspect(
            np.where(may_be_odd, counts / 2, counts), self._usual, everywhere(is_even(filled(counts)))
        )
        # The network's total has but one parity, and each further even count halves the chance of a coincidence.
        found.evidence[:, -1] += np.log(2) * (((counts > 2) & may_be_odd).sum(axis=1) - 1).clip(0)
        return found

    def _stuck(self) -> Suspicion:
        """A value that repeats says nothing where the usual does too."""
        counts = self._counts
        repeats = everywhere((counts == earlier(counts)) & self._like.has_odd_counts | np.isnan(counts))
        moves = abs(log_ratio(series(self._usual, counts), series(earlier(self._usual), counts))) > LEAST_MOVE
        return Suspicion(np.where(repeats, filled(self._as_true) * moves, RULED_OUT), filled(self.recorded))

    def _swapped(self) -> Suspicion:
        found = self._suspect(self._counts[..., ::-1], self._usual, self._network_only)
        found.evidence[:] = found.evidence.mean(axis=-1, keepdims=True)  # neither measure can be swapped alone
        return found

    def _suspect(self, behind: np.ndarray, their_usual: np.ndarray, is_possible: np.ndarray) -> Suspicion:
        """That the true counts are those `behind` the recorded ones."""
        true, own = series(behind, their_usual), innovations_of(behind, their_usual) - self._shared
        is_possible = is_possible & ~(abs(own) > ORDINARY * self._spread)
        evidence = np.where(is_possible, filled(self._as_true - surprise(true, own, self._spread)), RULED_OUT)
        true_now = true * series(self._usual + 1, behind) / series(their_usual + 1, behind)
        return Suspicion(evidence, filled(abs(self.recorded - true_now)))


def _likely(suspicion: Suspicion, newest: np.ndarray, lateness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N + 1] whether the fault is likely to spoil the `newest` counts, and the place in the day where it began.

    It may hold for entries, for exits or for both, and from any interval on. Most faults begin with the day, so a later
    beginning needs more evidence: `lateness` [T].
    """
    evidence, error, newest = (
        np.concatenate([each, each.sum(axis=-1, keepdims=True)], axis=-1) for each in (*suspicion, filled(newest))
    )
    from_each = np.cumsum(evidence[::-1], axis=0, dtype=np.float64)[::-1] - lateness[:, None, None]
    from_each[:, :-1] -= np.log(len(newest) - 1)
    from_each[:, error[-1] < np.maximum(LEAST_ERROR, LEAST_SHARE * newest)] = RULED_OUT
    best = from_each.max(axis=2)
    first = np.maximum(best.argmax(axis=0), (error[..., 2] > 0).argmax(axis=0))
    return best.max(axis=0) > NEEDED, first
