"""What events do to a blended forecast: special cells go to the model that knows them, and planners adjust it."""

from dataclasses import replace

import numpy as np

from odpredict.domain.estimate import Estimate
from odpredict.domain.events import EventKind
from odpredict.features.arrays import filled
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

PSEUDOCOUNT = 1e-3


def specialists_share(specialist: Prediction, shape: tuple[int, int]) -> np.ndarray:
    """[H, N] of each cell, whatever the blend's weights are."""
    share = np.zeros(shape, np.float32)
    if specialist.say is not None:
        share += specialist.say[:, None]
    return share if specialist.special is None else np.maximum(share, specialist.special)


def with_special_cells(mixed: Prediction, specialist: Prediction, share: np.ndarray) -> Prediction:
    """The specialist's `share` of the counts, and its trips from and to the stations that it has to itself."""
    if not share.any():
        return mixed
    assert mixed.stations is not None and specialist.stations is not None
    od, special = mixed.od, specialist.special
    if od is not None and specialist.od is not None and special is not None:
        od = np.where((special[:, :, None] | special[:, None, :]) & ~np.isnan(od + specialist.od), specialist.od, od)
    return Prediction(od, mixed.stations + share[..., None] * filled(specialist.stations - mixed.stations))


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
