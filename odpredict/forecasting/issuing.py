"""Issuing one forecast."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np

from odpredict.crowding import publish_alerts
from odpredict.ensemble import Forecast
from odpredict.errors import DatabaseUnreachable, first_line
from odpredict.forecasting import publishing
from odpredict.forecasting.ensembles import Ensembles, require_history
from odpredict.forecasting.feed_faults import feed_faults
from odpredict.forecasting.groundwork import Groundwork
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.database import Connection, holding
from odpredict.store.forecasts import SliceWriter
from odpredict.store.history import read_history
from odpredict.store.runs import StoredRun, runs_between, write_run
from odpredict.store.shelves import current_shelves

BUSIEST_STATIONS = 10


@dataclass(frozen=True)
class Run:
    issue: int
    mode: str
    status: str
    reason: str | None
    written: bool  # false if an earlier run's forecast was left alone
    busiest: list[tuple[str, float]] = field(default_factory=list)  # names and entries, in the first interval


def issue_forecast(
    site: Site, issue: int, *, replace: bool = False, groundwork: Groundwork | None = None
) -> Run | None:
    """None if no forecast is due then, because all its horizons are outside service hours."""
    clock = site.clock
    if not clock.is_issue(issue):
        return None
    mode, started_at = "live" if clock.is_current(issue) else "backfill", clock.now()
    try:
        with issuer(site, range(issue, issue + 1), groundwork) as one:
            return one.issue(issue, mode, replace=replace, started_at=started_at)
    except Exception as error:
        if mode == "live":
            failure = StoredRun(clock.start(issue), mode, "failed", first_line(error), started_at, clock.now())
            with suppress(DatabaseUnreachable), site.database.transaction() as connection:
                write_run(connection, failure)
        raise


@contextmanager
def issuer(site: Site, issues: range, groundwork: Groundwork | None = None) -> Iterator["Issuer"]:
    """For any of `issues`, from one state of the database."""
    with site.database.transaction(read_only=True) as reading, site.database.connection() as writing:
        yield Issuer(site, issues, groundwork, reading, writing)


@dataclass(frozen=True)
class Issuer:
    site: Site
    issues: range
    groundwork: Groundwork | None
    reading: Connection
    connection: Connection

    @cached_property
    def first(self) -> Snapshot:
        """Read only once an issue turns out to need writing."""
        site, groundwork = self.site, self.groundwork
        renewed = groundwork and groundwork.renewed(self.reading, site.settings, self.issues)
        return renewed or Snapshot.of(read_history(self.reading, site.settings, self.issues), self.issues[0])

    @cached_property
    def ensembles(self) -> Ensembles:
        return self.groundwork.ensembles if self.groundwork else Ensembles(self.site.clock)

    def issue(self, issue: int, mode: str, *, replace: bool, started_at: datetime) -> Run:
        clock = self.site.clock
        with holding(self.connection, f"issue {issue}"):
            for earlier in runs_between(self.connection, clock.start(issue), clock.start(issue + 1)):
                if _stands(earlier, mode, replace):
                    return Run(issue, earlier.mode, earlier.status, earlier.reason, written=False)
            return self._write(self.first.at(issue), mode, started_at)

    def _write(self, snapshot: Snapshot, mode: str, started_at: datetime) -> Run:
        require_history(snapshot)
        clock, connection, issue = self.site.clock, self.connection, snapshot.issue
        ensemble, damaged = self.ensembles.at(self.reading, issue)
        forecast = ensemble.forecast(snapshot)
        faults = [*feed_faults(snapshot), *damaged]

        def record(finished_at: datetime | None) -> StoredRun:
            reason = "; ".join([*faults, *forecast.problems]) or None
            return StoredRun(clock.start(issue), mode, "degraded" if reason else "ok", reason, started_at, finished_at)

        writer = SliceWriter(connection, clock, current_shelves(connection), issue, record(None).status)
        with connection.transaction():
            writer.clear()
            publishing.write_published(writer, snapshot, snapshot.targets, forecast)
            write_run(connection, record(None), forecast.version_ids)
        # The rest comes after the commit, so that a slow model does not delay what operators see.
        with connection.transaction():
            if forecast.od:
                publishing.write_sections(writer, self.site, snapshot, snapshot.targets, forecast.od)
            publish_alerts(connection, self.site, snapshot)
        with connection.transaction():
            publishing.write_members(writer, snapshot, forecast)
            run = record(clock.now())
            if run.status != writer.status:
                writer.set_status(run.status)
            write_run(connection, run, forecast.version_ids)
        return Run(issue, mode, run.status, run.reason, True, _busiest(snapshot, forecast))


def _stands(earlier: StoredRun, mode: str, replace: bool) -> bool:
    """A live issue is the record of what operators saw. Only a retry in its own interval completes a broken one."""
    is_retry = mode == "live" and earlier.finished_at is None
    return earlier.mode == "live" and earlier.status != "failed" and not replace and not is_retry


def _busiest(snapshot: Snapshot, forecast: Forecast) -> list[tuple[str, float]]:
    place, _ = next(publishing.in_service(snapshot, snapshot.targets))
    entries = forecast.stations.mean[place, :, 0]
    keys = [key for key in np.argsort(-entries)[:BUSIEST_STATIONS] if not np.isnan(entries[key])]
    return [(snapshot.network.stations[key].name, float(entries[key])) for key in keys]
