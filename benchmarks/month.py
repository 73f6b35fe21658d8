"""A simulated month or year of operation, with injected faults, bad values, a move and a restore.

    python benchmarks/month.py [--days 35] [--service-hours 14] [--retrain-weeks 1] [--seed 0]

It fails if an interval is left without a forecast, a wrong forecast is published as ok, a night's taps are lost, or the
last week's forecasts cost more than 1.2 times the second's. Those two weeks have no faults. They are run in turns, the
second from a copy of the site, so that both meet the same load on the machine.

The jobs are the real ones on a real PostgreSQL, called in the order of their flows. Only the clocks are made to run
fast, the site's and the server's. Prefect is left out: tests/runtime/test_prefect.py covers its part.
"""

import argparse
import copy
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd

from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.runs import Status
from odpredict.errors import DatabaseUnreachable
from odpredict.ingest.cards import KEY_VARIABLE
from odpredict.ingest.inbox import load_inbox
from odpredict.jobs import publish
from odpredict.jobs.backfill import fill_missed, recently_missed
from odpredict.jobs.backup import back_up
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.restore import restore
from odpredict.jobs.retention import apply_retention
from odpredict.jobs.score import score_days
from odpredict.jobs.train import retrain
from odpredict.runtime import postgres
from odpredict.settings import read_settings
from odpredict.simulation import Simulator
from odpredict.site import DATABASE_VARIABLE, KINDS, Site
from odpredict.store.database import Database

SETTINGS = """
[network]
name = "month"
timezone = "Europe/Berlin"
simulated = true
interval_minutes = 60
service_start = "06:00"
service_end = "%02d:00"
[forecast]
horizons = 2
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[ingest]
settle_seconds = 0
[training]
models = ["residual", "almanac"]
residual = { members = 1, steps = 100 }
"""
STATIONS = 5
FIRST_DAY = date(2024, 3, 11)  # a Monday; the clocks change on 31 March and 27 October
WEEK, HISTORY = 7 * DAY, 28 * DAY
NIGHT_HOUR, DISASTER_HOUR = 4, 10
MOST_GROWTH = 1.2
SHOWN = 40
# A station's forecast is wrong if it is off by this factor, with PADDING passengers added to it and to the truth.
WRONG_FACTOR, PADDING = 1.6, 50


class Fault(Enum):
    """Each value is a description, and the hours that it lasts."""

    FEED_STOPS = "live feed stops", 5
    SILENT_STATION = "one station falls silent", 6
    GARBLED_FILE = "garbled live file", 1
    WORKER_DOWN = "worker down", 7
    LATE_TAPS = "nightly file a day late", 24
    DAMAGED_WEIGHTS = "weights damaged", 1
    STOP_IN_A_WRITE = "PostgreSQL stops in a write", 1
    NO_RETRAINING = "no retraining", 7 * 24
    HUGE_COUNT = "one count of 999999", 1
    CUMULATIVE_DAY = "a day of cumulative counters", 24
    DOUBLED_DAY = "a doubled day", 24
    UTC_DAY = "a day stamped in UTC", 24


WHOLE_DAY_FAULTS = Fault.CUMULATIVE_DAY, Fault.DOUBLED_DAY, Fault.UTC_DAY


class Published(NamedTuple):
    """A station's forecast at horizon 1."""

    entries: float
    status: Status
    reason: str | None


