"""A simulated month of operation with injected faults, which must end with no interval missing a forecast.

    python benchmarks/month.py [--days 30] [--seed 0]

The jobs are the real ones on a real PostgreSQL, called in the order of their flows. Only the site's clock is made to
run fast, and Prefect is left out: tests/runtime/test_prefect.py covers its part.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

from odpredict.domain.clock import DAY, Clock, days
from odpredict.errors import DatabaseUnreachable
from odpredict.ingest.inbox import load_inbox
from odpredict.jobs import publishing
from odpredict.jobs.backfill import fill_missed, recently_missed
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.retention import apply_retention
from odpredict.jobs.score import score_days
from odpredict.jobs.train import retrain
from odpredict.runtime import postgres
from odpredict.simulation import Simulator
from odpredict.site import DATABASE_VARIABLE, KINDS, Site

SETTINGS = """
[network]
timezone = "Europe/Berlin"
simulated = true
interval_minutes = 60
service_start = "06:00"
service_end = "23:00"
[forecast]
horizons = 2
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[ingest]
settle_seconds = 0
[training]
models = ["residual"]
residual = { members = 1, steps = 200 }
"""
FIRST_DAY = date(2024, 3, 11)  # the clocks change on 31 March
HISTORY = 28 * DAY
FAULT_HOURS = {
    "live feed stops": 5,
    "one station falls silent": 6,
    "garbled live file": 1,
    "worker down": 7,
    "nightly file a day late": 24,
    "weights damaged": 1,
    "PostgreSQL stops in a write": 1,
    "no retraining": 7 * 24,
}


class Month:
    def __init__(self, folder: Path, length: int, seed: int) -> None:
        (folder / "odpredict.toml").write_text(SETTINGS)
        self.site = Site.create(folder, "Europe/Berlin")
        self.clock, self.simulator = self.site.clock, Simulator(self.site.settings, stations=6, seed=seed)
        first, end = (self.clock.whole_day(day).start for day in (FIRST_DAY, FIRST_DAY + length * DAY))
        self.span, self.now = range(first, end), first
        self.issues = self.clock.issues(first, end)
        self.cards_until = FIRST_DAY - HISTORY
        # Each fault strikes twice, after the first day and before the last.
        chance, slots = random.Random(seed), self.clock.slots_per_day
        moments = [issue for issue in self.issues if first + slots <= issue < end - slots]
        self.faults = [
            (name, range(start, start + hours))
            for name, hours in FAULT_HOURS.items()
            for start in chance.sample(moments, 1 if name == "no retraining" else 2)
        ]

    def suffers(self, fault: str) -> bool:
        return any(name == fault and self.now in hours for name, hours in self.faults)

    def run(self) -> None:
        for kind in ("stations", "links", "counts"):
            self.simulator.write(kind, self.inbox(kind), FIRST_DAY - HISTORY, FIRST_DAY)
        nightly_due = retraining_due = False
        for interval in self.span:
            self.now, moment = interval, self.clock.start(interval)
            nightly_due |= moment.hour == 4
            retraining_due |= moment.hour == 4 and moment.weekday() == FIRST_DAY.weekday()
            self.deliver()
            if self.suffers("weights damaged"):
                self.sql(
                    "update odpredict_store.versions set weights = 'damaged' where model = 'residual' returning id"
                )
            if self.suffers("worker down"):
                continue
            if self.clock.is_issue(self.now):
                self.forecast()
            if nightly_due:
                self.night()
                nightly_due = False
            if retraining_due and not self.suffers("no retraining"):
                retrain(self.site, self.now)
                retraining_due = False

    def deliver(self) -> None:
        start, end = self.clock.start(self.now - 1), self.clock.start(self.now)
        counts = self.simulator.frame("counts", start, end)
        if self.suffers("one station falls silent"):
            counts = counts[counts["station"] != "S001"]
        if not self.suffers("live feed stops"):
            text = "<html>502 Bad Gateway</html>" if self.suffers("garbled live file") else counts.to_csv(index=False)
            self.inbox("counts").write_text(text)
        if end.hour == 4 and not self.suffers("nightly file a day late"):
            self.simulator.write("taps", self.inbox("taps"), self.cards_until, end.date())
            self.cards_until = end.date()

    def forecast(self) -> None:
        load_inbox(self.site, KINDS, live=True)
        if self.suffers("PostgreSQL stops in a write"):
            with suppress(DatabaseUnreachable), self.stopping_in_a_write():
                issue_forecast(self.site, self.now)
            postgres.start(self.site.folder)
        issue_forecast(self.site, self.now)
        if recently_missed(self.site):
            fill_missed(self.site)

    def night(self) -> None:
        load_inbox(self.site, KINDS)
        write_outlook(self.site, self.now)
        score_days(self.site)
        apply_retention(self.site)

    @contextmanager
    def stopping_in_a_write(self) -> Iterator[None]:
        write = publishing.write_published

        def write_and_stop(*arguments: object) -> None:
            write(*arguments)
            postgres.stop(self.site.folder)

        with patch.object(publishing, "write_published", write_and_stop):
            yield

    def inbox(self, kind: str) -> Path:
        return self.site.folder / "inbox" / kind / f"{self.now}.csv"

    def sql(self, query: str) -> list[tuple]:
        with self.site.database.connection() as connection:
            return connection.execute(query).fetchall()

    def report(self) -> int:
        """Returns how many intervals lack a forecast."""
        stations = len(self.simulator.network)
        whole = self.sql(
            f"""select interval_start from station_forecast where horizon = 1
                group by 1 having count(entries) = {stations}
                intersect select interval_start from od_forecast where horizon = 1"""
        )
        service = [self.clock.service(day) for day in days(FIRST_DAY, self.clock.day(self.span.stop))]
        due = {interval for day in service for interval in day}
        missing = sorted(due - {self.clock.interval(start) for (start,) in whole})
        print("Faults:", ", ".join(f"{name} x{n}" for name, n in Counter(name for name, _ in self.faults).items()))
        for mode, status, runs in self.sql(
            "select mode, status, count(*) from forecast_runs group by 1, 2 order by 1, 2"
        ):
            print(f"{runs:5} {mode} issues are {status}")
        errors = """select target, sqrt(avg(rmse ^ 2) filter (where published and model <> 'profile')),
                           sqrt(avg(rmse ^ 2) filter (where model = 'profile'))
                    from forecast_accuracy where horizon = 1 and mode = 'live' group by 1 order by 1"""
        for target, published, profile in self.sql(errors):
            print(f"RMSE of {target}: published models {published or float('nan'):.2f}, profile {profile:.2f}")
        print(f"Intervals without a forecast: {len(missing)} of {len(due)}", *map(self.clock.label, missing[:5]))
        return len(missing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, patch.dict("os.environ", {DATABASE_VARIABLE: ""}):
        try:
            month = Month(Path(folder), options.days, options.seed)
            with patch.object(Clock, "now", lambda clock: clock.start(month.now) + timedelta(seconds=10)):
                month.run()
            missing = month.report()
        finally:
            postgres.stop(Path(folder))
    print(f"{options.days} days took {time.monotonic() - began:.0f} s")
    sys.exit(1 if missing else 0)


if __name__ == "__main__":
    main()
