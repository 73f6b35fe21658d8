"""What events do to a blended forecast: special cells go to the model that knows them, and planners adjust it."""

from dataclasses import replace

import numpy as np

from odpredict.domain.estimate import Estimate
from odpredict.domain.events import EventKind
from odpredict.ensemble.reconcile import paired_share
from odpredict.features.arrays import filled
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

PSEUDOCOUNT = 1e-3


def with_special_cells(mixed: Prediction, specialist: Prediction) -> Prediction:
    """The specialist's counts in its special cells, and its trips from and to those stations."""
    special, od = specialist.special, mixed.od
    if special is None or not special.any():
        return mixed
    assert mixed.stations is not None and specialist.stations is not None
    if od is not None and specialist.od is not None:
        od = np.where((special[:, :, None] | special[:, None, :]) & ~np.isnan(od + specialist.od), specialist.od, od)
    taken = special[..., None] & ~np.isnan(mixed.stations + specialist.stations)
    return Prediction(od, np.where(taken, specialist.stations, mixed.stations))


def with_crowds_at_home(snapshot: Snapshot, mixed: Prediction, crowded: Prediction, special: np.ndarray) -> Prediction:
    """A crowd's trips to its venue are entries where they begin. Without them it would displace other trips."""
    if mixed.od is None or crowded.od is None or crowded.stations is None or not special.any():
        return crowded
    stations = crowded.stations.copy()
    stations[..., 0] += ~special * np.nansum(crowded.od - mixed.od, axis=2).clip(0) / paired_share(snapshot)
    return Prediction(crowded.od, stations)


def with_own_bands(stations: Estimate, specialist: Prediction, cells: np.ndarray) -> Estimate:
    """The specialist's bands in `cells` [H, N], in proportion to what is published."""
    if specialist.stations is None or specialist.low is None or specialist.high is None:
        return stations
    assert stations.p10 is not None and stations.p90 is not None
    # Where the specialist expects next to nobody, the plain ratio would blow its band up.
    plain, cushioned = (
        stations.mean / (specialist.stations + PSEUDOCOUNT),
        (stations.mean + 1) / (specialist.stations + 1),
    )
    scale = np.where(cells[..., None], np.minimum(plain, cushioned), np.nan)
    low, high = filled(specialist.low * scale, stations.p10), filled(specialist.high * scale, stations.p90)
    return Estimate(stations.mean, np.rint(low), np.rint(high))


def with_widened_trips(od: Estimate, stations: Estimate, special: np.ndarray) -> Estimate:
    """Trips from or to a special cell are at least as uncertain as its count."""
    assert od.p10 is not None and od.p90 is not None and stations.p10 is not None and stations.p90 is not None
    telling = special[..., None] & (stations.mean >= 1)
    low, high = (np.where(telling, band / (stations.mean + PSEUDOCOUNT), 1) for band in (stations.p10, stations.p90))
    lowest = np.rint(od.mean * np.minimum(low[:, :, None, 0], low[:, None, :, 1]))
    highest = np.rint(od.mean * np.maximum(high[:, :, None, 0], high[:, None, :, 1]))
    return Estimate(od.mean, np.minimum(od.p10, lowest), np.maximum(od.p90, highest))


def adjusted(snapshot: Snapshot, targets: np.ndarray, prediction: Prediction) -> Prediction:
    """Times the factors of `adjust` events, each for the share of an interval that it covers.

    Only the trips' destinations are scaled here, as reconciliation scales their origins.
    """
    timeline = snapshot.timeline
    starts, seconds = timeline.epoch(targets), timeline.clock.seconds
    factors = np.ones((len(targets), len(snapshot.network)), np.float32)
    for event in snapshot.events:
        if event.kind == EventKind.ADJUST and event.factor is not None:
            start, end = snapshot.times_of(event)
            share = (np.minimum(starts + seconds, end) - np.maximum(starts, start)).clip(0) / seconds
            factors[:, snapshot.network.stations_of(event)] *= 1 + (event.factor - 1) * share[:, None]
    if (factors == 1).all():
        return prediction
    assert prediction.stations is not None
    od = None if prediction.od is None else prediction.od * factors[:, None, :]
    return replace(prediction, od=od, stations=prediction.stations * factors[..., None])
