"""The error of trips from and to a simulated stadium's station around its events, through the command line.

    python -m benchmarks.stadium [--command PATH] [--weekly]

`--command` runs another release's `odpredict` on the same files. Events fall on random days, or with `--weekly` on the
same three every week, so that a plain profile learns them too.
"""

import argparse
import io
from collections import defaultdict
from datetime import date

import numpy as np
import pandas as pd

from benchmarks.sites import COMMAND, CommandSite, command_site
from odpredict.domain.clock import DAY, days
from odpredict.settings import read_settings
from odpredict.simulation import Simulator
from odpredict.simulation.stadium import WEEK, Kind, Stadium

FIRST, TRAINED, END = date(2024, 3, 4), date(2024, 4, 1), date(2024, 4, 29)
STATIONS, TRIPS_PER_DAY = 20, 100_000
AROUND_EVENT = pd.Timedelta(hours=3)
NETWORK = {"timezone": "UTC", "interval_minutes": 15, "service_start": "06:00", "service_end": "23:00"}
LEADS = {"tomorrow": "outlook", "next interval": "forecast"}


class IrregularStadium(Stadium):
    def kind_on(self, day: date) -> Kind | None:
        """The same events each week, but on any of its days."""
        week, weekday = divmod(day.toordinal() - 1, 7)
        return WEEK.get(int(np.random.default_rng(week).permutation(7)[weekday]))


def squared_errors(site: CommandSite, subject: str, keys: str, values: str, where: str) -> dict[str, float]:
    """By lead. `subject` is the views' prefix."""
    views = ("actual", *LEADS.values())
    query = " union all ".join(
        f"select '{view}' as view, interval_start, {keys}, {values} from {subject}_{view} where {where}"
        for view in views
    )
    rows = pd.read_csv(io.StringIO(site.run("sql", query))).set_index(["view", "interval_start", *keys.split(", ")])
    errors = {lead: rows.loc[view].sub(rows.loc["actual"], fill_value=0) for lead, view in LEADS.items()}
    return {lead: float((own**2).sum(axis=None)) for lead, own in errors.items()}


def measure(site: CommandSite, simulator: Simulator) -> pd.Series:
    """The root of the summed squared error."""
    sums: dict[tuple[str, str], float] = defaultdict(float)
    for day in days(TRAINED, END):
        for event in simulator.frame("events", day).itertuples():
            since, until = event.start - AROUND_EVENT, event.end + AROUND_EVENT
            site.run("outlook", "--at", f"{day - DAY}T05:00")
            site.run("backfill", "--from", since.isoformat(), "--to", until.isoformat())
            during = f"interval_start between '{since}' and '{until}' and interval_start::date = '{day}'"
            venue = f"{during} and '{event.station}' in (origin, destination)"
            others = f"{during} and station <> '{event.station}'"
            found = {
                "trips of the venue": squared_errors(site, "od", "origin, destination", "trips", venue),
                "counts elsewhere": squared_errors(site, "station", "station", "entries, exits", others),
            }
            for subject, by_lead in found.items():
                for lead, squares in by_lead.items():
                    sums[subject, lead] += squares
    return pd.Series(sums) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default=COMMAND)
    parser.add_argument("--weekly", action="store_true")
    parser.add_argument("--minutes", type=float, default=0.5, help="each model's training budget")
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    settings = {"network": NETWORK, "feeds": {"counts_delay_minutes": 0}, "training": {"max_minutes": options.minutes}}
    with command_site(options.command, settings) as site:
        simulator = Simulator(read_settings(site.folder), STATIONS, TRIPS_PER_DAY, options.seed, stadium=True)
        if not options.weekly:
            simulator.stadium = IrregularStadium(simulator.city, simulator.clock, TRIPS_PER_DAY, options.seed)
        for kind in ("stations", "links", "trips", "counts", "events"):
            site.run("ingest", kind, simulator.write(kind, site.folder / f"{kind}.parquet", FIRST, END))
        site.run("train", "--until", TRAINED)
        print(measure(site, simulator).round().to_string())


if __name__ == "__main__":
    main()
