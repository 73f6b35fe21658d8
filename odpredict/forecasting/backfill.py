"""Issuing the forecasts of a past range."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from odpredict.clock import DAY, Clock
from odpredict.errors import InputError, TooLittleHistory
from odpredict.forecasting.issuing import issuer
from odpredict.forecasting.retraining import retrain
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.store.runs import first_live_issue, runs_between
from odpredict.store.versions import any_trained_by

LONGEST_RANGE = 3660 * DAY
MISSED_ISSUES_FILLED_FOR = 7 * DAY


@dataclass(frozen=True)
class Tally:
    written: int = 0
    kept: int = 0  # live issues, and those that an earlier attempt finished
    degraded: int = 0  # among the written
    failed: int = 0  # for want of any earlier day to forecast from

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.written} issues written ({self.degraded} degraded), {self.kept} left as they were, "
            f"{self.failed} without earlier data"
        )


def backfill(site: Site, span: range, *, replace: bool = False, progress: Progress = silent) -> Tally:
    day_spans, tally = plan_backfill(site, span.start, span.stop, progress), Tally()
    for done, day_span in enumerate(day_spans):

        def overall(task: str, share: float, done: int = done) -> None:
            progress(task, (done + share) / len(day_spans))

        tally += backfill_issues(site, day_span, replace=replace, progress=overall)
    if tally.failed and not tally.written + tally.kept:
        raise TooLittleHistory(
            f"No complete day of ridership was known before {site.clock.label(span.stop)}. "
            "Load earlier days with `odpredict ingest`, or choose a later range."
        )
    return tally


def plan_backfill(site: Site, start: int, end: int, progress: Progress = silent) -> list[range]:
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


def issues_by_day(clock: Clock, start: int, end: int) -> list[range]:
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
    span: range,
    *,
    replace: bool = False,
    skip_done_since: datetime | None = None,
    progress: Progress = silent,
) -> Tally:
    """`skip_done_since` resumes a backfill: issues that were finished since that time are left alone."""
    issues = site.clock.issues(span.start, span.stop)
    done = _finished(site, span, skip_done_since) if skip_done_since else set()
    return _issue_all(site, [issue for issue in issues if issue not in done], replace, progress) + Tally(kept=len(done))


def missed_issues(site: Site, since: int, until: int) -> list[int]:
    """The issues in a range that have no forecast."""
    with site.database.connection() as connection:
        runs = runs_between(connection, site.clock.start(since), site.clock.start(until))
    issued = {site.clock.interval(run.issued_at) for run in runs if run.status != "failed"}
    return [issue for issue in site.clock.issues(since, until) if issue not in issued]


def recently_missed(site: Site) -> list[int]:
    """What an outage left out, since the site first went live and in the last week."""
    clock = site.clock
    with site.database.connection() as connection:
        went_live = first_live_issue(connection)
    since = max(went_live or clock.now(), clock.now() - MISSED_ISSUES_FILLED_FOR)
    return missed_issues(site, clock.interval(since), clock.interval(clock.now()))


def fill_missed(site: Site, progress: Progress = silent) -> Tally:
    tally = Tally()
    with site.database.exclusively("filling missed issues"):
        missed = recently_missed(site)
        for span in reversed(_by_day(site.clock, missed)):
            tally += _issue_all(site, [issue for issue in missed if issue in span], False, progress)
    return tally


def _issue_all(site: Site, issues: Sequence[int], replace: bool, progress: Progress) -> Tally:
    tally = Tally()
    if not issues:
        return tally
    with issuer(site, range(issues[0], issues[-1] + 1)) as day:
        for done, issue in enumerate(issues, start=1):
            try:
                run = day.issue(issue, "backfill", replace=replace, started_at=site.clock.now())
                tally += Tally(written=1, degraded=int(run.status == "degraded")) if run.written else Tally(kept=1)
            except TooLittleHistory:
                tally += Tally(failed=1)
            progress("Issuing forecasts", done / len(issues))
    return tally


def _finished(site: Site, span: range, since: datetime) -> set[int]:
    with site.database.connection() as connection:
        runs = runs_between(connection, site.clock.start(span.start), site.clock.start(span.stop))
    done = (run for run in runs if run.status != "failed" and run.finished_at and run.started_at >= since)
    return {site.clock.interval(run.issued_at) for run in done}


def _by_day(clock: Clock, issues: Sequence[int]) -> list[range]:
    groups = (list(group) for _, group in groupby(issues, clock.issue_day))
    return [range(group[0], group[-1] + 1) for group in groups]
