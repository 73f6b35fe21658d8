"""The paper models' ablations, our departures from the papers, and the hybrid GLM by interval and by rush hour.

    python -m benchmarks.ablations [pianet] [hybrid_glm] [intervals]

Variants are trained for the same number of steps and scored at horizon 1 on the validation days. `intervals` uses
the default settings and the test days. The literal forms are in benchmarks/papers.py.
"""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.datasets import DATASETS, Dataset
from odpredict.ensemble.validation import split_days
from odpredict.evaluation.metrics import Errors
from odpredict.features import profile
from odpredict.models.base import Model, Request, Training
from odpredict.models.versions import model_class
from odpredict.snapshot import Snapshot

STEPS, SEEDS = 400, (0, 1)
RUSH_HOURS = (7, 8, 11, 12, 17, 18)  # the GLM paper's
DATA = {"pianet": DATASETS["hangzhou"], "hybrid_glm": DATASETS["shanghai"]}
ABLATIONS = {"pianet": ("none", "A", "B", "C", "D"), "hybrid_glm": ("none", "NoE", "NoIA")}
SHARED = [{"relative": False}, {"like_days": False}, {"context": False}, {"refit": False}, {"loss": "squared"}]
SHARED += [{"bias_correction": False}, {"members": 3}]
DEPARTURES: dict[str, list[dict[str, Any]]] = {
    "pianet": [*SHARED, {"learning_rate": 0.001}, {"kernel": 3}, {"depth": 2}, {"window": 0}],
    "hybrid_glm": [
        *SHARED,
        {"learning_rate": 0.0005},
        {"shortcuts": False},
        {"flatten": True},
        {"dropout": 0.6},
        {"heads": 12, "attention_units": 6},
        {"shared": False, "temporal_units": 600, "external_units": 256},
    ],
}


class Bench:
    def __init__(self, name: str, dataset: Dataset, span: tuple[str, str]) -> None:
        self.name, self.dataset = name, dataset
        self.known, self.issues = dataset.load(span)
        self.snapshots = [self.known.at(issue) for issue in self.issues]
        self.actual = np.stack([self._outcome(snapshot) for snapshot in self.snapshots])

    def _outcome(self, snapshot: Snapshot) -> np.ndarray:
        return (snapshot.actuals.od if self.dataset.target == "od" else snapshot.actuals.counts)(snapshot.now)

    def profile(self) -> np.ndarray:
        usual = profile.od_profile if self.dataset.target == "od" else profile.station_profile
        return np.stack([usual(snapshot, snapshot.now) for snapshot in self.snapshots])

    def trained(self, options: dict[str, Any], **training: Any) -> tuple[np.ndarray, float]:
        """The forecasts, and the processor seconds of the training."""
        settings, started = self.dataset.settings(**training, **{self.name: options}).training, time.process_time()
        model = model_class(self.name).fit(
            Training(
                self.known,
                split_days(self.known),
                settings.of(self.name),
                max_minutes=settings.max_minutes,
                seed=settings.seed,
            )
        )
        seconds = time.process_time() - started
        return self.forecasts(model), seconds

    def forecasts(self, model: Model) -> np.ndarray:
        kind = "od" if self.dataset.target == "od" else "stations"
        forecasts = [getattr(model.predict(snapshot, Request.next(snapshot)), kind)[0] for snapshot in self.snapshots]
        return np.stack(forecasts)

    def report(self, label: object, forecasts: np.ndarray, seconds: float = 0) -> None:
        scores = Errors.of(forecasts, self.actual).metrics()
        figures = "  ".join(f"{key} {scores[key]:.3f}" for key in ("rmse", "mae", "mape", "rmse_rounded"))
        print(f"{self.name}  {figures}  {seconds:4.0f} s  {label}", flush=True)

    def report_days(self, forecasts: np.ndarray) -> None:
        days = np.array([f"{self.known.timeline.clock.day(issue):%a %d}" for issue in self.issues])
        by_day = {day: Errors.of(forecasts[days == day], self.actual[days == day]) for day in dict.fromkeys(days)}
        print(*(f"  {day}: {errors.metrics()['rmse']:.3f}" for day, errors in by_day.items()), flush=True)


def variants(name: str) -> None:
    bench = Bench(name, DATA[name], DATA[name].validation)
    bench.report("profile", bench.profile())
    for ablation in ABLATIONS[name]:
        for seed in SEEDS:
            options = {"steps": STEPS, "ablation": ablation}
            bench.report(f"ablation {ablation}, seed {seed}", *bench.trained(options, seed=seed))
    for departure in DEPARTURES[name]:
        bench.report(departure, *bench.trained({"steps": STEPS} | departure))


def intervals() -> None:
    for minutes in (10, 20, 30):
        dataset = replace(DATA["hybrid_glm"], interval=minutes)
        bench = Bench("hybrid_glm", dataset, dataset.test)
        (forecasts, seconds), usual = bench.trained({}), bench.profile()
        bench.report(f"{minutes} minutes, profile", usual)
        bench.report(f"{minutes} minutes", forecasts, seconds)
        rush = np.isin([bench.known.timeline.clock.start(issue).hour for issue in bench.issues], RUSH_HOURS)
        by_hour = {
            (model, hours): np.sqrt(np.nanmean((values - bench.actual)[rows] ** 2, axis=(0, 1)))
            for model, values in (("hybrid_glm", forecasts), ("profile", usual))
            for hours, rows in (("rush hours", rush), ("other hours", ~rush))
        }
        print(pd.DataFrame(by_hour, ["entries", "exits"], dtype=float).T.round(2).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*DATA, "intervals"], help="pianet, hybrid_glm or intervals")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*DATA, "intervals"}:
        parser.error(f"no part is named {unknown.pop()}")
    torch.set_num_threads(1)
    for part in options.parts:
        if part == "intervals":
            intervals()
        else:
            variants(part)


if __name__ == "__main__":
    main()
