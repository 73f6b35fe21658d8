"""The published forecast on the public data sets, through the command line, from the files to a backtest.

python -m benchmarks.accuracy [hangzhou] [hangzhou-live] [shanghai] [beijing] [--validation] [--models NAME...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.datasets import DATA, DATASETS, ZONE, Dataset

KINDS = ("stations", "links", "od", "counts", "weather")
# A benchmark must never reach a real site that the shell points to.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("ODPREDICT_", "PREFECT_"))}


def settings_file(dataset: Dataset, models: list[str] | None) -> str:
    sections = dataset.settings(models=models).model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return "".join(
        f"[{section}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for section, keys in sections.items()
    )


def backtest(dataset: Dataset, span: tuple[str, str], models: list[str] | None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def odpredict(*words: object) -> None:
            command = [sys.executable, "-m", "odpredict", *map(str, words)]
            subprocess.run(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)

        (folder / "odpredict.toml").write_text(settings_file(dataset, models), encoding="utf-8")
        try:
            odpredict("init", "--timezone", ZONE)
            for kind in KINDS:
                for path in (DATA / dataset.folder).glob(f"{kind}.*"):
                    odpredict("ingest", kind, path)
            scored = "--from", span[0], "--to", span[1], "--scored-from", dataset.first_scored
            odpredict("backtest", *scored, "--output", "scores.csv")
        finally:
            odpredict("down")
        scores = pd.read_csv(folder / "scores.csv")
    shown = (
        (scores.group == "all")
        & (scores.target == dataset.target)
        & ((scores.horizon == 1) | (scores.model == "published"))
    )
    return scores.loc[shown, ["model", "horizon", "rmse", "mae", "wmape", "coverage"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=list(DATASETS))
    parser.add_argument("--validation", action="store_true", help="the days before the test days: tune on these only")
    parser.add_argument("--models", nargs="+")
    options = parser.parse_args()
    for name in options.sets:
        dataset = DATASETS[name]
        scores = backtest(dataset, dataset.validation if options.validation else dataset.test, options.models)
        print(name, scores.round(3).to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
