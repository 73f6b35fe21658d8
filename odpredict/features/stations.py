"""Each station's features at one issue: how today and the last days differ from the usual.

Nearly all are log-ratios, so that they mean the same in any network and at any interval length. Each is [rows, N, 2],
or [rows, 1, 2] for the whole network, or [rows] where it is the same for entries and exits too.
"""

import numpy as np
import torch

from odpredict.domain.calendar import DayType
from odpredict.features.arrays import PSEUDOCOUNT, fading, filled, log_ratio
from odpredict.features.catalogue import LARGEST, Catalogue, Group, Scales
from odpredict.features.today import AROUND, FINE_STEPS, Series, Today
from odpredict.snapshot import FACTORS

STATIONS = Catalogue[Today]()
feature = STATIONS.feature


def station_features(today: Today, scales: Scales) -> np.ndarray:
    """[N, F], and zero, which reads "as usual", where a value is missing."""
    parts = STATIONS.build(scales, today)
    rows = (part if part.ndim == 1 else part.swapaxes(0, 1).reshape(part.shape[1], -1) for part in parts)
    columns = [np.broadcast_to(row, (len(today.snapshot.network), row.shape[-1])) for row in rows]
    return filled(np.hstack(columns, dtype=np.float32)).clip(-LARGEST, LARGEST).astype(np.float16)


@feature(scale=3, group=Group.COUNTS_TODAY)
def last_intervals(today: Today) -> np.ndarray:
    return log_ratio(today.lags.counts, today.lags.usual)


@feature(scale=1 / 3, group=Group.COUNTS_TODAY)
def last_intervals_in_deviations(today: Today) -> np.ndarray:
    return _in_deviations(today.lags)[-3:]


@feature(scale=5, group=Group.COUNTS_TODAY)
def day_so_far(today: Today) -> np.ndarray:
    """One row for each half-life."""
    return log_ratio(today.totals.counts, today.totals.usual)


@feature(scale=8, group=Group.COUNTS_TODAY)
def day_so_far_nearby(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.near, today.totals)


@feature(scale=10, group=Group.COUNTS_TODAY)
def day_so_far_on_network(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.network, today.totals)


@feature(scale=5, group=Group.RECENT_DAYS)
def last_days_so_far(today: Today) -> np.ndarray:
    """How the last days and the same weekday ran up to this time of day."""
    return log_ratio(np.stack([today.totals.lately[1], today.totals.weekly[1]]), today.totals.usual[1])


@feature(scale=10, group=Group.COUNTS_TODAY)
def last_intervals_on_network(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.network, today.lags)[-2:]


@feature(scale=4, group=Group.COUNTS_TODAY)
def last_intervals_next_door(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.adjacent, today.lags)[-2:]


@feature(group=Group.COUNTS_TODAY)
def returns_to_come(today: Today) -> np.ndarray:
    """Those who came and have not left yet will enter later, and the other way round."""
    surplus = (today.series.counts - today.series.usual).sum(axis=0, keepdims=True)
    return (surplus[..., ::-1] - surplus) / (today.totals.usual[0] + 10 * PSEUDOCOUNT)


@feature(scale=-1, group=Group.COUNTS_TODAY)
def counts_missing(today: Today) -> np.ndarray:
    return np.isnan(today.counts[[-1, -3]])


@feature(scale=1 / 1.5, group=Group.USUAL)
def usual_level(today: Today) -> np.ndarray:
    return np.log(today.ahead.usual[[AROUND]] + PSEUDOCOUNT) - 4


@feature(scale=2, group=Group.USUAL)
def usual_shape(today: Today) -> np.ndarray:
    """The intervals around the first target, against it."""
    return log_ratio(np.delete(today.ahead.usual, AROUND, axis=0), today.ahead.usual[AROUND])


@feature(scale=5, group=Group.RECENT_DAYS)
def last_days_at_targets(today: Today) -> np.ndarray:
    """The last days, the same weekday and the median day."""
    ahead, some = today.ahead, today.from_last
    return np.vstack([log_ratio(days[some], ahead.usual[some]) for days in (ahead.lately, ahead.weekly, ahead.median)])


@feature(scale=8, group=Group.RECENT_DAYS)
def last_days_around_targets(today: Today) -> np.ndarray:
    return log_ratio(np.nansum([today.ahead.lately, today.ahead.weekly], axis=1), np.nansum(today.ahead.usual, axis=0))


@feature(group=Group.USUAL)
def spread_between_days(today: Today) -> np.ndarray:
    return np.log(today.ahead.spread[today.from_last])


