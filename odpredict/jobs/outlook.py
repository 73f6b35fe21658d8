"""The nightly outlook: whole days ahead, for rosters and timetables."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, days
from odpredict.domain.runs import Mode, Run, Task
from odpredict.ensemble.forecast import forecast
from odpredict.jobs.feed_faults import faults_in, feeds_seen
from odpredict.jobs.inputs import VersionReader, read_long_snapshot, require_history
from odpredict.jobs.memory import reuse_freed_memory
from odpredict.jobs.publish import OD_DAYS, publish
from odpredict.models.base import Request
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.database import holding

STATION_DAYS = 7
CELLS_AT_A_TIME = 4_000_000


def write_outlook(site: Site, issue: Interval) -> int:
    """Write the outlook as of `issue`, from the service day that is under way or next. Returns its intervals."""
    clock = site.clock
    mode = Mode.BACKFILL if issue < clock.interval(clock.now()) else Mode.LIVE
    run = Run(Task.OUTLOOK, issue, mode, clock.now())
    with site.database.transaction(read_only=True) as reading, site.database.connection() as writing:
        snapshot = read_long_snapshot(reading, site.settings, Intervals(issue, issue + 1), STATION_DAYS)
        require_history(snapshot)
        reuse_freed_memory(len(snapshot.network))
        in_use, requests = VersionReader(site, Task.OUTLOOK).in_use(reading, issue), list(outlook_requests(snapshot))
        faults = faults_in(feeds_seen(snapshot, np.concatenate([request.targets for request in requests])))
        run = run._replace(version_ids=in_use.ids).degraded_by([*faults, *in_use.damaged])
        with holding(writing, f"outlook {issue}"):
            publish(writing, site, run, (forecast(snapshot, in_use.versions, request) for request in requests))
    return sum(len(request.targets) for request in requests)


def outlook_requests(snapshot: Snapshot) -> Iterator[Request]:
    """A later day has trips too if it has a closure, to tell who is displaced."""
    clock = snapshot.timeline.clock
    today = clock.next_day(snapshot.issue)
    for day in days(today, today + STATION_DAYS * DAY):
        has_closure = any(map(snapshot.closures, snapshot.timeline.position(clock.service(day))))
        yield from day_requests(snapshot, day, with_od=day < today + OD_DAYS * DAY or has_closure)


def day_requests(snapshot: Snapshot, day: date, *, with_od: bool) -> Iterator[Request]:
    """One, or some hours each where the OD matrices of a day would not fit in memory."""
    targets = snapshot.timeline.position(snapshot.timeline.clock.service(day))
    size = max(CELLS_AT_A_TIME // len(snapshot.network) ** 2, 1) if with_od else len(targets)
    for start in range(0, len(targets), size):
        yield Request(Task.OUTLOOK, targets[start : start + size], with_od=with_od)
