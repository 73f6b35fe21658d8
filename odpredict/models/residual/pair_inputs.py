"""Each pair's inputs at one issue: its usual trips seen in several ways, and with live cards its trips today."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from odpredict.features.arrays import filled, ratio
from odpredict.models.residual import reference
from odpredict.models.residual.layout import Layout
from odpredict.models.residual.reference import PSEUDOCOUNT
from odpredict.models.residual.station_inputs import LARGEST, Today, fading, log_ratio
from odpredict.snapshot import Snapshot

WINDOW_CELLS = 1.7e6  # pairs times intervals on each side: a small network sees further
SHORTEST_REACH, LONGEST_REACH = 8, 48
HALF_LIVES = np.array([0.7, 3, 30])  # intervals
PAIRS_AT_ONCE = 4096  # in a forecast, so that the work stays in the processor's cache
MOST_KEPT = 1e6  # pairs times horizons
SMOOTH_TRIPS = 3.0  # below about this many, a pair's own mean gives way to the smoothed one


class PairWindow:
    """The usual and today's trips of all pairs around an issue. Inputs are then made for any of them."""

    def __init__(self, snapshot: Snapshot, today: Today, layout: Layout, horizons: int) -> None:
        timeline, self._stations, self._hops = snapshot.timeline, len(layout.hops), layout.hops.ravel()
        reach = int(np.clip(WINDOW_CELLS / self._stations**2, SHORTEST_REACH, LONGEST_REACH))
        targets = (snapshot.now + np.arange(horizons)).clip(max=len(timeline) - 1)
        t = np.arange(max(snapshot.now - reach, 0), min(targets[-1] + reach + 1, len(timeline)))
        close = timeline.clock.round_the_clock & (abs(t - t.clip(targets[0], targets[-1])) <= SHORTEST_REACH)
        t = t[(np.isin(timeline.day[t], timeline.day[targets]) | close) & timeline.in_service[t] | np.isin(t, targets)]
        self._targets, self._later = np.searchsorted(t, targets), t >= snapshot.now
        self._means = np.stack([reference.pairs(snapshot, position) for position in t], axis=1)  # [3, T, pairs]
        self.usual = self._means[0, self._targets]
        np.copyto(self._means, 0, where=np.isnan(self._means))
        matrices = self._means[0].reshape(len(t), self._stations, self._stations)
        self._leaving = matrices.sum(axis=2)
        self._arriving = matrices.sum(axis=1) / (self._leaving.sum(axis=1, keepdims=True) + 1e-3)
        # In intervals, and wider where those are short and so hold few trips.
        widths = np.array([1, 3, 2, 12]) * max(np.sqrt(30 / timeline.clock.minutes), 1)
        offsets = t - targets[:, None]
        self._kernels = np.exp(-0.5 * (offsets / widths[:, None, None]) ** 2).astype(np.float32)  # [4, H, T]
        self._sides = np.stack([offsets == -1, offsets == 1]).astype(np.float32)
        weights = reference.day_weights(snapshot, timeline.day[snapshot.now])[0]
        self._days = float(weights.sum() ** 2 / (np.square(weights).sum() or 1))
        self._past, self._name = snapshot.past, ("residual ahead", snapshot.now, horizons)
        self._read_today(snapshot, today, t)

    def _read_today(self, snapshot: Snapshot, today: Today, t: np.ndarray) -> None:
        due = np.flatnonzero(snapshot.is_due("cards")[t] & ~self._later & snapshot.is_live("cards"))
        self._due, self._trips = due, snapshot.od(t[due]).reshape(len(due), self._stations**2)
        self._trips *= today.augmentation.on_trips(t[due], snapshot.now)
        # Gate counts say how many set out, which leaves the trips to say where they went.
        entries = (today.counts[..., 0] + PSEUDOCOUNT) / (today.reference.usual[..., 0] + PSEUDOCOUNT)
        self._entries = filled((t[due, None] == today.t).astype(np.float32) @ filled(entries - 1)) + 1

    def pieces(self, *, keep: bool) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The first pair, `ahead` and `now` of one stretch after another. `keep` serves a repeat of this issue."""
        is_kept = keep and self.usual.size <= MOST_KEPT
        for start in range(0, self._stations**2, PAIRS_AT_ONCE):
            pairs = np.arange(start, min(start + PAIRS_AT_ONCE, self._stations**2))
            ahead = partial(self.ahead, pairs)
            yield start, self._past.cached((*self._name, start), ahead) if is_kept else ahead(), self.now(pairs)

    def ahead(self, pairs: np.ndarray) -> np.ndarray:
        """[H, pairs, 1 + F] the smoothed usual trips, then the features that other days give."""
        origins, destinations = np.divmod(pairs, self._stations)
        usual, lately, weekly = self._means.take(pairs, axis=2)
        opposite = self._means[:2].take(self._reverse(pairs), axis=2)
        narrow, broad, around, wide = self._kernels
        # A pair's share of what its two stations suggest changes slowly, so it can be smoothed over time.
        gravity = self._leaving.take(origins, axis=1) * self._arriving.take(destinations, axis=1)
        smooth = [
            gravity[self._targets] * (kernel @ usual + 1e-4) / (kernel @ gravity + 1e-3) for kernel in (narrow, broad)
        ]
        own = usual[self._targets]
        base = own + (smooth[0] - own) * (0.5 * SMOOTH_TRIPS / (own + SMOOTH_TRIPS))
        features = [
            np.log(base + 0.5) / 1.5 - 1,
            8 * log_ratio(own, base, 0.5),
            8 * log_ratio(smooth[0], base, 0.5),
            5 * log_ratio(smooth[1], base, 0.5),
            4 * log_ratio(lately[self._targets], base, 2),
            3 * log_ratio(weekly[self._targets], base, 2),
            *(4 * log_ratio(around @ other, around @ usual, 2) for other in (lately, weekly)),
            *(8 * log_ratio(wide @ other, wide @ usual, 2) for other in (lately, weekly)),
            8 * log_ratio(wide @ opposite[1], wide @ opposite[0], 2),
            *(2 * log_ratio(side @ usual, base, 0.5) for side in self._sides),
        ]
        usable = base + 0 * self.usual.take(pairs, axis=1)
        return np.concatenate([usable[..., None], _packed(features)], axis=-1)

    def now(self, pairs: np.ndarray) -> np.ndarray:
        """[pairs, G] for all horizons."""
        hops, days = np.log1p(self._hops[pairs], dtype=np.float32) - 2, np.log(self._days + 0.1) - 1.5
        return _packed([hops, np.full(len(pairs), days, np.float32), *self._today(pairs)])

    def _today(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Today's trips beside the expected ones, there and back: most who went out will return."""
        reverse = self._reverse(pairs)
        usual, opposite = self._means[0].take(pairs, axis=1), self._means[0, self._due[:, None], reverse]
        weights = fading(len(self._due), HALF_LIVES)
        there, back = self._trips.take(pairs, axis=1), self._trips.take(reverse, axis=1)
        usual_there, usual_back = usual[self._due] * ~np.isnan(there), opposite * ~np.isnan(back)
        expected = weights @ (usual_there * self._entries.take(pairs // self._stations, axis=1))
        there, back, usual_there, usual_back = (
            weights @ filled(part) for part in (there, back, usual_there, usual_back)
        )
        to_come, more_back = usual[self._later].sum(axis=0), back[-1] - usual_back[-1]
        return [
            *4 * log_ratio(there, expected, 3),
            *4 * log_ratio(back, usual_back, 3),
            *np.log1p(usual_there) / 2 - 1,
            more_back / np.sqrt(usual_back[-1] + 3) / 2,
            log_ratio(usual_back[-1], to_come, 3),
            3 * ratio(more_back - there[-1] + usual_there[-1], to_come + 5),
        ]

    def _reverse(self, pairs: np.ndarray) -> np.ndarray:
        return pairs % self._stations * self._stations + pairs // self._stations


def _packed(features: list[np.ndarray]) -> np.ndarray:
    return np.stack(features, axis=-1).clip(-LARGEST, LARGEST)
