"""Online correction: what the networks got wrong in the last intervals, at stations in a like state, goes on.

On a day unlike any in training their errors have a pattern. A ridge regression over all stations finds it, as if the
last layer were trained again on today. The earlier forecasts are made again, as for the bias correction.

Shapes: K earlier issues, N stations, H horizons, F features.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from odpredict.domain.events import EventKind
from odpredict.features.arrays import fading, filled
from odpredict.features.context import recent
from odpredict.snapshot import Snapshot

ISSUES, HALF_LIFE = 12, 8  # intervals
RIDGE = 300
INPUTS_WEIGHT, INTERCEPT = 0.3, 2  # beside the hidden units
LARGEST_ERROR = 7.5  # in mean absolute errors
SHRINKAGE = 0.75  # 1 would leave nothing of a fit that is as good as chance
LATER_HORIZONS = 0.6  # the share of the first one's error that they repeat
PSEUDOCOUNT = 10


class StationForecast(NamedTuple):
    counts: np.ndarray  # [H, N, 2]
    spread: np.ndarray  # [H, N, 2] between days, in Poisson standard deviations
    features: np.ndarray  # [N, F] a network's last hidden layer, and its inputs

    @classmethod
    def of(cls, counts: np.ndarray, spread: np.ndarray, hidden: np.ndarray, inputs: np.ndarray) -> Self:
        return cls(counts, spread, np.hstack([hidden, INPUTS_WEIGHT * inputs], dtype=np.float16))

    @property
    def unit(self) -> np.ndarray:
        """Of its errors."""
        return np.sqrt((self.counts + PSEUDOCOUNT) * self.spread)


def online_correction(
    snapshot: Snapshot, forecast: StationForecast, replay: Callable[[Snapshot], StationForecast]
) -> np.ndarray:
    """[H, N, 2] passengers to add."""
    timeline, t, nothing = snapshot.timeline, recent(snapshot, ISSUES), np.zeros_like(forecast.counts)
    t = t[(t >= 0) & timeline.in_service.take(t, mode="clip")]
    if not len(t := t[snapshot.has_counts[t] & (timeline.day[t] == timeline.day[snapshot.now])]):
        return nothing
    earlier = [replay(snapshot.replay(one)) for one in t]
    counts, units = np.stack([(one.counts[0], one.unit[0]) for one in earlier], axis=1)
    # What a listed crowd or closure explains says nothing of other stations, nor of the rest of the day.
    is_ordinary = snapshot.is_expected(t)[..., None] & ~snapshot.is_planned(t, [EventKind.CROWD])
    errors = np.where(is_ordinary, snapshot.settled_counts(t) - counts, np.nan) / units
    if not (is_known := ~np.isnan(errors).all(axis=2)).any():
        return nothing
    limit = LARGEST_ERROR * np.nanmean(abs(errors))
    sizes = np.sqrt(filled(counts).mean(axis=2) + PSEUDOCOUNT)  # busy stations make most of the squared error
    weights = is_known * sizes / sizes.mean() * fading(ISSUES, [HALF_LIFE])[0, t - t[-1] - 1, None]
    arrays = np.stack([one.features for one in earlier]), filled(errors).clip(-limit, limit), weights, forecast.features
    expected = _regression(*(torch.from_numpy(array).float() for array in arrays)).numpy().clip(-limit, limit)
    correction = filled(expected * forecast.unit)
    correction[1:] *= LATER_HORIZONS
    return correction


def _regression(features: Tensor, errors: Tensor, weights: Tensor, now: Tensor) -> Tensor:
    """[N, 2] for `now` [N, F], from `features` [K, N, F], `errors` [K, N, 2] and `weights` [K, N].

    Noise is fitted too, but only within its own interval. So, as in James and Stein's estimator, the result is shrunk
    by the share of the fit that intervals owe to themselves. On an ordinary day that is most of it.
    """
    scale = features.square().mean().sqrt()
    features, now = (functional.pad(one / scale, (0, 1), value=INTERCEPT) for one in (features, now))
    weighted = features * weights[..., None]
    gram = weighted.flatten(0, 1).T @ features.flatten(0, 1) + RIDGE * torch.eye(features.shape[-1])
    moments = (weighted.mT @ errors).transpose(0, 1)  # [F, K, 2]
    by_interval = torch.linalg.solve(gram, moments.flatten(1)).view_as(moments)
    coefficients = by_interval.sum(1)
    own, whole = (by_interval * moments).sum((0, 1)), (coefficients * moments.sum(1)).sum(0)
    return now @ coefficients * (1 - SHRINKAGE * own / whole).nan_to_num().clamp(0, 1)
