"""The days that training holds out, and the forecasts that are tried on them."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import DAY
from odpredict.domain.runs import Task
from odpredict.errors import TooLittleHistory
from odpredict.models.base import Request, Split
from odpredict.snapshot import Snapshot

FEWEST_DAYS, MOST_VALIDATION_DAYS = 3, 7
FEWEST_ISSUES, MOST_ISSUES = 32, 256
MOST_CELLS = 25e6  # pairs times horizons, over all issues: a large network is tried on fewer issues
OD_INTERVALS_A_DAY = 4  # of the outlook


class Case(NamedTuple):
    snapshot: Snapshot
    request: Request
    day: int  # the index of the day that it counts for
    od_only: bool = False


def split_days(snapshot: Snapshot, task: Task = Task.NEXT) -> Split:
    """The newest fifth of the complete days, at most a week, is held out; so is that of the days with trips.

    For the outlook, a day stands for itself by its first position in service.
    """
    timeline, past = snapshot.timeline, snapshot.past
    with_counts, with_od = (
        np.unique(timeline.day[has & timeline.in_service]) for has in (past.has_counts, past.has_od)
    )
    if len(with_counts) < FEWEST_DAYS:
        raise TooLittleHistory(
            f"Training needs {FEWEST_DAYS} complete days of ridership, and {len(with_counts)} were known at "
            f"{timeline.clock.label(snapshot.issue)}. Load more days with `odpredict ingest`."
        )
    held = np.concatenate([days[len(days) - _held_out(len(days)) :] for days in (with_counts, with_od)])
    t = np.flatnonzero(past.has_counts & timeline.in_service)
    if task == Task.OUTLOOK:
        t = t[np.unique(timeline.day[t], return_index=True)[1]]
        return Split(t[~np.isin(timeline.day[t], held)], t[np.isin(timeline.day[t], held)])
    # A day's first issues come before it opens.
    t = np.unique(t[:, None] - np.arange(timeline.clock.horizons))
    t = t[t >= 0]
    first_day, last_day = (timeline.day.take(t + ahead, mode="clip") for ahead in (0, timeline.clock.horizons - 1))
    is_held = np.isin(first_day, held) | np.isin(last_day, held)
    return Split(t[~is_held], t[np.isin(first_day, held)])


def _held_out(days: int) -> int:
    return min(max(days // 5, FEWEST_DAYS), days // 3, MOST_VALIDATION_DAYS)


def validation_cases(snapshot: Snapshot, task: Task, positions: np.ndarray) -> list[Case]:
    """Issues of the next intervals come in random order, so that any first few are a fair sample."""
    timeline, random, has_od = snapshot.timeline, np.random.default_rng(0), snapshot.past.has_od.any()
    clock, cases = timeline.clock, []
    if task == Task.NEXT:
        cells = len(snapshot.targets) * len(snapshot.network) ** (2 if has_od else 1)
        for t in random.permutation(positions)[: int(np.clip(MOST_CELLS / cells, FEWEST_ISSUES, MOST_ISSUES))]:
            issue = snapshot.validation_view(Interval(timeline.interval[t]))
            cases.append(Case(issue, Request.next(issue), int(timeline.day[t])))
        return cases
    for day in timeline.day[positions]:
        # As the nightly outlook of the day before would have had it.
        when = timeline.days[day].date
        issue = snapshot.validation_view(clock.known_from(clock.service(when - 2 * DAY)[-1], None))
        if issue.past.has_counts.any():
            targets = timeline.position(clock.service(when))
            cases.append(Case(issue, Request(task, targets, with_od=False), day))
            if has_od:
                some = np.sort(random.permutation(targets)[:OD_INTERVALS_A_DAY])
                cases.append(Case(issue, Request(task, some), day, od_only=True))
    return cases