class Operation:
    """A site, its feeds and its faults, an hour at a time."""

    moment: datetime  # of whichever operation had the last turn

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        folder.mkdir()
        (folder / "odpredict.toml").write_text(SETTINGS % (6 + options.service_hours))
        settings = read_settings(folder)
        self.clock, self.simulator = Clock(settings), Simulator(settings, STATIONS, seed=options.seed)
        self.end_day, self.now = FIRST_DAY + options.days * DAY, self.clock.whole_day(FIRST_DAY).start
        self.start_server(folder)
        self.site = Site.create(folder, settings.network.timezone)
        for kind in ("stations", "links", "counts"):
            self.simulator.write(kind, self.inbox(kind), FIRST_DAY - HISTORY, FIRST_DAY)
        self.cards_until = FIRST_DAY - HISTORY
        self.nightly_due = self.retraining_due = self.needs_new_weights = False
        self.retrain_every = options.retrain_weeks * WEEK
        self.seconds: list[float] = []  # of each live forecast, with its look into the inbox
        self.published: dict[tuple[datetime, str], Published] = {}
        self.with_od: set[datetime] = set()
        self._plan(random.Random(options.seed), list(days(FIRST_DAY + 2 * WEEK, self.end_day - WEEK - 2 * DAY)))

    def _plan(self, chance: random.Random, open_days: list[date]) -> None:
        """Each fault strikes about once in two months."""
        self.faults = []
        for fault in list(Fault) * (1 + len(open_days) // 60):
            day = chance.choice(open_days)
            hours = self.clock.whole_day(day)[:1] if fault in WHOLE_DAY_FAULTS else self.clock.service(day)
            start = chance.choice(hours)
            self.faults.append((fault, range(start, start + fault.value[1])))
        self.move_day, self.restore_day = open_days[len(open_days) // 3], open_days[2 * len(open_days) // 3]

    def suffers(self, fault: Fault) -> bool:
        return any(each == fault and self.now in hours for each, hours in self.faults)

    def faults_before(self, interval: int) -> list[str]:
        """Those that last at that time, or ended in the day before. Without retraining nothing is amiss."""
        recent = (fault for fault, hours in self.faults if hours.start <= interval <= hours.stop + 24)
        return [fault.value[0] for fault in recent if fault != Fault.NO_RETRAINING]

    def run_an_hour(self) -> None:
        self.set_clocks(self.site.database)
        moment = self.clock.start(self.now)
        self.nightly_due |= moment.hour == NIGHT_HOUR
        self.retraining_due |= moment.hour == NIGHT_HOUR and not (moment.date() - FIRST_DAY) % self.retrain_every
        if (moment.date(), moment.hour) == (self.move_day, DISASTER_HOUR):
            self.move()
        if (moment.date(), moment.hour) == (self.restore_day, NIGHT_HOUR + 1):
            back_up(self.site, self.site.folder.with_name("backup.zip"))
        if (moment.date(), moment.hour) == (self.restore_day, DISASTER_HOUR):
            self.restore_elsewhere()
        self.deliver()
        if self.suffers(Fault.DAMAGED_WEIGHTS):
            self.sql("update odpredict_store.versions set weights = 'damaged' where model = 'residual' returning id")
            self.needs_new_weights = True
        if not self.suffers(Fault.WORKER_DOWN):
            self.work()
        self.now += 1

    def work(self) -> None:
        if self.clock.is_issue(self.now):
            self.forecast()
        if self.nightly_due:
            self.night()
            self.nightly_due = False
            if self.needs_new_weights:  # an operator answers the alarm
                retrain(self.site, self.now)
                self.needs_new_weights = False
        if self.retraining_due and not self.suffers(Fault.NO_RETRAINING):
            retrain(self.site, self.now)
            self.retraining_due = False

    def deliver(self) -> None:
        start, end = self.clock.start(self.now - 1), self.clock.start(self.now)
        is_running = self.clock.in_service(self.now - 1) or self.clock.in_service(self.now - 2)
        if is_running and not self.suffers(Fault.FEED_STOPS):
            garbled = "<html>502 Bad Gateway</html>" * self.suffers(Fault.GARBLED_FILE)
            self.inbox("counts").write_text(garbled or self.counts(start, end).to_csv(index=False))
        if end.hour == NIGHT_HOUR and not self.suffers(Fault.LATE_TAPS):
            self.simulator.write("taps", self.inbox("taps"), self.cards_until, end.date())
            self.cards_until = end.date()

    def counts(self, start: datetime, end: datetime) -> pd.DataFrame:
        counts, values = self.simulator.frame("counts", start, end), ["entries", "exits"]
        if self.suffers(Fault.CUMULATIVE_DAY):
            so_far = self.simulator.frame("counts", start.date(), end)
            counts[values] = so_far.groupby("station", observed=True)[values].sum().to_numpy()
        if self.suffers(Fault.DOUBLED_DAY):
            counts[values] *= 2
        if self.suffers(Fault.HUGE_COUNT):
            counts.loc[counts["station"] == "S002", "entries"] = 999_999
        if self.suffers(Fault.UTC_DAY):
            for column in ("interval_start", "interval_end"):
                counts[column] = counts[column].dt.tz_convert(None)
        return counts[counts["station"] != "S001"] if self.suffers(Fault.SILENT_STATION) else counts

    def forecast(self) -> None:
        began = time.perf_counter()
        load_inbox(self.site, KINDS, live=True)
        if self.suffers(Fault.STOP_IN_A_WRITE):
            stopping = patch.object(publish, "publish_alerts", lambda *_: postgres.stop(self.site.folder))
            with suppress(DatabaseUnreachable), stopping:
                issue_forecast(self.site, self.now)
            postgres.start(self.site.folder)
        issue_forecast(self.site, self.now)
        if recently_missed(self.site):
            fill_missed(self.site)
        self.seconds.append(time.perf_counter() - began)

    def night(self) -> None:
        load_inbox(self.site, KINDS)
        write_outlook(self.site, self.now)
        score_days(self.site)
        apply_retention(self.site)

    def move(self) -> None:
        postgres.stop(self.site.folder)
        self.site = Site.load(self.site.folder.rename(self.site.folder.with_name("moved")))

    def restore_elsewhere(self) -> None:
        """From this morning's backup, without the card key, and with a copy of the inbox whose times are all new."""
        postgres.stop(self.site.folder)
        folder = self.site.folder.with_name("restored")
        shutil.copytree(self.site.folder / "inbox", folder / "inbox", copy_function=shutil.copy)
        self.start_server(folder)
        restore(folder, folder.with_name("backup.zip"))
        self.site = Site.load(folder)

    def twin(self) -> "Operation":
        """A copy of the site as it is now, which goes on by itself."""
        postgres.stop(self.site.folder)
        twin, folder = copy.copy(self), self.site.folder.with_name("twin")
        subprocess.run(["cp", "-a", self.site.folder, folder], check=True)  # with the server's files' owner
        self.site, twin.site, twin.seconds = Site.load(self.site.folder), Site.load(folder), []
        return twin

    def start_server(self, folder: Path) -> None:
        """A new one, whose now() and clock_timestamp() can be set, so that forecasts and card hashes expire."""
        database = Database(postgres.start(folder, create=True))
        with database.connection() as connection:
            connection.execute("alter function now rename to real_now")
            connection.execute("alter function clock_timestamp rename to real_clock_timestamp")
        self.set_clocks(database)

    def set_clocks(self, database: Database) -> None:
        Operation.moment = self.clock.start(self.now) + timedelta(seconds=10)
        ahead = f"interval '{Operation.moment.timestamp() - time.time()} seconds'"
        with database.connection() as connection:
            for name, volatility in (("now", "stable"), ("clock_timestamp", "volatile")):
                connection.execute(
                    f"""create or replace function pg_catalog.{name}() returns timestamptz
                        {volatility} parallel safe return real_{name}() + {ahead}"""
                )

    def note_what_was_published(self) -> None:
        """Before it expires."""
        recent = "horizon = 1 and interval_start > now() - interval '10 days'"
        for start, station, *rest in self.sql(
            f"""select interval_start, station, entries, forecast.status, reason
                from station_forecast forecast join forecast_runs using (issued_at)
                where {recent} and entries is not null"""
        ):
            self.published[pd.Timestamp(start).tz_convert("UTC"), station] = Published(*rest)
        starts = self.sql(f"select distinct interval_start from od_forecast where {recent}")
        self.with_od |= {pd.Timestamp(start).tz_convert("UTC") for (start,) in starts}

    def inbox(self, kind: str) -> Path:
        return self.site.folder / "inbox" / kind / f"{self.now}.csv"

    def sql(self, query: str) -> list[tuple]:
        with self.site.database.connection() as connection:
            return connection.execute(query).fetchall()


def run(operation: Operation) -> tuple[list[float], list[float]]:
    """Returns the seconds of the second week's forecasts, and of the last week's."""
    clock, began = operation.clock, time.monotonic()
    for day in days(FIRST_DAY, operation.end_day - WEEK):
        if day == FIRST_DAY + WEEK:
            twin = operation.twin()
        for _ in clock.whole_day(day):
            operation.run_an_hour()
        if day.weekday() == 6:
            operation.note_what_was_published()
            cost, operation.seconds = 1000 * median(operation.seconds or [0]), []
            print(
                f"{day}, after {time.monotonic() - began:.0f} s: {cost:.0f} ms a forecast", file=sys.stderr, flush=True
            )
    operation.note_what_was_published()
    operation.seconds = []
    while operation.now < clock.whole_day(operation.end_day).start:
        twin.run_an_hour()
        operation.run_an_hour()
    operation.note_what_was_published()
    return twin.seconds, operation.seconds


def outcomes_of(operation: Operation) -> pd.DataFrame:
    """For each station and interval of service: the true entries, what was published, and the mean of all like days."""
    clock, simulator = operation.clock, operation.simulator
    rows = simulator.frame("counts", FIRST_DAY, operation.end_day).rename(columns={"entries": "truth"})
    rows["interval"] = [clock.interval(start) for start in rows.interval_start]
    rows = rows[rows.interval.map(clock.in_service)].reset_index()
    starts, lacking = rows.interval_start.dt.tz_convert("UTC"), (None,) * len(Published._fields)
    published = [operation.published.get(key, lacking) for key in zip(starts, rows.station, strict=True)]
    like = [rows.station, rows.interval_start.dt.hour, rows.interval_start.dt.date.map(simulator.calendar.type)]
    return rows.join(pd.DataFrame(published, columns=Published._fields)).assign(
        has_od=starts.isin(operation.with_od), usual=rows.groupby(like, observed=True).truth.transform("mean")
    )


def report_degraded(operation: Operation, outcomes: pd.DataFrame) -> None:
    degraded = outcomes[outcomes.status == Status.DEGRADED].drop_duplicates("interval")
    causes, unexplained = Counter(), []
    for row in degraded.itertuples():
        causes.update({re.sub(r"(\d[-\d: ]*)?\d", "#", cause) for cause in row.reason.split("; ")})
        if not operation.faults_before(row.interval):
            unexplained.append(f"\n  {operation.clock.label(row.interval)}: {row.reason}")
    print(f"Degraded intervals: {len(degraded)}", *(f"\n  {count} x {cause}" for cause, count in causes.most_common()))
    print(f"Of those, with no fault in the day before: {len(unexplained)}", *unexplained[:SHOWN])


def report_wrong(operation: Operation, outcomes: pd.DataFrame) -> int:
    """Each comes with what tells a fault's doing from the simulator's chance. The site is not told the weather."""
    ratio = (outcomes.entries + PADDING) / (outcomes.truth + PADDING)
    wrong = outcomes[(outcomes.status == Status.OK) & ~ratio.between(1 / WRONG_FACTOR, WRONG_FACTOR, "neither")]
    print(f"Wrong forecasts published as ok: {len(wrong)} of {(outcomes.status == Status.OK).sum()}")
    for row in wrong[:SHOWN].itertuples():
        [rain] = operation.simulator.frame("weather", row.interval_start, row.interval_end).precipitation_mm
        print(
            f"  {operation.clock.label(row.interval)} {row.station}: {row.entries:.0f} for {row.truth}. Like days have "
            f"{row.usual:.0f}; rain: {rain} mm; faults: {', '.join(operation.faults_before(row.interval)) or 'none'}"
        )
    return len(wrong)


def report(operation: Operation, second_week: list[float], last_week: list[float]) -> bool:
    """Returns whether all is well."""
    clock, struck = operation.clock, Counter(fault.value[0] for fault, _ in operation.faults)
    print("Faults:", ", ".join(f"{name} x{times}" for name, times in struck.items()))
    print(f"Moved on {operation.move_day}, and restored without the card key on {operation.restore_day}")
    errors = """select target, sqrt(avg(rmse ^ 2) filter (where published and model <> 'profile')),
                       sqrt(avg(rmse ^ 2) filter (where model = 'profile'))
                from forecast_accuracy where horizon = 1 and mode = 'live' group by 1 order by 1"""
    for target, published, profile in operation.sql(errors):
        print(f"RMSE of {target}: published models {published or float('nan'):.2f}, profile {profile:.2f}")

    outcomes = outcomes_of(operation)
    missing = sorted(set(outcomes.interval[outcomes.status.isna() | ~outcomes.has_od]))
    print(
        f"Intervals without a forecast: {len(missing)} of {outcomes.interval.nunique()}", *map(clock.label, missing[:5])
    )
    report_degraded(operation, outcomes)
    wrong = report_wrong(operation, outcomes)
    with_trips = {day for (day,) in operation.sql("select distinct interval_start::date from od_actual")}
    lost = sorted(set(days(FIRST_DAY, operation.end_day - DAY)) - with_trips)
    growth = median(last_week) / median(second_week)
    print(f"Days whose taps were lost: {len(lost)}", *lost[:5])
    print(
        f"A median forecast took {1000 * median(second_week):.0f} ms in the second week and "
        f"{1000 * median(last_week):.0f} ms in the last: {growth:.2f} times"
    )
    return not (missing or wrong or lost) and growth <= MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=35, help="at least 28")
    parser.add_argument("--service-hours", type=int, default=14, choices=range(4, 18), help="from 06:00")
    parser.add_argument("--retrain-weeks", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options, began = parser.parse_args(), time.monotonic()
    if options.days < 28:
        parser.error("--days must be at least 28")
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict("os.environ", {DATABASE_VARIABLE: "", KEY_VARIABLE: ""}),
        patch.object(Clock, "now", lambda clock: Operation.moment),
    ):
        try:
            operation = Operation(Path(folder, "first"), options)
            is_well = report(operation, *run(operation))
        finally:
            for site in filter(Path.is_dir, Path(folder).iterdir()):
                postgres.stop(site)
    print(f"{options.days} days took {time.monotonic() - began:.0f} s")
    sys.exit(0 if is_well else 1)


if __name__ == "__main__":
    main()
