"""Issuing the forecasts of a past range."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import NamedTuple, Self

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.domain.runs import Mode, Run, Status, Task
from odpredict.errors import InputError, TooLittleHistory
from odpredict.jobs.forecast import issuer
from odpredict.jobs.train import retrain
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.store.runs import first_live_issue, runs_between
from odpredict.store.versions import any_trained_by

LONGEST_RANGE = 3660 * DAY
MISSED_ISSUES_FILLED_FOR = 7 * DAY


class IssueCounts(NamedTuple):
    written: int = 0
    kept: int = 0  # live issues, and those that an earlier attempt finished
    degraded: int = 0  # among the written
    failed: int = 0  # for want of any earlier day to forecast from

    @classmethod
    def of(cls, runs: Sequence[Run], issues: int, written_since: datetime) -> Self:
        written = [run for run in runs if run.mode == Mode.BACKFILL and run.started_at >= written_since]
        degraded = sum(run.status == Status.DEGRADED for run in written)
        return cls(len(written), len(runs) - len(written), degraded, issues - len(runs))

    def require_any(self, clock: Clock, span: Intervals) -> Self:
        if not self.written + self.kept:
            raise TooLittleHistory(
                f"No complete day of ridership was known before {clock.label(span.stop)}. "
                "Load earlier days with `odpredict ingest`, or choose a later range."
            )
        return self

    def __str__(self) -> str:
        return (
            f"{self.written} issues written ({self.degraded} degraded), {self.kept} left as they were, "
            f"{self.failed} without earlier data"
        )


def backfill(site: Site, span: Intervals, *, replace: bool = False, progress: Progress = silent) -> IssueCounts:
    if training := prepare_backfill(site, span, progress):
        progress(training, 1)
    return backfill_issues(site, span, replace=replace, progress=progress).require_any(site.clock, span)


def prepare_backfill(site: Site, span: Intervals, progress: Progress = silent) -> str:
    """Check the range, and train unless a version is old enough for it. Returns a note on that training, if any."""
    first = issues_by_day(site.clock, span.start, span.stop)[0].start
    with site.database.exclusively("backfill training"), site.database.connection() as connection:
        if any_trained_by(connection, site.clock.start(first)):
            return ""
        try:
            versions = retrain(site, first, progress=progress).versions
        except TooLittleHistory:
            return "There is too little history before the range to train on, so the profile is used."
    trained = ", ".join(dict.fromkeys(version.model for version in versions))
    return f"No model was old enough, so it first trained {trained} on what was known at {site.clock.label(first)}."


def issues_by_day(clock: Clock, start: Interval, end: Interval) -> list[Intervals]:
    """Refuses a range that is reversed, reaches into the future or has no issue."""
    first, last = clock.label(start), clock.label(end)
    if start > end:
        raise InputError(f"The range is reversed: it starts {first} and ends {last}. Swap them.")
    if (end - start) * clock.seconds > LONGEST_RANGE.total_seconds():
        raise InputError(f"The range from {first} to {last} is longer than {LONGEST_RANGE.days} days. Check the years.")
    issues = clock.issues(start, end)
    if not issues:
        raise InputError(f"No forecast is issued from {first} up to {last}. Give a range within service hours.")
    if issues[-1] > clock.interval(clock.now()):
        raise InputError(f"The range ends {last}, in the future. End it by now, {clock.now():%Y-%m-%d %H:%M}.")
    return [Intervals(day[0], day[-1] + 1) for day in _by_day(clock, issues)]


def backfill_issues(
    site: Site,
    span: Intervals,
    *,
    replace: bool = False,
    skip_done_since: datetime | None = None,
    progress: Progress = silent,
) -> IssueCounts:
    """`skip_done_since` resumes a backfill: issues that were finished since that time are left alone."""
    done = set()
    if skip_done_since:
        done = {run.issue for run in issued_runs(site, span) if run.finished_at and run.started_at >= skip_done_since}
    left = [issue for issue in site.clock.issues(span.start, span.stop) if issue not in done]
    return _issue_days(site, _by_day(site.clock, left), replace, progress, kept=len(done))


def issued_runs(site: Site, span: Intervals) -> list[Run]:
    """The runs in a range that have a forecast."""
    with site.database.connection() as connection:
        return [run for run in runs_between(connection, site.clock, span) if run.status != Status.FAILED]


def recently_missed(site: Site) -> list[Interval]:
    """What an outage left out, since the site first went live and in the last week."""
    clock = site.clock
    with site.database.connection() as connection:
        went_live = first_live_issue(connection)
    since = max(went_live or clock.now(), clock.now() - MISSED_ISSUES_FILLED_FOR)
    span = Intervals(clock.interval(since), clock.interval(clock.now()))
    issued = {run.issue for run in issued_runs(site, span)}
    return [issue for issue in clock.issues(span.start, span.stop) if issue not in issued]


def fill_missed(site: Site, progress: Progress = silent) -> IssueCounts:
    """The newest day comes first."""
    with site.database.exclusively("filling missed issues"):
        return _issue_days(site, _by_day(site.clock, recently_missed(site))[::-1], False, progress)


def _issue_days(
    site: Site, days: list[list[Interval]], replace: bool, progress: Progress, kept: int = 0
) -> IssueCounts:
    """The history is read once for each day."""
    started_at, runs = site.clock.now(), []
    for days_done, issues in enumerate(days):
        with issuer(site, Intervals(issues[0], issues[-1] + 1)) as day:
            for done, issue in enumerate(issues, start=1):
                with suppress(TooLittleHistory):
                    runs.append(day.issue(Run(Task.NEXT, issue, Mode.BACKFILL, site.clock.now()), replace=replace).run)
                progress("Issuing forecasts", (days_done + done / len(issues)) / len(days))
    counts = IssueCounts.of(runs, sum(map(len, days)), written_since=started_at)
    return counts._replace(kept=counts.kept + kept)


def _by_day(clock: Clock, issues: Sequence[Interval]) -> list[list[Interval]]:
    return [list(day) for _, day in groupby(issues, clock.issue_day)]
