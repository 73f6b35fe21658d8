"""`residual` beside what a user would pick instead, at horizon 1 on the public data sets.

    python -m benchmarks.peers [hangzhou] [hangzhou-live] [shanghai] [beijing] [--validation] [--sample N]

It needs the extra `peers`. Chronos-2 is slow on a CPU, so it forecasts a fixed sample of cells, on which the others
are scored too. Times are processor seconds on one thread.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import lightgbm
import numpy as np
import pandas as pd
import torch

from benchmarks.datasets import DATASETS, Dataset
from odpredict.domain.calendar import DayType
from odpredict.ensemble.validation import split_days
from odpredict.features.arrays import filled, weighted_mean
from odpredict.models.base import Request, Training
from odpredict.models.residual.model import Residual
from odpredict.models.residual.settings import ResidualSettings
from odpredict.snapshot import Snapshot

LAGS = 6
BUSY, QUIET_SHARE = 4, 0.1  # of the pairs that usually have fewer trips, LightGBM trains on this share, weighted up
TUNING_ROWS = 200_000
GRID = {"objective": ("l2", "poisson"), "num_leaves": (31, 127), "min_data_in_leaf": (20, 200)}
FIXED = {"learning_rate": 0.08, "feature_fraction": 0.8, "metric": "rmse", "num_threads": 1, "verbose": -1, "seed": 0}
RACE_STEPS = (6, 12, 25, 50, 100, 200, 400, 800, 1600)
CHRONOS_CONTEXT = 1024


class Series:
    """One data set as a flat row of series: pairs, or stations' measures."""

    def __init__(self, name: str, span: str) -> None:
        self.dataset: Dataset = DATASETS[name]
        self.known, self.issues = self.dataset.load(getattr(self.dataset, span))
        self.timeline, self.is_od = self.known.timeline, self.dataset.target == "od"
        self.measures = len(self.dataset.target.split("+"))
        self.scored = [self.known.at(issue) for issue in self.issues]
        split = split_days(self.known)
        self.split, self.train, self.held = split, *(t[self.timeline.in_service[t]] for t in split)
        self.checks = [self.known.at(issue) for issue in self.timeline.interval[self.held]]

    def values(self, snapshot: Snapshot, t: np.ndarray) -> np.ndarray:
        """[..., series]"""
        values = snapshot.od(t) if self.is_od else snapshot.counts(t)[..., : self.measures]
        return values.reshape(*np.shape(t), -1)

    def actual(self, snapshots: list[Snapshot]) -> np.ndarray:
        return self.values(self.known.actuals, np.array([snapshot.now for snapshot in snapshots]))

    def earlier(self, snapshot: Snapshot) -> np.ndarray:
        """[3, slots, series] the mean of like days, the last of them, and the last with the same weekday."""
        timeline, past, day = self.timeline, snapshot.past, self.timeline.day[snapshot.now]

        def compute() -> np.ndarray:
            works = timeline.day_type == DayType.WORKDAY
            days = np.flatnonzero(np.bincount(timeline.day, past.has_counts) * (works == works[day]))
            age = timeline.ordinal[day] - timeline.ordinal[days]
            newest = [age == age[(age > 0) & fits].min(initial=10**6) for fits in (True, age % 7 == 0)]
            return weighted_mean(np.stack([age != 0, *newest]), self.values(past, timeline.grid[days]))

        return past.cached(("peers", day), compute)

    def simple(self, row: int) -> np.ndarray:
        return np.stack([self.earlier(snapshot)[row, self.timeline.slot[snapshot.now]] for snapshot in self.scored])

    def features(self, snapshot: Snapshot) -> np.ndarray:
        """[series, features] for LightGBM. The first is the historical average."""
        timeline, now, stations = self.timeline, snapshot.now, len(snapshot.network)
        slot, day = timeline.slot[now], timeline.days[timeline.day[now]]
        average, last_day, last_week = self.earlier(snapshot).take(slot - np.arange(LAGS + 1), axis=1, mode="clip")
        lags, counts = self.values(snapshot, now - 1 - np.arange(LAGS)), snapshot.counts(now - 1 - np.arange(2))
        first, second = np.divmod(np.arange(lags.shape[1]), stations if self.is_od else self.measures)
        columns = [average[0], last_day[0], last_week[0], *lags, *average[1:4], *(lags + 1) / (average[1:] + 1)]
        columns += [(np.nansum(lags, axis=0) + 1) / (np.nansum(average[1:] + 0 * lags, axis=0) + 1), first, second]
        columns += [(last_day[0] + 1) / (average[0] + 1), (last_week[0] + 1) / (average[0] + 1)]
        if self.is_od:
            usual = average[1:3].reshape(2, stations, stations).sum(axis=2)
            columns += [*((counts[..., 0] + 1) / (usual + 1))[:, first], *counts[:, first, 0], *counts[:, second, 1]]
        shared = [slot, day.date.weekday(), day.type, day.before_day_off, np.nansum(counts[0])]
        return np.stack([*columns, *(np.full(len(first), value) for value in shared)], axis=1, dtype=np.float32)


