"""A backfill that several workers share, a service day at a time, and that resumes where it stopped."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from odpredict.domain.axes import Intervals
from odpredict.errors import TooLittleHistory
from odpredict.jobs.backfill import IssueCounts, backfill_issues, issues_by_day, plan_backfill
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.store import maintenance
from odpredict.store.runs import runs_between


@dataclass(frozen=True)
class SharedBackfill:
    site: Site
    days: list[Intervals]
    replace: bool
    begun_at: datetime

    @classmethod
    def begin(cls, site: Site, span: Intervals, replace: bool, progress: Progress = silent) -> Self:
        days = plan_backfill(site, span.start, span.stop, progress)
        with site.database.connection() as connection:
            return cls(site, days, replace, maintenance.open_backfill(connection, *_bounds(site, days)))

    @classmethod
    def join(cls, site: Site, span: Intervals, replace: bool) -> Self | None:
        """None if that backfill has ended."""
        days = issues_by_day(site.clock, span.start, span.stop)
        with site.database.connection() as connection:
            begun_at = maintenance.backfill_begun_at(connection, *_bounds(site, days))
        return cls(site, days, replace, begun_at) if begun_at else None

    def days_done(self) -> list[Intervals]:
        with self.site.database.connection() as connection:
            runs = runs_between(connection, self.site.clock, Intervals(self.days[0].start, self.days[-1].stop))
        clock = self.site.clock
        done = {run.issue for run in runs if run.finished_at and run.started_at >= self.begun_at}
        return [day for day in self.days if done.issuperset(clock.issues(day.start, day.stop))]

    def take(self, day: Intervals, *, wait: bool = False) -> IssueCounts | None:
        """Issue what is left of a day. None if another worker is at it, unless we `wait` for that worker."""
        database, name = self.site.database, f"backfill {day.start}"
        if wait:
            with database.exclusively(name):
                return self._issue(day)
        with maintenance.claiming(database, name) as is_ours:
            return self._issue(day) if is_ours else None

    def finish(self) -> IssueCounts:
        """What all workers and attempts did together."""
        bounds, clock = _bounds(self.site, self.days), self.site.clock
        with self.site.database.connection() as connection:
            runs = [
                run
                for run in runs_between(connection, clock, Intervals(self.days[0].start, self.days[-1].stop))
                if run.status != "failed"
            ]
            maintenance.close_backfill(connection, *bounds)
        if not runs:
            raise TooLittleHistory(
                f"No complete day of ridership was known before {clock.label(self.days[-1].stop)}. "
                "Load earlier days with `odpredict ingest`, or choose a later range."
            )
        written = [run for run in runs if run.mode == "backfill" and run.started_at >= self.begun_at]
        issues = len(clock.issues(self.days[0].start, self.days[-1].stop))
        degraded = sum(run.status == "degraded" for run in written)
        return IssueCounts(len(written), len(runs) - len(written), degraded, issues - len(runs))

    def _issue(self, day: Intervals) -> IssueCounts:
        return backfill_issues(self.site, day, replace=self.replace, skip_done_since=self.begun_at)


def _bounds(site: Site, days: list[Intervals]) -> tuple[datetime, datetime]:
    return site.clock.start(days[0].start), site.clock.start(days[-1].stop)
