"""Issuing the forecasts of a past range."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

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


@dataclass(frozen=True)
class IssueCounts:
    written: int = 0
    kept: int = 0  # live issues, and those that an earlier attempt finished
    degraded: int = 0  # among the written
    failed: int = 0  # for want of any earlier day to forecast from

    def __add__(self, other: "IssueCounts") -> "IssueCounts":
        return IssueCounts(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __str__(self) -> str:
        return (
            f"{self.written} issues written ({self.degraded} degraded), {self.kept} left as they were, "
            f"{self.failed} without earlier data"
        )


def backfill(site: Site, span: Intervals, *, replace: bool = False, progress: Progress = silent) -> IssueCounts:
    day_spans, counts = plan_backfill(site, span.start, span.stop, progress), IssueCounts()
    for done, day_span in enumerate(day_spans):

        def overall(task: str, share: float, done: int = done) -> None:
            progress(task, (done + share) / len(day_spans))

        counts += backfill_issues(site, day_span, replace=replace, progress=overall)
    if counts.failed and not counts.written + counts.kept:
        raise TooLittleHistory(
            f"No complete day of ridership was known before {site.clock.label(span.stop)}. "
            "Load earlier days with `odpredict ingest`, or choose a later range."
        )
    return counts


def plan_backfill(site: Site, start: Interval, end: Interval, progress: Progress = silent) -> list[Intervals]:
    """The range's issues, a service day at a time. If no version is old enough for them, one is trained first."""
    day_spans = issues_by_day(site.clock, start, end)
    first = day_spans[0].start
    with site.database.exclusively("backfill training"):
        with site.database.connection() as connection:
            is_trained = any_trained_by(connection, site.clock.start(first))
        if not is_trained:
            try:
                retrain(site, first, progress=progress)
            except TooLittleHistory:
                progress("Too little history to train on before the range, so the profile is used", 1)
    return day_spans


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
    return _by_day(clock, issues)


def backfill_issues(
    site: Site,
    span: Intervals,
    *,
    replace: bool = False,
    skip_done_since: datetime | None = None,
    progress: Progress = silent,
) -> IssueCounts:
    """`skip_done_since` resumes a backfill: issues that were finished since that time are left alone."""
    issues = site.clock.issues(span.start, span.stop)
    done = _finished(site, span, skip_done_since) if skip_done_since else set()
    return _issue_all(site, [issue for issue in issues if issue not in done], replace, progress) + IssueCounts(
        kept=len(done)
    )


def missed_issues(site: Site, since: Interval, until: Interval) -> list[Interval]:
    """The issues in a range that have no forecast."""
    with site.database.connection() as connection:
        runs = runs_between(connection, site.clock, Intervals(since, until))
    issued = {run.issue for run in runs if run.status != Status.FAILED}
    return [issue for issue in site.clock.issues(since, until) if issue not in issued]


def recently_missed(site: Site) -> list[Interval]:
    """What an outage left out, since the site first went live and in the last week."""
    clock = site.clock
    with site.database.connection() as connection:
        went_live = first_live_issue(connection)
    since = max(went_live or clock.now(), clock.now() - MISSED_ISSUES_FILLED_FOR)
    return missed_issues(site, clock.interval(since), clock.interval(clock.now()))


def fill_missed(site: Site, progress: Progress = silent) -> IssueCounts:
    counts = IssueCounts()
    with site.database.exclusively("filling missed issues"):
        missed = recently_missed(site)
        for span in reversed(_by_day(site.clock, missed)):
            counts += _issue_all(site, [issue for issue in missed if issue in span], False, progress)
    return counts


def _issue_all(site: Site, issues: Sequence[Interval], replace: bool, progress: Progress) -> IssueCounts:
    counts = IssueCounts()
    if not issues:
        return counts
    with issuer(site, Intervals(issues[0], issues[-1] + 1)) as day:
        for done, issue in enumerate(issues, start=1):
            try:
                run, written, _ = day.issue(Run(Task.NEXT, issue, Mode.BACKFILL, site.clock.now()), replace=replace)
                counts += IssueCounts(
                    written=int(written), kept=int(not written), degraded=int(written and bool(run.reason))
                )
            except TooLittleHistory:
                counts += IssueCounts(failed=1)
            progress("Issuing forecasts", done / len(issues))
    return counts


def _finished(site: Site, span: Intervals, since: datetime) -> set[Interval]:
    with site.database.connection() as connection:
        runs = runs_between(connection, site.clock, span)
    done = (run for run in runs if run.status != Status.FAILED and run.finished_at and run.started_at >= since)
    return {run.issue for run in done}


def _by_day(clock: Clock, issues: Sequence[Interval]) -> list[Intervals]:
    groups = (list(group) for _, group in groupby(issues, clock.issue_day))
    return [Intervals(group[0], group[-1] + 1) for group in groups]
