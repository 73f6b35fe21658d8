"""The error of trips from and to a simulated stadium's station around its events, through the command line.

    python -m benchmarks.stadium [--command PATH]

`--command` runs another release's `odpredict` on the same files.
"""

import argparse
import io
import subprocess
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.sites import ENVIRONMENT
from odpredict.domain.clock import DAY, days
from odpredict.settings import read_settings
from odpredict.simulation import Simulator

FIRST, TRAINED, END = date(2024, 3, 4), date(2024, 4, 1), date(2024, 4, 8)
AROUND_EVENT = pd.Timedelta(hours=3)
KEYS = ["interval_start", "origin", "destination"]
SETTINGS = """
[network]
timezone = "UTC"
interval_minutes = 15
service_start = "06:00"
service_end = "23:00"
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[training]
max_minutes = {minutes}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default=str(Path(sys.executable).with_name("odpredict")))
    parser.add_argument("--minutes", type=float, default=0.5, help="each model's training budget")
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)

        def odpredict(*words: object) -> str:
            command = [options.command, *map(str, words)]
            return subprocess.check_output(command, cwd=folder, env=ENVIRONMENT, text=True)

        def trips(view: str, where: str) -> pd.Series:
            rows = pd.read_csv(
                io.StringIO(odpredict("sql", f"select {', '.join(KEYS)}, trips from {view} where {where}"))
            )
            return rows.assign(interval_start=pd.to_datetime(rows.interval_start, utc=True)).set_index(KEYS).trips

        (folder / "odpredict.toml").write_text(SETTINGS.format(minutes=options.minutes), encoding="utf-8")
        simulator = Simulator(read_settings(folder), 20, 100_000, options.seed, stadium=True)
        errors: dict[str, list[pd.Series]] = {"tomorrow": [], "next interval": []}
        try:
            odpredict("init", "--timezone", "UTC")
            for kind in ("stations", "links", "trips", "counts", "events"):
                odpredict("ingest", kind, simulator.write(kind, folder / f"{kind}.parquet", FIRST, END))
            odpredict("train", "--until", TRAINED)
            for day in days(TRAINED, END):
                for event in simulator.frame("events", day).itertuples():
                    since, until = event.start - AROUND_EVENT, event.end + AROUND_EVENT
                    odpredict("outlook", "--at", f"{day - DAY}T05:00")
                    odpredict("backfill", "--from", since.isoformat(), "--to", until.isoformat())
                    where = (
                        f"interval_start between '{since}' and '{until}' and '{event.station}' in (origin, destination)"
                    )
                    actual = trips("od_actual", where)
                    for lead, view in zip(errors, ("od_outlook", "od_forecast"), strict=True):
                        errors[lead].append(trips(view, where).sub(actual, fill_value=0))
        finally:
            odpredict("down")
    for lead, found in errors.items():
        print(f"{lead}: the root of the summed squared error is {(pd.concat(found) ** 2).sum() ** 0.5:.0f} trips")


if __name__ == "__main__":
    main()