@feature(scale=2, group=Group.SIMILAR_DAYS)
def persistence(today: Today) -> np.ndarray:
    """How far a departure in the newest interval lasted into the first target on other days."""
    first = today.ahead.days[:, [AROUND]]
    return (today.other_departures[:, -1:] * (first / (first.std(axis=0) + 0.5))).mean(axis=0)


@feature(scale=6, group=Group.SIMILAR_DAYS)
def analogs(today: Today) -> np.ndarray:
    """Today's departures as a mix of other days', by ridge regression, and what that mix does next.

    This finds a changed timetable, an event that has come before, or a day like last Friday. It is fitted to the
    station alone, to its surroundings just now and over hours, and to the whole network.
    """
    so_far, ahead, own = today.reference, today.ahead, today.departures
    padded = filled(np.concatenate([today.other_departures + 0 * own, own[None]]))
    series = torch.from_numpy(padded).permute(2, 0, 1, 3).flatten(2)  # [N, days + 1, lags * 2]
    weights = torch.from_numpy(fading(len(own), (12, 1.5)).repeat(2, axis=1))
    slow, quick = ((series[:, :-1] * weight) @ series.mT for weight in weights)
    nearby = (torch.tensordot(torch.from_numpy(today.neighbourhood.near), one, 1) for one in (quick, slow))
    onward, found = np.concatenate([so_far.days[:, -1:], ahead.days[:, today.targets]], axis=1), []
    fits = slow, *nearby, (slow + 3 * quick).mean(0, keepdim=True) / 4
    for products, ridge in zip(fits, (30, 4, 10, 1.5), strict=True):
        mix = torch.linalg.solve(products[..., :-1] + ridge * torch.eye(len(onward)), products[..., -1:])
        found.append((mix.transpose(0, 1)[:, None].numpy() * onward).sum(axis=0))
    return np.vstack(found / np.sqrt(np.vstack([so_far.usual[-1:], ahead.usual[today.targets]]) + PSEUDOCOUNT))


@feature(scale=3, group=Group.FINE_COUNTS)
def last_steps(today: Today) -> np.ndarray:
    return log_ratio(today.steps.counts, today.steps.usual)


@feature(scale=1 / 3, group=Group.FINE_COUNTS)
def last_steps_in_deviations(today: Today) -> np.ndarray:
    return _in_deviations(today.steps)[-2:]


@feature(scale=4, group=Group.FINE_COUNTS)
def last_steps_together(today: Today) -> np.ndarray:
    """Today's and the last days'."""
    faded = Series(*np.tensordot(fading(FINE_STEPS, [1.5])[0], today.steps, (0, 1)))
    return log_ratio(np.stack([faded.counts, faded.lately]), faded.usual)


@feature(scale=8, group=Group.FINE_COUNTS)
def last_step_nearby(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.near, today.steps)[-1:]


@feature(scale=10, group=Group.FINE_COUNTS)
def last_steps_on_network(today: Today) -> np.ndarray:
    return _pooled(today.neighbourhood.network, today.steps)[-2:]


@feature(group=Group.CALENDAR)
def time_and_kind_of_day(today: Today) -> np.ndarray:
    timeline, now = today.snapshot.timeline, today.snapshot.now
    day = timeline.days[timeline.day[now]]
    angle, works = 2 * np.pi * timeline.slot[now] / timeline.clock.slots_per_day, day.type == DayType.WORKDAY
    kind = [not works, day.type == DayType.HOLIDAY, works and day.before_day_off, day.before_break, day.after_holiday]
    return np.array([wave(turns * angle) for wave in (np.sin, np.cos) for turns in (1, 2, 4)] + kind)


@feature(scale=0.5, group=Group.WEATHER)
def rain(today: Today) -> np.ndarray:
    """Two hours ago, one hour ago, and at the first and the last target."""
    snapshot, hour = today.snapshot, max(60 // today.snapshot.timeline.clock.minutes, 1)
    weather = snapshot.weather(snapshot.now + np.array([-2 * hour, -hour, 0, today.horizons - 1]))
    return np.log1p(weather[:, FACTORS.index("precipitation_mm")].clip(0))


def _pooled(weights: np.ndarray, series: Series) -> np.ndarray:
    return log_ratio(weights @ series.counts, weights @ series.usual)


def _in_deviations(series: Series) -> np.ndarray:
    """Poisson standard deviations."""
    return (series.counts - series.usual) / np.sqrt(series.usual + PSEUDOCOUNT)
