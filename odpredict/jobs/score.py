"""Scoring stored forecasts once their actuals are in."""

from collections import defaultdict
from datetime import date
from itertools import groupby

from odpredict.domain.axes import Intervals, Position
from odpredict.evaluation.actuals import Actuals
from odpredict.evaluation.metrics import Errors
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store import accuracy
from odpredict.store.database import Connection
from odpredict.store.forecasts import read_slice, slices_between
from odpredict.store.history import read_history


def score_days(site: Site, progress: Progress = silent) -> list[date]:
    """Score each day that has ended and whose actuals or forecasts have changed. Returns the days that got scores."""
    clock, scored = site.clock, []
    with site.database.exclusively("scoring"):
        with site.database.connection() as connection:
            newest_slices: dict[date, int] = defaultdict(int)
            for start, slice_id in accuracy.newest_slice_by_interval(connection):
                day = clock.day(clock.interval(start))
                newest_slices[day] = max(newest_slices[day], slice_id)
            before = accuracy.scored_days(connection)
        ended = sorted(day for day in newest_slices if clock.service(day).stop <= clock.interval(clock.now()))
        for done, day in enumerate(ended, start=1):
            service = clock.service(day)
            with site.database.transaction(read_only=True) as connection:
                actuals = accuracy.state_of_actuals(connection, clock.start(service.start), clock.start(service.stop))
                if day in before and before[day][0] == actuals and before[day][1] >= newest_slices[day]:
                    continue
                rows = _score(site, connection, service)
            with site.database.transaction() as connection:
                accuracy.replace_scores(connection, day, rows, actuals, newest_slices[day])
            scored += [day] if rows else []
            progress("Scoring", done / len(ended))
    return scored


def _score(site: Site, connection: Connection, service: Intervals) -> list[list[object]]:
    clock = site.clock
    snapshot = Snapshot.of(read_history(connection, site.settings, service, days_back=0), service.start)
    errors: dict[tuple[str, str, str, int], Errors] = defaultdict(Errors)
    published = set()
    slices = slices_between(connection, clock.start(service.start), clock.start(service.stop))
    for interval, of_interval in groupby(slices, lambda slice_: clock.interval(slice_.interval_start)):
        actuals = Actuals(snapshot, Position(snapshot.timeline.position(interval)))
        for slice_ in of_interval:
            for target, sums in actuals.compare(slice_.target, read_slice(connection, slice_, len(snapshot.network))):
                key = slice_.mode, target, slice_.model, slice_.horizon
                errors[key] += Errors(sums.sum(axis=0))
                published |= {key} if slice_.published else set()
    return [
        [*key, key in published, error.cells, *map(error.metrics().get, accuracy.COLUMNS[6:])]
        for key, error in errors.items()
        if error.cells
    ]
