"""Each station's inputs at one issue: how today and the last days differ from the usual.

Nearly all are log-ratios, scaled to about one and zero where a value is missing, so that they mean the same in any
network and at any interval length.
"""

from typing import NamedTuple

import numpy as np
import torch

from odpredict.domain.calendar import DayType
from odpredict.features.arrays import filled, weighted_mean
from odpredict.features.augmentation import Augmentation
from odpredict.models.paper_inputs import recent
from odpredict.models.residual import reference
from odpredict.models.residual.layout import Layout
from odpredict.models.residual.reference import PSEUDOCOUNT
from odpredict.snapshot import FACTORS, Snapshot

LAGS = 6
HALF_LIVES = np.array([2, 6, 60])  # intervals
AROUND = 3  # intervals on each side of the targets
ANALOG_LAGS = 30
FINE_STEPS = 6
LARGEST = 6
RAIN = FACTORS.index("precipitation_mm")


class Today(NamedTuple):
    """The day so far, up to the newest interval that a feed should have delivered."""

    t: np.ndarray  # -1 before the day
    counts: np.ndarray  # [len(t), N, 2]
    reference: reference.Stations
    augmentation: Augmentation

    @classmethod
    def of(cls, snapshot: Snapshot, augmentation: Augmentation) -> "Today":
        timeline, newest = snapshot.timeline, int(recent(snapshot, 1)[0])
        opening = int(np.searchsorted(timeline.day, timeline.day[snapshot.now]))
        t = np.arange(min(opening, newest + 1 - LAGS), newest + 1)
        usual = reference.stations(snapshot, t if timeline.clock.round_the_clock else t.clip(opening))
        t = np.where((t >= opening) | timeline.clock.round_the_clock, t, -1)
        counts = snapshot.counts(t) * augmentation.on_counts(t, snapshot.now) + 0 * usual.usual
        counts[max(len(t) - augmentation.hidden, 0) :, augmentation.hidden_stations] = np.nan
        return cls(t, counts, usual, augmentation)


def log_ratio(values: np.ndarray, usual: np.ndarray, pseudocount: float = PSEUDOCOUNT) -> np.ndarray:
    return np.log((values + pseudocount) / (usual + pseudocount))


def fading(length: int, half_lives: np.ndarray) -> np.ndarray:
    """[half lives, length] weights that halve with age. The last is the newest."""
    return (0.5 ** (np.arange(length)[::-1] / half_lives[:, None])).astype(np.float32)


def station_inputs(snapshot: Snapshot, today: Today, layout: Layout, horizons: int) -> dict[str, np.ndarray]:
    """Features [N, F], the usual counts and their spread [N, H, 2], and the newest entries less theirs [N, 3]."""
    ahead = reference.stations(snapshot, snapshot.now + np.arange(-AROUND, horizons + AROUND))
    targets = slice(AROUND, AROUND + horizons)
    by_measure = [
        *_so_far(today, layout),
        *_usual_shape(ahead, targets),
        *_analogs(today, ahead.days[:, targets], ahead.usual[targets], layout),
        *(_fine_steps(snapshot, today, layout) if snapshot.timeline.clock.minutes > 10 else ()),
    ]
    stations, shared = len(layout.hops), _day_and_weather(snapshot, horizons)
    features = np.concatenate(
        [np.broadcast_to(part, (len(part), stations, 2)) for part in by_measure], dtype=np.float32
    )
    features = np.concatenate([features.swapaxes(0, 1).reshape(stations, -1), np.tile(shared, (stations, 1))], axis=1)
    return {
        "features": filled(features).clip(-LARGEST, LARGEST).astype(np.float16),
        "usual": ahead.usual[targets].swapaxes(0, 1).copy(),
        "spread": ahead.spread[targets].swapaxes(0, 1).copy(),
        "residuals": filled(today.counts[:-4:-1, :, 0] - today.reference.usual[:-4:-1, :, 0]).T,
    }


def _so_far(today: Today, layout: Layout) -> list[np.ndarray]:
    """The station's, its neighbours' and the network's counts beside the usual ones."""
    known, means = ~np.isnan(today.counts), today.reference
    series = np.where(known, np.stack([today.counts, means.usual, means.lately, means.weekly]), 0)
    lags = series[:2, -LAGS:]
    totals = (fading(len(known), HALF_LIVES) @ series.reshape(4, len(known), -1)).reshape(4, -1, *known.shape[1:])
    # Those who came and have not left yet will enter later, and the other way round.
    surplus = (series[0] - series[1]).sum(axis=0)
    return [
        3 * log_ratio(*lags),
        (lags[0, -3:] - lags[1, -3:]) / np.sqrt(lags[1, -3:] + PSEUDOCOUNT) / 3,
        5 * log_ratio(*totals[:2]),
        8 * log_ratio(*layout.near @ totals[:2]),
        10 * log_ratio(*totals[:2].sum(axis=2, keepdims=True)),
        5 * log_ratio(totals[2:, 1], totals[1, 1]),
        10 * log_ratio(*lags[:, -2:].sum(axis=2, keepdims=True)),
        4 * log_ratio(*layout.adjacent @ lags[:, -2:]),
        ((surplus[:, ::-1] - surplus) / (totals[1, 0] + 10 * PSEUDOCOUNT))[None],
        known[[-1, -3]] - 1.0,
    ]