class Boosted:
    """One global LightGBM that corrects the historical average, tuned and stopped early on the held-out days."""

    def __init__(self, series: Series, options: dict | None) -> None:
        self.series, self.random = series, np.random.default_rng(0)
        train, held = self._rows([*map(series.known.training_view, series.train)]), self._rows(series.checks)
        few = [rows[self.random.permutation(len(rows))[:TUNING_ROWS]] for rows in (train, held)]
        grid = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())]
        self.options = options or min(grid, key=lambda options: self._fit(options, *few).best_score["valid_0"]["rmse"])
        started = time.process_time()
        self.booster = self._fit(self.options, train, held)
        self.seconds = time.process_time() - started
        self.held_out_rmse = rmse(self.forecast(series.checks), series.actual(series.checks))
        self._all_rows = train, held

    def refit(self) -> None:
        everything = self._data(self.options, np.concatenate(self._all_rows))
        self.booster = lightgbm.train(FIXED | self.options, everything, self.booster.best_iteration)

    def forecast(self, snapshots: list[Snapshot]) -> np.ndarray:
        features = np.concatenate([self.series.features(snapshot) for snapshot in snapshots])
        raw = self.booster.predict(features, raw_score=True, num_threads=1) + self._start(self.options, features)
        return (np.exp(raw) if self.options["objective"] == "poisson" else raw.clip(0)).reshape(len(snapshots), -1)

    def _rows(self, snapshots: list[Snapshot]) -> np.ndarray:
        """Features, then the actual value and the weight."""
        rows = []
        for snapshot, actual in zip(snapshots, self.series.actual(snapshots), strict=True):
            features = self.series.features(snapshot)
            chance = np.where(self.series.is_od & (features[:, 0] < BUSY), QUIET_SHARE, 1)
            kept = (self.random.random(len(chance)) < chance) & ~np.isnan(actual + features[:, 0])
            rows.append(np.column_stack([features, actual, 1 / chance])[kept].astype(np.float32))
        return np.concatenate(rows)

    def _fit(self, options: dict, train: np.ndarray, held: np.ndarray) -> lightgbm.Booster:
        stop = lightgbm.early_stopping(30, verbose=False)
        return lightgbm.train(
            FIXED | options, self._data(options, train), 1500, [self._data(options, held)], callbacks=[stop]
        )

    def _data(self, options: dict, rows: np.ndarray) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            rows[:, :-2].copy(),
            rows[:, -2].copy(),
            weight=rows[:, -1].copy(),
            init_score=self._start(options, rows).copy(),
        )

    @staticmethod
    def _start(options: dict, rows: np.ndarray) -> np.ndarray:
        average = filled(rows[:, 0])
        return np.log(average + 0.05) if options["objective"] == "poisson" else average


