"""Each pair's features at one issue: its usual trips seen in several ways, and with live cards its trips today."""

import numpy as np

from odpredict.features.arrays import filled, log_ratio, ratio
from odpredict.features.catalogue import LARGEST, Catalogue, Group, Scales
from odpredict.features.pair_window import TripsToday, UsualTrips

USUAL_TRIPS, TRIPS_TODAY = Catalogue[UsualTrips](), Catalogue[TripsToday]()


def usual_trip_features(trips: UsualTrips, scales: Scales) -> np.ndarray:
    """[H, pairs, F]"""
    rows = np.vstack([part.reshape(-1, *trips.base.shape) for part in USUAL_TRIPS.build(scales, trips)])
    return filled(rows).clip(-LARGEST, LARGEST).transpose(1, 2, 0)


def todays_trip_features(trips: TripsToday, scales: Scales) -> np.ndarray:
    """[pairs, F], for all horizons."""
    return np.vstack(TRIPS_TODAY.build(scales, trips), dtype=np.float32).clip(-LARGEST, LARGEST).T


@USUAL_TRIPS.feature(scale=1 / 1.5, group=Group.USUAL)
def usual_level(trips: UsualTrips) -> np.ndarray:
    return np.log(trips.base + 0.5) - 1.5


@USUAL_TRIPS.feature(scale=8, group=Group.USUAL)
def plain_and_smoothed(trips: UsualTrips) -> np.ndarray:
    return log_ratio(np.stack([trips.usual[trips.targets], trips.smoothed]), trips.base, 0.5)


@USUAL_TRIPS.feature(scale=5, group=Group.USUAL)
def broadly_smoothed(trips: UsualTrips) -> np.ndarray:
    return log_ratio(trips.broadly_smoothed, trips.base, 0.5)


@USUAL_TRIPS.feature(scale=4, group=Group.RECENT_DAYS)
def last_days_at_targets(trips: UsualTrips) -> np.ndarray:
    return log_ratio(trips.lately[trips.targets], trips.base, 2)


@USUAL_TRIPS.feature(scale=3, group=Group.RECENT_DAYS)
def same_weekday_at_targets(trips: UsualTrips) -> np.ndarray:
    return log_ratio(trips.weekly[trips.targets], trips.base, 2)


@USUAL_TRIPS.feature(scale=4, group=Group.RECENT_DAYS)
def last_days_around_targets(trips: UsualTrips) -> np.ndarray:
    return log_ratio(trips.around @ np.stack([trips.lately, trips.weekly]), trips.around @ trips.usual, 2)


@USUAL_TRIPS.feature(scale=8, group=Group.RECENT_DAYS)
def last_days_over_hours(trips: UsualTrips) -> np.ndarray:
    """The last days and the same weekday, and the last days in the other direction."""
    means = (trips.lately, trips.usual), (trips.weekly, trips.usual), (trips.lately_back, trips.usual_back)
    return np.stack([log_ratio(trips.wide @ other, trips.wide @ usual, 2) for other, usual in means])


@USUAL_TRIPS.feature(scale=2, group=Group.USUAL)
def usual_before_and_after(trips: UsualTrips) -> np.ndarray:
    return log_ratio(np.array([trips.offsets == -1, trips.offsets == 1], np.float32) @ trips.usual, trips.base, 0.5)


@TRIPS_TODAY.feature(group=Group.USUAL)
def hops_and_days_known(trips: TripsToday) -> np.ndarray:
    hops = np.log1p(trips.window.hops[trips.pairs], dtype=np.float32) - 2
    return np.stack([hops, np.full_like(hops, np.log(trips.window.effective_days + 0.1) - 1.5)])


@TRIPS_TODAY.feature(scale=4, group=Group.TRIPS_TODAY)
def trips_there_and_back(trips: TripsToday) -> np.ndarray:
    return np.vstack([log_ratio(trips.there, trips.expected, 3), log_ratio(trips.back, trips.usual_back, 3)])


@TRIPS_TODAY.feature(scale=0.5, group=Group.USUAL)
def usual_so_far(trips: TripsToday) -> np.ndarray:
    return np.log1p(trips.usual_there) - 2


@TRIPS_TODAY.feature(scale=0.5, group=Group.TRIPS_TODAY)
def trips_back_in_deviations(trips: TripsToday) -> np.ndarray:
    return (trips.back[-1] - trips.usual_back[-1]) / np.sqrt(trips.usual_back[-1] + 3)


@TRIPS_TODAY.feature(group=Group.USUAL)
def usual_returns(trips: TripsToday) -> np.ndarray:
    return log_ratio(trips.usual_back[-1], trips.to_come, 3)


@TRIPS_TODAY.feature(scale=3, group=Group.TRIPS_TODAY)
def returns_to_come(trips: TripsToday) -> np.ndarray:
    return ratio((trips.back - trips.usual_back - trips.there + trips.usual_there)[-1], trips.to_come + 5)