def _usual_shape(ahead: reference.Stations, targets: slice) -> list[np.ndarray]:
    level = np.log(ahead.usual + PSEUDOCOUNT)
    near = slice(targets.start - 1, targets.stop)
    wide = np.nansum(np.stack(ahead[:3]), axis=1)
    return [
        (level[targets][:1] - 4) / 1.5,
        2 * np.delete(level - level[targets.start], targets.start, axis=0),
        *(5 * log_ratio(other[near], ahead.usual[near]) for other in (ahead.lately, ahead.weekly, ahead.median)),
        8 * log_ratio(wide[1:], wide[0]),
        np.log(ahead.spread[near]),
    ]


def _analogs(today: Today, ahead: np.ndarray, usual_ahead: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """Today's deviations as a mix of other days', by ridge regression, and what that mix does next.

    This finds a changed timetable, an event that has come before, or a day like last Friday. It is fitted to the
    station alone, to its surroundings just now, and to the whole network.
    """
    window = slice(-ANALOG_LAGS, None)
    usual, spread, days = today.reference.usual[window], today.reference.spread[window], today.reference.days[:, window]
    own = (today.counts[window] - usual) / np.sqrt(usual + PSEUDOCOUNT)
    others = days / spread
    padded = filled(np.concatenate([others + 0 * own, (own / spread).clip(-5, 5)[None]]))
    series = torch.from_numpy(padded).permute(2, 0, 1, 3).flatten(2)  # [N, days + 1, lags * 2]
    weights = torch.from_numpy(fading(len(own), np.array([12, 1.5])).repeat(2, axis=1))
    slow, quick = ((series[:, :-1] * weight) @ series.mT for weight in weights)
    near = torch.from_numpy(layout.near)
    fits = (
        (slow, 30),
        (torch.tensordot(near, quick, 1), 4),
        (torch.tensordot(near, slow, 1), 10),
        ((slow + 3 * quick).mean(0, keepdim=True) / 4, 1.5),
    )
    onward = torch.from_numpy(np.concatenate([days[:, -1:], ahead], axis=1)).permute(2, 0, 1, 3)  # [N, days, 1 + H, 2]
    found = [2 * (others[:, -1:] * (ahead[:, :1] / (ahead[:, :1].std(axis=0) + 0.5))).mean(axis=0)]
    to_ratio = 6 / np.sqrt(np.concatenate([usual[-1:], usual_ahead]) + PSEUDOCOUNT)
    for products, ridge in fits:
        mix = torch.linalg.solve(products[..., :-1] + ridge * torch.eye(len(days)), products[..., -1:])
        found.append(to_ratio * (mix[..., None] * onward).sum(1).transpose(0, 1).numpy())
    return found


def _fine_steps(snapshot: Snapshot, today: Today, layout: Layout) -> list[np.ndarray]:
    """The newest gate counts at their own resolution, where that is finer than the interval."""
    timeline, shape = snapshot.timeline, today.counts.shape[1:]
    parts = max(parts for parts in range(1, FINE_STEPS + 1) if snapshot.parts % parts == 0)
    steps = np.zeros((3, FINE_STEPS + parts, *shape), np.float32)  # today's, the usual and lately's
    for age in range(-(-FINE_STEPS // parts)) if parts > 1 else ():
        if (t := today.t[-1 - age]) >= 0:
            weights = reference.day_weights(snapshot, timeline.day[t])[:2]
            days, end = np.flatnonzero(weights[0]), len(steps[0]) - age * parts
            steps[0, end - parts : end] = (
                snapshot.steps(t, parts) * today.augmentation.on_counts(np.array([t]), snapshot.now)
                + 0 * today.counts[-1 - age]
            )
            past = snapshot.past.steps(timeline.grid[days, timeline.slot[t]], parts)
            steps[1:, end - parts : end] = weighted_mean(weights[:, days], past)
    steps = np.where(np.isnan(steps).any(axis=0), 0, steps)[:, -FINE_STEPS:]
    newest, faded = steps[:2, -1:], np.einsum("s,asnm->anm", fading(FINE_STEPS, np.array([1.5]))[0], steps)[:, None]
    return [
        3 * log_ratio(*steps[:2]),
        (steps[0, -2:] - steps[1, -2:]) / np.sqrt(steps[1, -2:] + PSEUDOCOUNT) / 3,
        4 * log_ratio(faded[0], faded[1]),
        4 * log_ratio(faded[2], faded[1]),
        8 * log_ratio(*layout.near @ newest),
        10 * log_ratio(*steps[:2, -2:].sum(axis=2, keepdims=True)),
    ]


def _day_and_weather(snapshot: Snapshot, horizons: int) -> np.ndarray:
    timeline = snapshot.timeline
    day = timeline.days[timeline.day[snapshot.now]]
    angle = 2 * np.pi * timeline.slot[snapshot.now] / timeline.clock.slots_per_day * np.array([1, 2, 4])
    works = day.type == DayType.WORKDAY
    kind = [not works, day.type == DayType.HOLIDAY, works and day.before_day_off, day.before_break, day.after_holiday]
    hour = max(60 // timeline.clock.minutes, 1)
    rain = snapshot.weather(snapshot.now + np.array([-2 * hour, -hour, 0, horizons - 1]))[:, RAIN]
    return np.concatenate([np.sin(angle), np.cos(angle), kind, np.log1p(rain.clip(0)) / 2], dtype=np.float32)
