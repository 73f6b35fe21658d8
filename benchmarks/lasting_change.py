"""How soon forecasts follow a lasting change: Hangzhou cut to a fifth from 16 January, and whole again from the 22nd.

    python -m benchmarks.lasting_change [--steps N]

Each passenger is kept with that chance. The files go through a real site, with live gate counts and without, and the
models are trained before the fall. It prints the error of the network's exits by day, and in each day's worst hour.
"""

import argparse
import os
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA, ZONE
from odpredict.domain.axes import Intervals
from odpredict.domain.clock import days
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import forecast
from odpredict.ingest import load_file
from odpredict.jobs.inputs import VersionReader
from odpredict.jobs.train import retrain
from odpredict.models.base import Request
from odpredict.runtime import postgres
from odpredict.site import DATABASE_VARIABLE, Site
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history

FALL, RECOVERY, END = date(2019, 1, 16), date(2019, 1, 22), date(2019, 1, 26)
KEPT, FIRST_HOUR = 0.2, 8  # two hours after the first trains
SETTINGS = """
[network]
timezone = "{zone}"
country = "CN"
interval_minutes = 30
service_start = "05:30"
service_end = "23:30"
[weather]
provider = "none"
[training]
models = ["residual", "almanac"]
residual = {{ members = 1, steps = {steps} }}
[feeds]
{feeds}
"""


def thinned_counts() -> pd.DataFrame:
    counts = pd.read_parquet(DATA / "hangzhou" / "counts.parquet")
    low, random = counts.interval_start.between(*map(pd.Timestamp, (FALL, RECOVERY))), np.random.default_rng(0)
    for measure in ("entries", "exits"):
        counts[measure] = np.where(low, random.binomial(counts[measure], KEPT), counts[measure])
    return counts


def exits_by_hour(site: Site) -> pd.DataFrame:
    """The published horizon 1, the outlook of the night before, and the actual."""
    clock, rows = site.clock, []
    issues = Intervals(clock.first_issue(FALL), clock.first_issue(END))
    retrain(site, issues[0])
    with site.database.transaction(read_only=True) as connection:
        history = read_history(connection, site.settings, issues)
        next_models, outlook_models = (
            VersionReader(site, task).in_use(connection, issues[0]).versions for task in Task
        )
        for day in days(FALL, END):
            t, night = history.timeline.position(clock.service(day)), Snapshot.of(history, clock.first_issue(day))
            outlook = forecast(night, outlook_models, Request(Task.OUTLOOK, t)).stations.mean
            for issue, ahead in zip(clock.service(day), outlook, strict=True):
                snapshot = Snapshot.of(history, issue)
                published = forecast(snapshot, next_models, Request.next(snapshot)).stations.mean[0]
                exits = (np.nansum(each[:, 1]) for each in (published, ahead, snapshot.actuals.counts(snapshot.now)))
                rows.append((day, clock.start(issue).hour, *exits))
    return pd.DataFrame(rows, columns=["day", "hour", "next", "outlook", "actual"]).groupby(["day", "hour"]).sum()


def report(hours: pd.DataFrame) -> None:
    hours = hours.query(f"{FIRST_HOUR} <= hour < 23")
    by_day, errors = hours.groupby("day").sum(), hours.next / hours.actual - 1
    table = by_day[["next", "outlook"]].div(by_day.actual, axis=0) - 1
    table.insert(1, "worst hour", errors.groupby("day").agg(lambda day: day[day.abs().idxmax()]))
    print(table.to_string(float_format="{:+.1%}".format), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=300, help="of the residual model")
    steps = parser.parse_args().steps
    os.environ.pop(DATABASE_VARIABLE, None)  # a benchmark must never reach a real site
    for label, feeds in (("live counts", "counts_delay_minutes = 0"), ("nightly counts", "")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "odpredict.toml").write_text(SETTINGS.format(zone=ZONE, steps=steps, feeds=feeds), "utf-8")
            thinned_counts().to_parquet(folder / "counts.parquet")
            try:
                site = Site.create(folder, ZONE)
                for kind in ("stations", "links"):
                    load_file(site, kind, DATA / "hangzhou" / f"{kind}.csv")
                load_file(site, "counts", folder / "counts.parquet")
                print(label)
                report(exits_by_hour(site))
            finally:
                postgres.stop(folder)


if __name__ == "__main__":
    main()
