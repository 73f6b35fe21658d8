"""A backfill that several workers share, a service day at a time, and that resumes where it stopped."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from odpredict.domain.axes import Intervals
from odpredict.jobs.backfill import IssueCounts, backfill_issues, issued_runs, issues_by_day
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.store import backfills


@dataclass(frozen=True)
class SharedBackfill:
    site: Site
    span: Intervals
    days: dict[date, Intervals]
    replace: bool
    begun_at: datetime

    @classmethod
    def begin(cls, site: Site, span: Intervals, replace: bool) -> Self:
        with site.database.connection() as connection:
            return cls(
                site, span, _days(site, span), replace, backfills.open_backfill(connection, *_bounds(site, span))
            )

    @classmethod
    def join(cls, site: Site, span: Intervals, replace: bool) -> Self | None:
        """None if that backfill has ended."""
        with site.database.connection() as connection:
            begun_at = backfills.backfill_begun_at(connection, *_bounds(site, span))
        return cls(site, span, _days(site, span), replace, begun_at) if begun_at else None

    def issue(self, day: date, progress: Progress = silent) -> IssueCounts:
        """Issue what is left of a day. If another worker is at it, wait for that worker first."""
        with self.site.database.exclusively(f"backfill {day}"):
            return backfill_issues(
                self.site, self.days[day], replace=self.replace, skip_done_since=self.begun_at, progress=progress
            )

    def finish(self) -> IssueCounts:
        """What all workers and attempts did together."""
        with self.site.database.connection() as connection:
            backfills.close_backfill(connection, *_bounds(self.site, self.span))
        issues = self.site.clock.issues(self.span.start, self.span.stop)
        counts = IssueCounts.of(issued_runs(self.site, self.span), len(issues), written_since=self.begun_at)
        return counts.require_any(self.site.clock, self.span)


def _days(site: Site, span: Intervals) -> dict[date, Intervals]:
    return {site.clock.issue_day(day.start): day for day in issues_by_day(site.clock, span.start, span.stop)}


def _bounds(site: Site, span: Intervals) -> tuple[datetime, datetime]:
    return site.clock.start(span.start), site.clock.start(span.stop)
