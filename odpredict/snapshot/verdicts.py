"""A feed's verdicts over a timeline: what they hide, and how they rescale earlier days."""

from collections.abc import Collection, Sequence

import numpy as np

from odpredict.domain.axes import Interval, Position
from odpredict.domain.verdicts import LEVEL_CHANGES, SUSPECT, UNUSUAL, Reason, Verdict
from odpredict.snapshot.timeline import NEVER, Timeline


class Verdicts:
    def __init__(
        self, timeline: Timeline, stations: int, delay_minutes: int | None, verdicts: Sequence[Verdict]
    ) -> None:
        self._timeline, self._stations = timeline, stations
        known_from = {at: timeline.clock.known_from(at, delay_minutes) for at in {each.noticed for each in verdicts}}
        self._all = [(known_from[verdict.noticed], verdict) for verdict in verdicts]
        self._changes = [(known, verdict) for known, verdict in self._all if verdict.reason in LEVEL_CHANGES]
        # [T, N], or a single row if it hides nothing: the issue from which each cell is hidden.
        self.from_scores = self._hidden_from(SUSPECT)
        self.from_inputs = self._hidden_from({*SUSPECT, Reason.BLIP})
        self.from_learning = self._hidden_from({*SUSPECT, *UNUSUAL})
        leaps = self._hidden_from({Reason.MAYBE_SPIKE}) < NEVER
        self.leaps = leaps if leaps.any() else None  # [T, N]

    def known_at(self, issue: Interval) -> list[Verdict]:
        return [verdict for known, verdict in self._all if known <= issue]

    def newest_change(self, issue: Interval) -> Interval:
        """When the last level change that is known at `issue` became known; 0 if there is none."""
        return max((known for known, _ in self._changes if known <= issue), default=Interval(0))

    def level_factors(self, issue: Interval, ordinals: np.ndarray) -> np.ndarray | None:
        """[D, N + 1] what brings each day to the level known at `issue`, the network's last. None if nothing does."""
        if not self.newest_change(issue):
            return None
        factors = np.ones((len(ordinals), self._stations + 1))
        for known, change in self._changes:
            if known <= issue:
                before = ordinals < self._timeline.clock.day(change.start).toordinal()
                factors[before, -1 if change.station is None else change.station] *= change.factor
        return factors.astype(np.float32)

    def agrees_with(self, other: "Verdicts", before: Position) -> bool:
        end = self._timeline.interval[min(before, len(self._timeline) - 1)]
        ours, its = ([each for each in one._all if each[1].noticed < end] for one in (self, other))
        return ours == its

    def _hidden_from(self, reasons: Collection[Reason]) -> np.ndarray:
        hiding = [(known, verdict) for known, verdict in self._all if verdict.reason in reasons]
        table = np.full((len(self._timeline) if hiding else 1, self._stations), NEVER, np.int32)
        spans = self._timeline.position(np.array([(verdict.start, verdict.end) for _, verdict in hiding]))
        for (known, verdict), (start, end) in zip(hiding, spans.tolist(), strict=True):
            where = slice(start, end), slice(None) if verdict.station is None else verdict.station
            table[where] = np.minimum(table[where], known)
        return table


def by_station(level_factors: np.ndarray) -> np.ndarray:
    """[D, N] each station's own factor times the network's."""
    return level_factors[:, :-1] * level_factors[:, -1:]
