"""Scoring stored forecasts once their actuals are in."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from odpredict.domain.axes import Intervals, Position
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.evaluation.actuals import Actuals
from odpredict.evaluation.metrics import Errors
from odpredict.plugins import PROFILE
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store import accuracy
from odpredict.store.database import Connection
from odpredict.store.forecasts import Slice, read_baselines, read_slice, slices_between
from odpredict.store.history import read_history

UNADJUSTED = "unadjusted"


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


def _score(site: Site, connection: Connection, service: Intervals) -> list[accuracy.Score]:
    clock, start, end = site.clock, site.clock.start(service.start), site.clock.start(service.stop)
    snapshot = Snapshot.of(read_history(connection, site.settings, service, days_back=0), service.start)
    is_adjusted = accuracy.any_adjusted(connection, start, end)
    scores: dict[tuple[str, str, str, int], _Sums] = defaultdict(_Sums)
    for moment, slices in groupby(slices_between(connection, start, end), lambda slice_: slice_.interval_start):
        actuals = Actuals(snapshot, Position(snapshot.timeline.position(clock.interval(moment))))
        for slice_ in slices:
            for model, values in _forecasts(connection, slice_, len(snapshot.network), is_adjusted).items():
                for target, errors in actuals.compare(slice_.target, values):
                    sums = scores[slice_.mode, target, model, slice_.horizon]
                    sums.errors += Errors(errors.sum(axis=0))
                    sums.published |= slice_.published and model == slice_.model
                    sums.partitions.add(slice_.partition)
    return [
        accuracy.Score(*key, sums.published, sums.errors.cells, min(sums.partitions), sums.errors.metrics())
        for key, sums in scores.items()
        if sums.errors.cells
    ]


@dataclass
class _Sums:
    errors: Errors = field(default_factory=Errors)
    published: bool = False
    partitions: set[int] = field(default_factory=set)


def _forecasts(connection: Connection, slice_: Slice, stations: int, is_adjusted: bool) -> dict[str, Estimate]:
    """By model: the slice's own, and those that are stored beside a published forecast of stations."""
    found = {slice_.model: (own := read_slice(connection, slice_, stations))}
    if slice_.target == "stations" and slice_.published and (is_adjusted or slice_.mode == Task.OUTLOOK):
        usual, adjustment = read_baselines(connection, slice_, stations)
        if is_adjusted:
            found[UNADJUSTED] = Estimate(own.mean - adjustment)
        if slice_.mode == Task.OUTLOOK:
            found.setdefault(PROFILE, Estimate(usual))
    return found
