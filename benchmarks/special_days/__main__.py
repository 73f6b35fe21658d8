"""Tomorrow and the next hour, over weeks with events and holidays, beside last week's count, LightGBM and Chronos-2.

    python -m benchmarks.special_days [newyork] [seoul] [bogota] [--minutes M] [--sample N] [--keep DIR]

Chronos-2 needs the extra `peers`. It is slow on a CPU, so it forecasts a sample, on which the others are scored too.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from benchmarks.peers import rmse
from benchmarks.special_days import peers, product
from benchmarks.special_days.cities import CITIES, City, Lead
from odpredict.settings.training import TrainingSettings

BUSY = 20  # bands on smaller counts cannot hold exactly four fifths


def kept(path: Path, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if not path.exists():
        compute().to_parquet(path)
    return pd.read_parquet(path)


def sampled(city: City, lead: Lead, cells: np.ndarray, size: int) -> np.ndarray:
    """Those of `cells` that are in so many random forecasts: of one station's measure, for a day or an hour."""
    period = city.service_day.factorize()[0] if lead == Lead.TOMORROW else np.arange(len(cells))
    forecast = period[:, None] * cells.shape[1] + np.arange(cells.shape[1])
    return cells & np.isin(forecast, np.random.default_rng(0).permutation(np.unique(forecast[cells]))[:size])


def compare(city: City, minutes: float, sample: int, folder: Path) -> pd.DataFrame:
    counts, published, rows = city.counts, cache(partial(product.forecasts, city, minutes)), {}
    actual, measures = counts.to_numpy(), counts.columns.unique(0)
    for lead in Lead:
        stem = f"{city.name}-{lead}"
        ours = kept(folder / f"{stem}.parquet", lambda lead=lead: published()[lead])
        ours = ours.drop_duplicates(["interval_start", "station"]).set_index(["interval_start", "station"])
        mean, low, high = (
            ours[measures + end].set_axis(measures, axis=1).unstack().reindex_like(counts).fillna(0).to_numpy()
            for end in ("", "_p10", "_p90")
        )
        boosted = kept(folder / f"{stem}-lightgbm.parquet", partial(peers.boosted, city, lead))
        others = {"LightGBM": boosted.to_numpy(), "last week": peers.last_week(city).fillna(0).to_numpy()}
        for group, cells in city.groups.items():
            row = {"in band": ((low <= actual) & (actual <= high))[cells & (mean >= BUSY)].mean()}
            row |= {name: rmse(values[cells], actual[cells]) for name, values in ({"ours": mean} | others).items()}
            if sample:
                some = sampled(city, lead, cells, sample)
                path = folder / f"{stem}-chronos-{group}-{sample}.parquet"
                chronos = kept(path, partial(peers.chronos, city, lead, some)).to_numpy()
                row |= {"sample: cells": some.sum(), "Chronos-2": rmse(chronos[some], actual[some])}
                row |= {"ours there": rmse(mean[some], actual[some])}
            rows[city.name, lead, group] = row
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cities", nargs="*", default=list(CITIES))
    parser.add_argument("--minutes", type=float, default=TrainingSettings().max_minutes, help="for each model")
    parser.add_argument("--sample", type=int, default=60, help="forecasts by Chronos-2 for each row; 0 leaves it out")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store the forecasts there, and reuse those it has")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with TemporaryDirectory() as temporary:
        for name in options.cities:
            table = compare(CITIES[name], options.minutes, options.sample, options.keep or Path(temporary))
            print(table.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
