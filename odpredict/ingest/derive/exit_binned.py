"""OD that is binned by exit time: how to tell, and how to move its trips to the intervals of their entries."""

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.domain.network import Network
from odpredict.ingest import records
from odpredict.settings import Settings
from odpredict.store.database import Connection
from odpredict.store.records import actuals, aggregates
from odpredict.store.records.packing import UNITS

LATE_MINUTES = 8
FEWEST_INTERVALS = 12
WALK_MINUTES = 2  # from the last stop to the gate
MINUTES_PER_KM = 2.5  # in a straight line, for stations without a route
USUAL_RIDE_MINUTES = 20  # for those without coordinates too
LONGEST_MINUTES = 180


def trip_minutes(network: Network, settings: Settings) -> np.ndarray:
    """[N, N] from gate to gate."""
    from odpredict.assignment.assignment import travel_minutes

    minutes = travel_minutes(network, settings.sections)
    for origin, destination in np.argwhere(np.isinf(minutes)).tolist():
        km = network.stations[origin].km_to(network.stations[destination])
        ride = USUAL_RIDE_MINUTES if km is None else MINUTES_PER_KM * km
        minutes[origin, destination] = settings.sections.boarding_minutes + ride
    return np.minimum(minutes + WALK_MINUTES, LONGEST_MINUTES)


def by_entry(
    rows: np.ndarray, interval: Interval, minutes: int, travel: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The lag and trips of each row's two parts. Its exits are taken to be spread evenly over its time.

    Whole trips stay whole: the split is rounded up or down by a chance that depends on the pair and the interval.
    """
    trips = rows["values"][:, 0]
    first_entry = rows["minute"] - travel[records.series_stations(rows["series"])]
    lag = -np.floor(first_entry / minutes).astype(np.int64)
    share = np.minimum(((1 - lag) * minutes - first_entry) / rows["minutes"], 1)
    chance = records.mix(rows["series"], np.full(len(rows), interval)) / 2.0**64
    earlier = np.where(trips % 1 == 0, np.floor(trips * share + chance), np.floor(trips * share * UNITS) / UNITS)
    earlier = np.minimum(earlier, trips)
    return [(lag, earlier), (np.maximum(lag - 1, 0), trips - earlier)]


def delay_minutes(connection: Connection, clock: Clock, span: Intervals, stations: int) -> int:
    """The shift at which the gate entries best match the od's row sums, if it is large and clearly better than none."""
    if len(aggregates.sums(connection, "od", span)) < FEWEST_INTERVALS:
        return 0
    gates = actuals.read_totals(connection, clock, "gates", span, stations).counts[..., 0]
    origins = np.full(gates.shape, np.nan)
    for aggregate in aggregates.sums(connection, "od", span, more=", counts"):
        own = np.frombuffer(aggregate.counts, "<i4")[::2]
        origins[aggregate.interval - span.start] = np.pad(own, (0, stations - len(own)))
    both = ~np.isnan(gates + origins)
    entered, counted = (np.where(both, each, 0).sum(axis=1) for each in (gates, origins))
    usable = (entered > 0) & (counted > 0)
    if usable.sum() < FEWEST_INTERVALS:
        return 0
    places, errors = np.arange(len(span)), []
    for minutes in range(61):
        shifted = np.interp(places - minutes / clock.minutes, places, entered)[usable]
        errors.append(((shifted / max(shifted.sum(), 1) - counted[usable] / counted[usable].sum()) ** 2).sum())
    best = int(np.argmin(errors))
    return best if best >= LATE_MINUTES and errors[best] < errors[0] / 2 else 0
