"""The usual and today's trips around an issue: the sources of the pairs' features."""

import numpy as np

from odpredict.features import reference
from odpredict.features.arrays import PSEUDOCOUNT, fading, filled
from odpredict.features.today import Today

WINDOW_CELLS = 1.7e6  # pairs times intervals on each side: a small network sees further
SHORTEST_REACH, LONGEST_REACH = 8, 48
HALF_LIVES = (0.7, 3, 30)  # intervals
SMOOTH_TRIPS = 3.0  # below about this many, a pair's own mean gives way to the smoothed one


class PairWindow:
    """All pairs over T intervals. A pair is an index into the flattened OD matrix."""

    def __init__(self, today: Today) -> None:
        snapshot, timeline = today.snapshot, today.snapshot.timeline
        self.stations, self.hops = len(snapshot.network), today.neighbourhood.hops.ravel()
        reach = int(np.clip(WINDOW_CELLS / self.stations**2, SHORTEST_REACH, LONGEST_REACH))
        targets = (snapshot.now + np.arange(today.horizons)).clip(max=len(timeline) - 1)
        t = np.arange(max(snapshot.now - reach, 0), min(targets[-1] + reach + 1, len(timeline)))
        close = timeline.clock.round_the_clock & (abs(t - t.clip(targets[0], targets[-1])) <= SHORTEST_REACH)
        t = t[(np.isin(timeline.day[t], timeline.day[targets]) | close) & timeline.in_service[t] | np.isin(t, targets)]
        self.targets, self.later, self.offsets = np.searchsorted(t, targets), t >= snapshot.now, t - targets[:, None]
        self.means = np.stack([reference.pairs(snapshot, position) for position in t], axis=1)  # [3, T, pairs]
        self.usual = self.means[0, self.targets]
        np.copyto(self.means, 0, where=np.isnan(self.means))
        matrices = self.means[0].reshape(len(t), self.stations, self.stations)
        self.leaving = matrices.sum(axis=2)
        self.arriving = matrices.sum(axis=1) / (self.leaving.sum(axis=1, keepdims=True) + 1e-3)
        # In intervals, and wider where those are short and so hold few trips.
        widths = np.array([1, 3, 2, 12]) * max(np.sqrt(30 / timeline.clock.minutes), 1)
        self.kernels = np.exp(-0.5 * (self.offsets / widths[:, None, None]) ** 2).astype(np.float32)  # [4, H, T]
        weights = reference.day_weights(snapshot, timeline.day[snapshot.now])[0]
        self.effective_days = float(weights.sum() ** 2 / (np.square(weights).sum() or 1))

        self.due = np.flatnonzero(snapshot.is_due("cards")[t] & ~self.later & snapshot.is_live("cards"))
        self.trips = snapshot.od(t[self.due]).reshape(len(self.due), self.stations**2)
        self.trips *= today.augmentation.on_trips(t[self.due], snapshot.now)
        # Gate counts say how many set out, which leaves the trips to say where they went.
        entries = (today.counts[..., 0] + PSEUDOCOUNT) / (today.reference.usual[..., 0] + PSEUDOCOUNT)
        self.entry_ratios = filled((t[self.due, None] == today.t).astype(np.float32) @ filled(entries - 1)) + 1

    def reverse(self, pairs: np.ndarray) -> np.ndarray:
        return pairs % self.stations * self.stations + pairs // self.stations


class UsualTrips:
    """What other days say of some pairs at the first horizons. Means are [T, pairs], and kernels [H, T]."""

    def __init__(self, window: PairWindow, pairs: np.ndarray, horizons: int) -> None:
        origins, destinations = np.divmod(pairs, window.stations)
        self.targets, self.offsets = window.targets[:horizons], window.offsets[:horizons]
        self.usual, self.lately, self.weekly = window.means.take(pairs, axis=2)
        self.usual_back, self.lately_back = window.means[:2].take(window.reverse(pairs), axis=2)
        narrow, broad, self.around, self.wide = window.kernels[:, :horizons]
        # A pair's share of what its two stations suggest changes slowly, so it can be smoothed over time.
        gravity = window.leaving.take(origins, axis=1) * window.arriving.take(destinations, axis=1)
        self.smoothed, self.broadly_smoothed = (
            gravity[self.targets] * (one @ self.usual + 1e-4) / (one @ gravity + 1e-3) for one in (narrow, broad)
        )
        own = window.usual[:horizons].take(pairs, axis=1)
        self.base = own + (self.smoothed - own) * (0.5 * SMOOTH_TRIPS / (own + SMOOTH_TRIPS))  # what a model corrects


class TripsToday:
    """Some pairs' trips so far, there and back, each [half-lives, pairs]: most who went out will return."""

    def __init__(self, window: PairWindow, pairs: np.ndarray) -> None:
        self.window, self.pairs = window, pairs
        reverse, weights = window.reverse(pairs), fading(len(window.due), HALF_LIVES)
        usual, opposite = window.means[0].take(pairs, axis=1), window.means[0, window.due[:, None], reverse]
        there, back = window.trips.take(pairs, axis=1), window.trips.take(reverse, axis=1)
        usual_there, usual_back = usual[window.due] * ~np.isnan(there), opposite * ~np.isnan(back)
        self.expected = weights @ (usual_there * window.entry_ratios.take(pairs // window.stations, axis=1))
        self.there, self.usual_there = weights @ filled(there), weights @ usual_there
        self.back, self.usual_back = weights @ filled(back), weights @ usual_back
        self.to_come = usual[window.later].sum(axis=0)
