"""Issuing forecasts of the next intervals."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.assignment.lines import Carrier
from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.runs import Mode, Run, Status, Task
from odpredict.ensemble.forecast import Forecast, forecast
from odpredict.errors import DatabaseUnreachable, first_line
from odpredict.jobs.feed_faults import faults_in, feeds_seen
from odpredict.jobs.inputs import VersionReader, require_history
from odpredict.jobs.memory import reuse_freed_memory
from odpredict.jobs.publish import line_loads, publish
from odpredict.models.base import Request
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.database import Connection, holding
from odpredict.store.history import read_history
from odpredict.store.runs import runs_between, write_run

BUSIEST_STATIONS = 10


class Issued(NamedTuple):
    run: Run
    written: bool  # false if an earlier run's forecast was left alone
    busiest: tuple[tuple[str, float], ...] = ()  # names and entries, in the first interval


class WarmStart(NamedTuple):
    """Loaded models, and a snapshot whose cache holds what they derive from earlier days."""

    snapshot: Snapshot
    versions: VersionReader


def warm_up(site: Site, issue: Interval) -> WarmStart:
    """Compute a coming issue from what is there so far. Most of the work is on earlier days, and need not wait."""
    with issuer(site, Intervals(issue, issue + 1)) as early:
        snapshot = early.first
        result = forecast(snapshot, early.versions.in_use(early.reading, issue).versions, Request.next(snapshot))
        line_loads(result, Carrier())
        return WarmStart(snapshot, early.versions)


def issue_forecast(
    site: Site, issue: Interval, *, replace: bool = False, warm_start: WarmStart | None = None
) -> Issued | None:
    """None if no forecast is due then, because all its horizons are outside service hours."""
    clock = site.clock
    if not clock.is_issue(issue):
        return None
    run = Run(Task.NEXT, issue, Mode.LIVE if clock.is_current(issue) else Mode.BACKFILL, clock.now())
    try:
        with issuer(site, Intervals(issue, issue + 1), warm_start) as one:
            return one.issue(run, replace=replace)
    except Exception as error:
        if run.mode == Mode.LIVE:
            failure = run._replace(status=Status.FAILED, reason=first_line(error), finished_at=clock.now())
            with suppress(DatabaseUnreachable), site.database.transaction() as connection:
                write_run(connection, clock, failure)
        raise


@contextmanager
def issuer(site: Site, issues: Intervals, warm_start: WarmStart | None = None) -> Iterator["Issuer"]:
    """For any of `issues`, from one state of the database."""
    versions = warm_start.versions if warm_start else VersionReader(site, Task.NEXT)
    with site.database.transaction(read_only=True) as reading, site.database.connection() as writing:
        yield Issuer(site, issues, versions, warm_start, reading, writing)


@dataclass(frozen=True)
class Issuer:
    site: Site
    issues: Intervals
    versions: VersionReader
    warm_start: WarmStart | None
    reading: Connection
    writing: Connection

    @cached_property
    def first(self) -> Snapshot:
        """Read only once an issue turns out to need writing."""
        snapshot = Snapshot.of(read_history(self.reading, self.site.settings, self.issues), self.issues[0])
        reuse_freed_memory(len(snapshot.network))
        return snapshot.warmed_by(self.warm_start.snapshot) if self.warm_start else snapshot

    def issue(self, run: Run, *, replace: bool) -> Issued:
        with holding(self.writing, f"issue {run.issue}"):
            for earlier in runs_between(self.writing, self.site.clock, Intervals(run.issue, run.issue + 1)):
                if _stands(earlier, run.mode) and not replace:
                    return Issued(earlier, written=False)
            snapshot, in_use = self.first.at(run.issue), self.versions.in_use(self.reading, run.issue)
            require_history(snapshot)
            result = forecast(snapshot, in_use.versions, Request.next(snapshot))
            feeds = feeds_seen(snapshot, snapshot.targets)
            run = run._replace(version_ids=in_use.ids, feeds=feeds).degraded_by([*faults_in(feeds), *in_use.damaged])
            return Issued(publish(self.writing, self.site, run, [result]), True, _busiest(result))


def _stands(earlier: Run, mode: Mode) -> bool:
    """A live issue is the record of what operators saw. Only a retry in its own interval completes a broken one."""
    is_retry = mode == Mode.LIVE and earlier.finished_at is None
    return earlier.mode == Mode.LIVE and earlier.status != Status.FAILED and not is_retry


def _busiest(result: Forecast) -> tuple[tuple[str, float], ...]:
    place, _ = next(result.in_service())
    entries = result.stations.mean[place, :, 0]
    keys = [key for key in np.argsort(-entries)[:BUSIEST_STATIONS] if not np.isnan(entries[key])]
    return tuple((result.snapshot.network.stations[key].name, float(entries[key])) for key in keys)
