"""How the cost of the almanac's training and of an outlook grows with the stored history.

    python -m benchmarks.long_history [--years 1 2 4]

A simulated hourly site with a stadium and public holidays. The times are this process's, so they leave PostgreSQL out.
"""

import argparse
import time
from datetime import date

from benchmarks.sites import temporary_site
from odpredict.domain.clock import DAY
from odpredict.ingest import load_file
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.train import retrain
from odpredict.simulation import Simulator

END, STATIONS, TRIPS_PER_DAY = date(2024, 10, 1), 40, 40_000
SETTINGS = {
    "network": {"timezone": "UTC", "country": "GB", "interval_minutes": 60},
    "feeds": {"counts_delay_minutes": 0},
    "training": {"models": ["almanac"]},
}


def measure(years: int) -> dict[str, float]:
    with temporary_site(SETTINGS) as site:
        simulator = Simulator(site.settings, STATIONS, TRIPS_PER_DAY, stadium=True)
        for kind in ("stations", "counts", "events"):
            load_file(site, kind, simulator.write(kind, site.folder / f"{kind}.parquet", END - 365 * years * DAY, END))
        issue, seconds = site.clock.issue_at(f"{END}T04:00"), {}
        for name, job in (("train", retrain), ("outlook", write_outlook)):
            started = time.process_time()
            job(site, issue)
            seconds[name] = time.process_time() - started
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--years", type=int, nargs="+", default=[1, 2, 4])
    for years in parser.parse_args().years:
        print(f"{years} years:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in measure(years).items()))


if __name__ == "__main__":
    main()
