"""The only step that writes a forecast."""

from collections.abc import Iterable
from contextlib import nullcontext

from odpredict.assignment.sections import section_loads
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Mode, Run, Task
from odpredict.ensemble.forecast import Forecast
from odpredict.jobs.alerts import publish_alerts
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.forecasts import SliceWriter, clear_run
from odpredict.store.partitions import current_partitions
from odpredict.store.runs import write_run
from odpredict.store.sections import write_sections


def publish(connection: Connection, site: Site, run: Run, results: Iterable[Forecast]) -> Run:
    """Replace a run's rows with `results`, each for some of its targets, and return its final record.

    A live forecast is committed before the other models are asked. Any other run is written whole or not at all.
    """
    partitions = current_partitions(connection)
    with nullcontext() if (run.task, run.mode) == (Task.NEXT, Mode.LIVE) else connection.transaction():
        with connection.transaction():
            clear_run(connection, site.clock, run)
            for result in results:
                run = run.degraded_by(result.problems)._replace(correlations=result.correlations)
                writer = SliceWriter(connection, site.clock, partitions, run)
                _write_published(writer, result)
                _write_sections(writer, site, result)
            if run.task == Task.NEXT:
                publish_alerts(connection, site, result.snapshot)
            write_run(connection, site.clock, run)
        with connection.transaction():
            if run.task == Task.NEXT:
                _write_members(writer, result)
            run = run._replace(finished_at=site.clock.now())
            write_run(connection, site.clock, run)
    return run


def _write_published(writer: SliceWriter, result: Forecast) -> None:
    assert result.usual.stations is not None
    for place, interval in result.in_service():
        parts = {part: values[place] for part, values in result.parts.items()}
        writer.add_stations(interval, result.model, result.stations.at(place), result.usual.stations[place], parts)
        if result.od:
            writer.add_od(interval, result.model, result.od.at(place))


def _write_sections(writer: SliceWriter, site: Site, result: Forecast) -> None:
    if result.od and result.snapshot.network.links:
        loads = section_loads(result.snapshot, result.od.mean, result.request.targets, site.settings.sections)
        slices = {
            place: writer.add_slice("sections", interval, result.model) for place, interval in result.in_service()
        }
        write_sections(writer.connection, slices, loads)


def _write_members(writer: SliceWriter, result: Forecast) -> None:
    """Horizon 1 of every model but the published one."""
    snapshot = result.snapshot
    for model, prediction in result.members().items() if snapshot.timeline.in_service[snapshot.now] else ():
        if prediction.od is not None and result.od and model != result.model:
            writer.add_od(snapshot.issue, model, Estimate(prediction.od[0]), published=False)
        if prediction.stations is not None and model != result.model:
            writer.add_stations(snapshot.issue, model, Estimate(prediction.stations[0]), published=False)
