"""The only step that writes a forecast."""

from collections.abc import Iterable
from contextlib import nullcontext

from odpredict.assignment.lines import Carrier, LineLoads
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Mode, Run, Task
from odpredict.ensemble.forecast import Forecast
from odpredict.ensemble.totals import Level
from odpredict.jobs.alerts import publish_alerts
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.forecasts import SliceWriter, clear_run
from odpredict.store.partitions import current_partitions
from odpredict.store.runs import write_run
from odpredict.store.sections import write_buses, write_loads

OD_DAYS = 2  # of an outlook, that have trips and loads. Later days' trips only tell what their closures do


def publish(connection: Connection, site: Site, run: Run, results: Iterable[Forecast]) -> Run:
    """Replace a run's rows with `results`, each for some of its targets, and return its final record.

    A live forecast is committed before the other models are asked. Any other run is written whole or not at all.
    """
    partitions, carrier = current_partitions(connection), Carrier()
    with nullcontext() if (run.task, run.mode) == (Task.NEXT, Mode.LIVE) else connection.transaction():
        with connection.transaction():
            clear_run(connection, site.clock, run)
            for result in results:
                run = run.degraded_by(result.problems)._replace(correlations=result.correlations)
                writer = SliceWriter(connection, site.clock, partitions, run)
                _write_published(writer, site, result, line_loads(result, carrier))
            if run.task == Task.NEXT:
                publish_alerts(connection, site, result.snapshot)
            write_run(connection, site.clock, run)
        with connection.transaction():
            if run.task == Task.NEXT:
                _write_members(writer, result)
            run = run._replace(finished_at=site.clock.now())
            write_run(connection, site.clock, run)
    return run


def line_loads(result: Forecast, carrier: Carrier) -> list[LineLoads]:
    """For each target. None without trips or tracks."""
    if result.journeys is None or not result.snapshot.network.tracks:
        return []
    correlation = result.correlations[Level.LINE_INTERVAL]
    return carrier.carry(result.snapshot, result.request.targets, result.journeys, result.stations, correlation)


def _write_published(writer: SliceWriter, site: Site, result: Forecast, loads: list[LineLoads]) -> None:
    assert result.usual.stations is not None
    kept, buses = {}, {}
    for place, interval in result.in_service():
        parts = {part: values[place] for part, values in result.parts.items()}
        stations = writer.add_stations(
            interval, result.model, result.stations.at(place), result.usual.stations[place], parts
        )
        if loads:
            buses[stations] = loads[place].buses
        if result.od and not (writer.outlook and site.clock.lead_days(writer.run.issue, interval) >= OD_DAYS):
            writer.add_od(interval, result.model, result.od.at(place))
            if loads:
                kept[writer.add_slice("sections", interval, result.model)] = loads[place]
    write_buses(writer.connection, buses)
    if kept:
        load_factor = site.settings.sections.plan_load_factor or site.settings.alerts.load_factor
        write_loads(writer.connection, result.snapshot.network, kept, load_factor)


def _write_members(writer: SliceWriter, result: Forecast) -> None:
    """Horizon 1 of every model but the published one."""
    snapshot = result.snapshot
    for model, prediction in result.members().items() if snapshot.timeline.in_service[snapshot.now] else ():
        if prediction.od is not None and result.od and model != result.model:
            writer.add_od(snapshot.issue, model, Estimate(prediction.od[0]), published=False)
        if prediction.stations is not None and model != result.model:
            writer.add_stations(snapshot.issue, model, Estimate(prediction.stations[0]), published=False)
