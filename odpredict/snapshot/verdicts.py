"""A feed's verdicts over a timeline: what they hide, and how they rescale earlier days."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Position
from odpredict.domain.calendar import DayType
from odpredict.domain.clock import DAY
from odpredict.domain.verdicts import LEVEL_CHANGES, SUSPECT, UNUSUAL, Reason, Verdict
from odpredict.snapshot.timeline import NEVER, Timeline

SPELL_DAYS, SPELL_FACTOR = 3, 5


class InSpell(NamedTuple):
    """A departure that is hidden from the issue `known` on, except from the issue `begins` up to the issue `ends`."""

    verdict: Verdict
    known: Interval
    begins: Interval
    ends: Interval


class Verdicts:
    def __init__(
        self, timeline: Timeline, stations: int, delay_minutes: int | None, verdicts: Sequence[Verdict]
    ) -> None:
        self._timeline, self._stations, self._delay_minutes = timeline, stations, delay_minutes
        known_from = {at: timeline.clock.known_from(at, delay_minutes) for at in {each.noticed for each in verdicts}}
        self._all = [(known_from[verdict.noticed], verdict) for verdict in verdicts]
        self._changes = [(known, verdict) for known, verdict in self._all if verdict.reason in LEVEL_CHANGES]
        # [T, N], or a single row if it hides nothing: the issue from which each cell is hidden.
        self.from_scores = self._first_issues(self._of(SUSPECT))
        self.from_inputs = self._first_issues(self._of({*SUSPECT, Reason.BLIP}))
        self.leaps = self._first_issues(self._of({Reason.MAYBE_SPIKE})) < NEVER
        self._in_spells = list(self._spells())
        recurring = {each.verdict for each in self._in_spells}
        self.from_learning = self._first_issues(
            [(known, verdict) for known, verdict in self._of({*SUSPECT, *UNUSUAL}) if verdict not in recurring]
        )

    def known_at(self, issue: Interval) -> list[Verdict]:
        return [verdict for known, verdict in self._all if known <= issue]

    def hidden_spells(self, as_of: np.ndarray) -> np.ndarray:
        """[T, N], or a single row: the cells of spells that are still short, or over, at each position's `as_of`."""
        hiding = []
        for verdict, known, begins, ends in self._in_spells:
            issue = as_of.take(self._timeline.position(verdict.start), mode="clip")
            if known <= issue and not begins <= issue < ends:
                hiding.append((known, verdict))
        return self._first_issues(hiding) < NEVER

    def newest_change(self, issue: Interval) -> Interval:
        """When the last level change that is known at `issue` became known; 0 if there is none."""
        return max((known for known, _ in self._changes if known <= issue), default=Interval(0))

    def changes(self, issue: Interval) -> list[Verdict]:
        """Of level, as known at `issue`."""
        return [change for known, change in self._changes if known <= issue]

    def agrees_with(self, other: "Verdicts", before: Position) -> bool:
        end = self._timeline.interval[min(before, len(self._timeline) - 1)]
        ours, its = ([each for each in one._all if each[1].noticed < end] for one in (self, other))
        return ours == its

    def _of(self, reasons: Collection[Reason]) -> list[tuple[Interval, Verdict]]:
        return [(known, verdict) for known, verdict in self._all if verdict.reason in reasons]

    def _spells(self) -> Iterator[InSpell]:
        """A station's mild departures on day after day, as during a trade fair, are its usual while they last.

        Only a workday without one ends them: a day off often has too few like days to show it.
        """
        clock = self._timeline.clock
        found: dict[tuple[int, bool], dict[date, list[tuple[Interval, Verdict]]]] = defaultdict(dict)
        for known, verdict in self._of({Reason.SURGE, Reason.DIP, Reason.ODD_DAY}):
            is_mild, day = 1 / SPELL_FACTOR < verdict.factor < SPELL_FACTOR, clock.day(verdict.start)
            if verdict.station is not None and is_mild and verdict.noticed in clock.whole_day(day):
                found[verdict.station, verdict.factor > 1].setdefault(day, []).append((known, verdict))
        for by_day in found.values():
            runs: list[list[date]] = []
            for day in sorted(by_day):
                if not runs or day > self._next_workday(runs[-1][-1]):
                    runs.append([])
                runs[-1].append(day)
            for days in runs:
                if len(days) >= SPELL_DAYS:
                    begins, ends = (
                        clock.known_from(clock.service(day)[-1], self._delay_minutes)
                        for day in (days[SPELL_DAYS - 1], self._next_workday(days[-1]))
                    )
                    yield from (InSpell(one, known, begins, ends) for day in days for known, one in by_day[day])

    def _next_workday(self, day: date) -> date:
        """Or the day a week later, if none comes by then."""
        later = [day + ahead * DAY for ahead in range(1, 8)]
        return next((one for one in later if self._timeline.calendar.type(one) == DayType.WORKDAY), later[-1])

    def _first_issues(self, hiding: Sequence[tuple[Interval, Verdict]]) -> np.ndarray:
        table = np.full((len(self._timeline) if hiding else 1, self._stations), NEVER, np.int32)
        spans = self._timeline.position(np.array([(verdict.start, verdict.end) for _, verdict in hiding]))
        for (known, verdict), (start, end) in zip(hiding, spans.tolist(), strict=True):
            where = slice(start, end), slice(None) if verdict.station is None else verdict.station
            table[where] = np.minimum(table[where], known)
        return table


def by_station(level_factors: np.ndarray) -> np.ndarray:
    """[D, N] each station's own factor times the network's."""
    return level_factors[:, :-1] * level_factors[:, -1:]
