"""A forecast's arrays to their slices."""

from collections.abc import Iterator

import numpy as np

from odpredict.crowding import publish_sections
from odpredict.ensemble import Estimate, Forecast
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.forecasts import SliceWriter, Values


def write_published(writer: SliceWriter, snapshot: Snapshot, targets: np.ndarray, forecast: Forecast) -> None:
    usual = forecast.usual.stations
    for place, interval in in_service(snapshot, targets):
        values = values_at(forecast.stations, place)
        writer.add_stations(interval, forecast.stations.model, values, usual=None if usual is None else usual[place])
        if forecast.od:
            writer.add_od(interval, forecast.od.model, values_at(forecast.od, place))


def write_members(writer: SliceWriter, snapshot: Snapshot, forecast: Forecast) -> None:
    """Horizon 1 of every model but the published one."""
    if not snapshot.timeline.in_service[snapshot.now]:
        return
    for model, prediction in forecast.members():
        if prediction.od is not None and forecast.od and model != forecast.od.model:
            writer.add_od(snapshot.issue, model, Values(prediction.od[0]), published=False)
        if prediction.stations is not None and model != forecast.stations.model:
            writer.add_stations(snapshot.issue, model, Values(prediction.stations[0]), published=False)


def write_sections(writer: SliceWriter, site: Site, snapshot: Snapshot, targets: np.ndarray, od: Estimate) -> None:
    def new_slice(interval: int) -> int:
        return writer.add_slice("sections", interval, od.model)

    publish_sections(writer.connection, site, snapshot, od.mean, targets, new_slice)


def in_service(snapshot: Snapshot, targets: np.ndarray) -> Iterator[tuple[int, int]]:
    """The place among `targets`, and the interval, of those that are forecast."""
    for place in np.flatnonzero(snapshot.timeline.in_service[targets]):
        yield int(place), int(snapshot.timeline.interval[targets[place]])


def values_at(estimate: Estimate, place: int) -> Values:
    if estimate.p10 is None or estimate.p90 is None:
        return Values(estimate.mean[place])
    return Values(estimate.mean[place], estimate.p10[place], estimate.p90[place])
