"""The time of a night's `outlook` on a simulated network, through the command line.

    python -m benchmarks.outlook [--command PATH] [--stations N] [--days D]

`--command` times another release's `odpredict` on the same files. Nothing is trained, as the outlook works without.
"""

import argparse

from benchmarks.sites import COMMAND, command_site
from benchmarks.speed import SETTINGS, TIMED_DAY, TRIPS_A_STATION, median_seconds
from odpredict.domain.clock import DAY, days
from odpredict.settings import read_settings
from odpredict.simulation import Simulator

RUNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default=COMMAND, metavar="PATH")
    parser.add_argument("--stations", type=int, default=372)
    parser.add_argument("--days", type=int, default=7, help="of history")
    options = parser.parse_args()
    with command_site(options.command, SETTINGS) as site:
        simulator = Simulator(read_settings(site.folder), options.stations, options.stations * TRIPS_A_STATION)
        for kind in ("stations", "links"):
            site.run("ingest", kind, simulator.write(kind, site.folder / f"{kind}.parquet"))
        for day in days(TIMED_DAY - options.days * DAY, TIMED_DAY):
            for kind in ("trips", "counts"):
                site.run("ingest", kind, simulator.write(kind, site.folder / f"{kind}-{day}.parquet", day))
        print(f"{median_seconds(lambda: site.run('outlook', '--at', f'{TIMED_DAY}T04:00'), RUNS):.1f} s")


if __name__ == "__main__":
    main()
