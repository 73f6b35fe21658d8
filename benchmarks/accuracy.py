"""The published forecast on the public data sets, from the files to a backtest.

python -m benchmarks.accuracy [hangzhou] [hangzhou-live] [shanghai] [beijing] [--validation] [--models NAME...]
    [--seeds N...]
"""

import argparse
import subprocess
import sys

import pandas as pd

from benchmarks.datasets import DATA, DATASETS, Dataset
from benchmarks.sites import ENVIRONMENT, load_folder, temporary_site


def backtest(dataset: Dataset, span: tuple[str, str], models: list[str] | None, seed: int) -> pd.DataFrame:
    with temporary_site(dataset.sections(models=models, seed=seed)) as site:
        load_folder(site, DATA / dataset.folder)
        scored = "--from", span[0], "--to", span[1], "--scored-from", dataset.first_scored
        command = [sys.executable, "-m", "odpredict", "backtest", *scored, "--output", "scores.csv"]
        subprocess.run(command, cwd=site.folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
        scores = pd.read_csv(site.folder / "scores.csv")
    shown = (
        (scores.group == "all")
        & (scores.target == dataset.target)
        & ((scores.horizon == 1) | (scores.model == "published"))
    )
    return scores.loc[shown, ["model", "horizon", "rmse", "mae", "wmape", "coverage"]].assign(seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=list(DATASETS))
    parser.add_argument("--validation", action="store_true", help="the days before the test days: tune on these only")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for name in options.sets:
        dataset = DATASETS[name]
        span = dataset.validation if options.validation else dataset.test
        scores = pd.concat([backtest(dataset, span, options.models, seed) for seed in options.seeds])
        means = scores.drop(columns="seed").groupby(["model", "horizon"]).mean()
        by_seed = scores.pivot(index=["model", "horizon"], columns="seed", values="rmse").add_prefix("rmse, seed ")
        print(name, means.join(by_seed).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
