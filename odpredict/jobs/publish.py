"""The only step that writes a forecast."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np

from odpredict.assignment.sections import section_loads
from odpredict.domain.axes import Interval
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Mode, Run, Task
from odpredict.ensemble.forecast import Forecast
from odpredict.jobs.alerts import publish_alerts
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.forecasts import SliceWriter
from odpredict.store.partitions import current_partitions
from odpredict.store.runs import write_run
from odpredict.store.sections import write_sections


def publish(connection: Connection, site: Site, run: Run, results: Iterable[Forecast]) -> Run:
    """Replace a run's rows with `results`, each for some of its targets, and return its final record.

    A live forecast is committed before the other models are asked. Any other run is written whole or not at all.
    """
    writer = SliceWriter(connection, site.clock, current_partitions(connection), run.issue, run.task)
    with nullcontext() if (run.task, run.mode) == (Task.NEXT, Mode.LIVE) else connection.transaction():
        with connection.transaction():
            writer.clear()
            for result in results:
                _write_published(writer, result)
                _write_sections(writer, site, result)
                run = run.degraded_by(result.problems)
            if run.task == Task.NEXT:
                publish_alerts(connection, site, result.snapshot)
            write_run(connection, site.clock, run)
        with connection.transaction():
            if run.task == Task.NEXT:
                run = run.degraded_by(_write_members(writer, result))
            run = run._replace(finished_at=site.clock.now())
            write_run(connection, site.clock, run)
    return run


def in_service(result: Forecast) -> Iterator[tuple[int, Interval]]:
    """The place among the targets, and the interval, of those that are published."""
    timeline, targets = result.snapshot.timeline, result.request.targets
    for place in np.flatnonzero(timeline.in_service[targets]):
        yield int(place), Interval(timeline.interval[targets[place]])


def _write_published(writer: SliceWriter, result: Forecast) -> None:
    assert result.usual.stations is not None
    for place, interval in in_service(result):
        writer.add_stations(interval, result.model, result.stations.at(place), usual=result.usual.stations[place])
        if result.od:
            writer.add_od(interval, result.model, result.od.at(place))


def _write_sections(writer: SliceWriter, site: Site, result: Forecast) -> None:
    if result.od and result.snapshot.network.links:
        loads = section_loads(result.snapshot, result.od.mean, result.request.targets, site.settings.sections)
        slices = {place: writer.add_slice("sections", interval, result.model) for place, interval in in_service(result)}
        write_sections(writer.connection, slices, loads)


def _write_members(writer: SliceWriter, result: Forecast) -> list[str]:
    """Horizon 1 of every model but the published one. Returns the problems of those that were asked only now."""
    snapshot = result.snapshot
    if not snapshot.timeline.in_service[snapshot.now]:
        return []
    members = result.members()
    for model, prediction in members.predictions.items():
        if prediction.od is not None and result.od and model != result.model:
            writer.add_od(snapshot.issue, model, Estimate(prediction.od[0]), published=False)
        if prediction.stations is not None and model != result.model:
            writer.add_stations(snapshot.issue, model, Estimate(prediction.stations[0]), published=False)
    return members.problems
