"""Replaying weekly retraining and every forecast over a past range, in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import time
from itertools import groupby
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import forecast
from odpredict.ensemble.selection import train_versions
from odpredict.errors import TooLittleHistory
from odpredict.evaluation.metrics import Errors
from odpredict.evaluation.scoreboard import Row, Scoreboard
from odpredict.jobs.backfill import issues_by_day
from odpredict.jobs.inputs import LongReader, require_history
from odpredict.jobs.outlook import STATION_DAYS, outlook_requests
from odpredict.jobs.train import check_names
from odpredict.models.base import Request
from odpredict.models.versions import Version
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.snapshot import Snapshot


class Backtest(NamedTuple):
    scores: dict[Row, Errors]
    trainings: list[str]
    issues: int


def backtest(
    site: Site,
    span: Intervals,
    task: Task = Task.NEXT,
    *,
    names: Sequence[str] | None = None,
    scored_from: time | None = None,
    progress: Progress = silent,
) -> Backtest:
    """`scored_from` leaves each day's intervals before that time unscored."""
    clock, training = site.clock, site.settings.training
    names, weeks = check_names(names) or training.models, _issues_by_week(clock, span, task)
    board, trainings, done, total = Scoreboard(scored_from), [], 0, sum(map(len, weeks))
    in_use: dict[str, Version] = {}
    reader, days_ahead = LongReader(site.settings), STATION_DAYS if task == Task.OUTLOOK else 0
    for issues in weeks:
        with site.database.transaction(read_only=True) as connection:
            first = reader.read(connection, Intervals(issues[0], issues[-1] + 1), days_ahead)
            first.at(issues[-1] + 9 * clock.slots_per_day).fetch_trips()
        require_history(first)
        try:
            trained = train_versions(first, training, names, list(in_use.values()), progress, [task])
        except TooLittleHistory:
            trained = []
        accepted = {one.model: replace(one, id=0, trained_until=first.issue) for one in trained if one.accepted}
        in_use |= accepted
        faults = "".join(f" {one.model}: {fault}." for one in trained if (fault := one.failure or one.shortfall))
        trainings.append(
            f"Trained until {clock.label(first.issue)}: accepted {', '.join(accepted) or 'nothing new'}.{faults}"
        )
        for snapshot in map(first.at, issues):
            for request in _requests(snapshot, task):
                board.add(forecast(snapshot, list(in_use.values()), request))
            done += 1
            progress("Replaying forecasts", done / total)
    if not (scores := board.scores()):
        raise TooLittleHistory("The range has no actuals to score against. Load its days, or choose another range.")
    return Backtest(scores, trainings, total)


def _issues_by_week(clock: Clock, span: Intervals, task: Task) -> list[list[Interval]]:
    """A day's outlook is made once the night's records are in."""
    by_day = {
        clock.issue_day(day.start): clock.issues(day.start, day.stop)
        for day in issues_by_day(clock, span.start, span.stop)
    }
    if task == Task.OUTLOOK:
        by_day = {day: [clock.known_from(clock.service(day - DAY)[-1], None)] for day in by_day}
    weeks = groupby(by_day, lambda day: (day - min(by_day)) // (7 * DAY))
    return [[issue for day in days for issue in by_day[day]] for _, days in weeks]


def _requests(snapshot: Snapshot, task: Task) -> Iterator[Request]:
    return outlook_requests(snapshot) if task == Task.OUTLOOK else iter([Request.next(snapshot)])
