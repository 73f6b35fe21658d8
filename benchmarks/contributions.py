"""What the published forecast loses without each model and each feed, one interval ahead on the test days.

    python -m benchmarks.contributions SET [--site DIR] [--every 3]

The models are trained once, with the defaults, unless --site is a site of that set which was trained up to its test
days. Without a model, the others' weights are fitted again on the validation days. Without a feed, the same versions
forecast as they would in an outage.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import typer

from benchmarks.datasets import DATA, DATASETS, Dataset
from benchmarks.sites import load_folder, opened_site, temporary_site
from odpredict.domain.axes import Intervals
from odpredict.domain.runs import Task
from odpredict.ensemble.blend import Blend
from odpredict.ensemble.forecast import forecast
from odpredict.ensemble.trial import Contender, Trial
from odpredict.ensemble.validation import split_days, validation_cases
from odpredict.evaluation.metrics import Errors
from odpredict.jobs.inputs import VersionReader
from odpredict.jobs.train import retrain
from odpredict.models.base import Request
from odpredict.models.versions import Version
from odpredict.plugins import BLEND
from odpredict.progress import silent
from odpredict.site import Site
from odpredict.snapshot import Snapshot, Weather
from odpredict.store.history import read_history


def without_each_model(known: Snapshot, versions: list[Version]) -> Iterator[tuple[str, list[Version]]]:
    """Each that has a weight, as nothing changes without the others."""
    models = {version.model: version for version in versions if version.model != BLEND}
    blend = next(Blend.load(one.state) for one in versions if (one.model, one.task) == (BLEND, Task.NEXT))
    cases = validation_cases(known, Task.NEXT, split_days(known).validation)
    judged = {Contender(name): version.loaded.as_challenger() for name, version in models.items()}
    trial = Trial(known, cases, judged, math.inf, silent)
    for name in sorted(blend.weighted_models() & models.keys()):
        others = [other for other in models if other != name]
        refitted = trial.blend(Contender(BLEND), list(map(Contender, others)))
        yield name, [*map(models.get, others), Version(BLEND, refitted.save())]


def rmse(dataset: Dataset, snapshots: list[Snapshot], versions: list[Version]) -> float:
    errors = Errors()
    for snapshot in snapshots:
        result, actuals = forecast(snapshot, versions, Request.next(snapshot)), snapshot.actuals
        if dataset.target == "od":
            errors += Errors.of(result.od.mean[0], actuals.od(snapshot.now))
        else:
            errors += Errors.of(result.stations.mean[0], actuals.counts(snapshot.now))
    return errors.metrics()["rmse"]


def compare(site: Site, dataset: Dataset, every: int) -> None:
    first, issues = site.clock.issue_at(dataset.test[0]), dataset.scored(site.clock, dataset.test)[::every]
    with site.database.transaction(read_only=True) as connection:
        history = read_history(connection, site.settings, Intervals(first, issues[-1] + 1))
        versions = VersionReader(site, Task.NEXT).in_use(connection, first).versions
        known, blind = (Snapshot.of(one, first) for one in (history, replace(history, weather=Weather.none())))
        whole = rmse(dataset, snapshots := list(map(known.at, issues)), versions)
        print(f"{whole:7.3f} on {len(issues)} issues")

        def report(lacking: str, value: float) -> None:
            print(f"{value:7.3f} {value / whole - 1:+6.1%} without {lacking}", flush=True)

        for name, others in without_each_model(known, versions):
            report(name, rmse(dataset, snapshots, others))
        for feed in known.live_feeds:
            report(f"live {feed}", rmse(dataset, [one.without([feed]) for one in snapshots], versions))
        report("weather and air", rmse(dataset, list(map(blind.at, issues)), versions))


def main(name: str, site: Path | None = None, every: int = 3) -> None:
    """Scores every so many issues."""
    dataset = DATASETS[name]
    with opened_site(site) if site else temporary_site(dataset.sections()) as opened:
        if not site:
            load_folder(opened, DATA / dataset.folder)
            retrain(opened, opened.clock.issue_at(dataset.test[0]))
        compare(opened, dataset, every)


if __name__ == "__main__":
    typer.run(main)