def residual(series: Series, **options: int) -> tuple[Callable[[list[Snapshot]], np.ndarray], float]:
    """A trained model's forecasts of any issues, and the seconds of its training, its inputs included."""
    known = Snapshot.of(replace(series.known._history), series.known.issue)  # with an empty cache
    started = time.process_time()
    model = Residual.fit(Training(known, series.split, ResidualSettings(**options)))

    def forecast(snapshot: Snapshot) -> np.ndarray:
        prediction = model.predict(snapshot, Request.next(snapshot))
        return (prediction.od[0] if series.is_od else prediction.stations[0, :, : series.measures]).ravel()

    return lambda snapshots: np.stack([forecast(snapshot) for snapshot in snapshots]), time.process_time() - started


def race(series: Series, boosted: Boosted) -> str:
    verdict = f"LightGBM {boosted.options}: held-out RMSE {boosted.held_out_rmse:.3f} after {boosted.seconds:.1f} s; "
    for steps in RACE_STEPS:
        forecast, seconds = residual(series, members=1, steps=steps)
        if (error := rmse(forecast(series.checks), series.actual(series.checks))) <= boosted.held_out_rmse:
            return verdict + f"residual {error:.3f} after {seconds:.1f} s ({steps} steps)"
    return verdict + "residual did not match it"


def chronos(series: Series, issues: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Zero-shot, one series at a time, from its known intervals of service up to the one that is scored."""
    from chronos import Chronos2Pipeline

    contexts, ahead, in_service = [], [], series.timeline.in_service
    whole = series.values(series.known.actuals, np.arange(len(series.timeline)))
    for issue, cell in zip(issues, cells, strict=True):
        snapshot = series.scored[issue]
        t = np.flatnonzero((snapshot.has_od if series.is_od else snapshot.has_counts) & in_service)[-CHRONOS_CONTEXT:]
        contexts.append(torch.from_numpy(whole[t, cell]))
        ahead.append(int(in_service[t[-1] + 1 : snapshot.now].sum()))
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    _, means = pipeline.predict_quantiles(contexts, prediction_length=max(ahead) + 1, batch_size=16)
    return np.array([float(mean[0, step]) for mean, step in zip(means, ahead, strict=True)]).clip(0)


def rmse(forecast: np.ndarray, actual: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(forecast - actual), dtype=float)))


def compare(name: str, span: str, sample: int, lightgbm_options: dict | None) -> None:
    series = Series(name, span)
    boosted, actual, average = Boosted(series, lightgbm_options), series.actual(series.scored), series.simple(0)
    boosted.refit()
    forecasts = {"last week": filled(series.simple(2), average), "historical average": average}
    forecasts |= {"LightGBM": boosted.forecast(series.scored), "residual": residual(series)[0](series.scored)}
    some = np.unravel_index(np.random.default_rng(0).choice(actual.size, sample, replace=False), actual.shape)
    table = {
        key: {"rmse": rmse(values, actual), "mae": np.nanmean(abs(values - actual))}
        for key, values in forecasts.items()
    }
    if sample:
        for key, values in (
            {key: values[some] for key, values in forecasts.items()} | {"Chronos-2": chronos(series, *some)}
        ).items():
            errors = {"sample rmse": rmse(values, actual[some]), "sample mae": np.nanmean(abs(values - actual[some]))}
            table[key] = table.get(key, {}) | errors
    print(f"\n{name}, {span} days\n{pd.DataFrame(table).T.round(3).to_string()}\n{race(series, boosted)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="dataset", help=", ".join(DATASETS))
    parser.add_argument("--validation", action="store_true", help="score the days before the test days")
    parser.add_argument("--sample", type=int, default=300, help="cells for Chronos-2; 0 leaves it out")
    parser.add_argument("--lightgbm", type=json.loads, help="JSON of the options that an earlier run's tuning chose")
    parser.add_argument("--race", action="store_true", help="only time the training until it matches LightGBM")
    options = parser.parse_args()
    torch.set_num_threads(1)
    import_module("torch._dynamo")  # the optimisers need it, and neither side's imports are timed
    for name in options.names or DATASETS:
        span = "validation" if options.validation else "test"
        if options.race:
            series = Series(name, span)
            print(name, race(series, Boosted(series, options.lightgbm)), flush=True)
        else:
            compare(name, span, options.sample, options.lightgbm)


if __name__ == "__main__":
    main()
