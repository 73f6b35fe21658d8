"""Time every job on simulated networks, beside what it is compared with.

    python -m benchmarks.speed                          20, 80 and 372 stations
    python -m benchmarks.speed --stations 372 --days 56 --minutes 20

Intervals are 5 minutes from 06:00 to 23:00, with 6 horizons, live gate counts and nightly trips. Loading has its
own benchmark.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
import psutil
import requests

from benchmarks.sites import temporary_site
from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY, days
from odpredict.domain.runs import Mode, Run, Task
from odpredict.ensemble.forecast import Forecast, forecast
from odpredict.ingest import load_file
from odpredict.jobs.forecast import issuer, warm_up
from odpredict.jobs.publish import publish
from odpredict.models.base import Request
from odpredict.runtime.local.processes import are_free
from odpredict.runtime.logins import Logins, site_logins
from odpredict.runtime.postgres.cluster import Cluster
from odpredict.simulation import Simulator
from odpredict.site import Site
from odpredict.store.database import scalar

TRIPS_A_STATION = 4_500_000 // 372
NOW = datetime.now(UTC)
ZONE = f"Etc/GMT{NOW.hour - 12:+d}"  # where it is noon, so that a live forecast is due
TIMED_DAY = NOW.date() - DAY  # the day of the timed issues; the one after it is under way
SETTINGS = {
    "network": {"timezone": ZONE, "interval_minutes": 5, "service_start": "06:00", "service_end": "23:00"},
    "forecast": {"horizons": 6},
    "feeds": {"counts_delay_minutes": 0},
}
QUERIES = {
    "select 1": "select 1",
    "one pair over a day": f"""select interval_start, trips from od_forecast
        where origin = 'S001' and destination = 'S002'
          and interval_start >= '{TIMED_DAY}' and interval_start < '{TIMED_DAY + DAY}'""",
    "top 20 pairs": f"""select origin, destination, trips from od_forecast
        where interval_start = '{TIMED_DAY} 08:00' order by trips desc limit 20""",
    "every station's next hour": f"""select * from station_forecast
        where interval_start >= '{TIMED_DAY} 08:00' and interval_start < '{TIMED_DAY} 09:00'""",
}

COPY_ISSUE = """
    with copies as (
        insert into odpredict_store.slices
            (shelf, target, outlook, interval_start, issued_at, horizon, model, published, status)
        select shelf, target, outlook, interval_start + (at - issued_at), at, horizon, model, published, status
        from odpredict_store.slices, unnest(%(times)s::timestamptz[]) at
        where issued_at = %(source)s and not outlook and published and target <> 'sections' and horizon <= %(horizons)s
        on conflict do nothing returning *),
    pairs as (
        select c.id as copy, s.id as source from copies c
        join odpredict_store.slices s using (target, horizon, model, outlook) where s.issued_at = %(source)s),
    od as (
        insert into odpredict_store.od_rows
        select copy, r.shelf, origin, trips, p10, p90 from pairs join odpredict_store.od_rows r on r.slice = source)
    insert into odpredict_store.station_rows
    select copy, entries, exits, entries_p10, entries_p90, exits_p10, exits_p90, usual_entries, usual_exits
    from pairs join odpredict_store.station_rows on slice = source"""


def report(what: str, *figures: str) -> None:
    print(f"  {what:46}", *figures, flush=True)


def median_seconds(work: Callable[[], object], runs: int = 7) -> float:
    return statistics.median(seconds(work) for _ in range(runs))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(site: Site, *words: str, may_fail: bool = False) -> tuple[float, float]:
    """The seconds and the peak GB of one command."""
    # A forked child would start with this process's own peak, so a small launcher stands between.
    launcher = "import resource as r, subprocess as s, sys, time; t = time.perf_counter();" + (
        "c = s.call(sys.argv[1:], stdout=s.DEVNULL);"
        "print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1e6); sys.exit(c)"
    )
    done = subprocess.run(
        [sys.executable, "-c", launcher, sys.executable, *words], cwd=site.folder, capture_output=True, text=True
    )
    if done.returncode and not may_fail:
        raise SystemExit(done.stderr)
    elapsed, peak = map(float, done.stdout.split())
    return elapsed, peak


def command(site: Site, *words: str) -> tuple[float, float]:
    return run(site, "-m", "odpredict", *words, may_fail=words[0] == "status")


def processor_seconds(site: Site) -> float:
    """Of this process, its finished commands and the database server, so far."""
    server = psutil.Process(int(Cluster(site.folder).pid_file.read_text().split()[0]))
    return sum(os.times()[:4]) + sum(server.cpu_times()[:4]) + sum(map(_own_seconds, server.children()))


def _own_seconds(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return sum(process.cpu_times()[:2])
    return 0


def time_command(site: Site, *words: str, label: str = "") -> float:
    """Reports what it took, and returns its processor seconds."""
    before = processor_seconds(site)
    elapsed, peak = command(site, *words)
    spent = processor_seconds(site) - before
    report(label or words[0], f"{elapsed:.1f} s, {spent:.1f} processor s, {peak:.2f} GB")
    return spent


@contextmanager
def simulated_site(stations: int, history_days: int, minutes: float, seed: int) -> Iterator[Site]:
    with temporary_site(SETTINGS | {"training": {"max_minutes": minutes}}) as site:
        simulator = Simulator(site.settings, stations, min(stations, 372) * TRIPS_A_STATION, seed)
        for kind in ("stations", "links"):
            load_file(site, kind, simulator.write(kind, site.folder / "file.parquet"))
        for day in days(TIMED_DAY - history_days * DAY, TIMED_DAY + 2 * DAY):
            for kind in ("trips", "counts", "weather"):
                load_file(site, kind, simulator.write(kind, site.folder / "file.parquet", day))
        yield site


def time_forecasts(site: Site, issues: int) -> np.ndarray:
    """The processor seconds of one forecast and of a backfill. Every model runs, whether or not it was accepted."""
    time_command(site, "train", "--until", str(TIMED_DAY))
    with site.database.connection() as connection:
        models = "update odpredict_store.versions set accepted = true where not config ? 'failure' returning model"
        report("models", *sorted({model for (model,) in connection.execute(models)}))
    single = time_command(site, "forecast", "--at", f"{TIMED_DAY}T08:00")
    first, before = site.clock.issue_at(f"{TIMED_DAY}T08:05"), _forecast_bytes(site)
    start, end = (site.clock.start(issue).isoformat() for issue in (first, first + issues))
    backfill = time_command(site, "backfill", "--from", start, "--to", end, label=f"backfill of {issues} issues")
    report("disk, an issue", f"{(_forecast_bytes(site) - before) / issues / 1e6:.2f} MB")
    return np.array([single, backfill])


def time_jobs(site: Site) -> None:
    time_command(site, "score")
    time_command(site, "report", "--at", f"{TIMED_DAY}T08:00", "--output", "report.html")
    report("its size", f"{(site.folder / 'report.html').stat().st_size / 1e6:.1f} MB")
    time_command(site, "outlook", "--at", f"{TIMED_DAY}T04:00")


def _forecast_bytes(site: Site) -> int:
    size = """select sum(pg_total_relation_size(relid))::bigint from pg_stat_user_tables
              where relname ~ '^(od_rows_|station_rows|section_rows|slices)'"""
    with site.database.connection() as connection:
        return scalar(connection, size)


def time_one_issue(site: Site) -> None:
    """From a process that is warmed up, as a scheduled run is, to the commit of the published forecast."""
    issue = site.clock.issue_at(f"{TIMED_DAY}T08:00")
    started, warm_start = time.perf_counter(), warm_up(site, issue)
    report("warm up, before the scheduled time", f"{time.perf_counter() - started:.1f} s")

    def commit() -> Forecast:
        with issuer(site, Intervals(issue, issue + 1), warm_start) as one:
            result = forecast(one.first, one.versions.in_use(one.reading, issue).versions, Request.next(one.first))
            alone = replace(result, members=dict)  # the other models come after the commit
            publish(one.writing, site, Run(Task.NEXT, issue, Mode.BACKFILL, site.clock.now()), [alone])
        return result

    report("read, forecast and commit", f"{median_seconds(commit):.3f} s")
    unrounded = commit().od
    with site.database.connection() as connection:
        total = "select sum(trips::float8) from od_forecast_history where published and issued_at = %s"
        stored = scalar(connection, total, [site.clock.start(issue)])
    assert unrounded
    report("stored sum against the unrounded", f"{stored / np.nansum(unrounded.mean, dtype=float) - 1:+.5%}")


@contextmanager
def running(site: Site) -> Iterator[Logins]:
    """Under `up`, without the forecast's own schedule."""
    command(site, "up", "--detach", "--port", str(next(filter(are_free, range(24200, 24400)))))
    try:
        logins = site_logins(site.folder)
        deployment = prefect(logins, "GET", f"deployments/name/forecast/{site.name}").json()
        for schedule in deployment["schedules"]:
            prefect(logins, "DELETE", f"deployments/{deployment['id']}/schedules/{schedule['id']}")
        yield logins
    finally:
        command(site, "down")


def prefect(logins: Logins, method: str, path: str, body: object = None) -> requests.Response:
    name, _, password = (logins.prefect_auth_string or "").partition(":")
    reply = requests.request(method, f"{logins.prefect_api_url}/{path}", json=body, auth=(name, password), timeout=30)
    reply.raise_for_status()
    return reply


def flow_delay(site: Site, logins: Logins) -> float:
    """Through a real server and worker, from a run's scheduled time to the commit of its published forecast."""
    deployment = prefect(logins, "GET", f"deployments/name/forecast/{site.name}").json()
    scheduled = datetime.now(UTC) + timedelta(seconds=25)
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": scheduled.isoformat()}}
    prefect(logins, "POST", f"deployments/{deployment['id']}/create_flow_run", {"state": state})
    time.sleep(20)
    with site.database.connection() as connection:
        # As a backfill's, it gives way to the new one. Open pages can still show it meanwhile.
        connection.execute("update odpredict_store.runs set mode = 'backfill' where task = 'next'")
        time.sleep(4)
        while not scalar(connection, "select count(*) from odpredict.forecast_runs where mode = 'live'"):
            if datetime.now(UTC) > scheduled + timedelta(minutes=2):
                raise SystemExit("The scheduled forecast did not arrive.")
            time.sleep(0.01)
    return (datetime.now(UTC) - scheduled).total_seconds()


def time_flow_run(site: Site) -> None:
    with running(site) as logins:
        delays = [flow_delay(site, logins) for _ in range(3)]
    report("flow run, from its scheduled time", f"{statistics.median(delays):.2f} s, of {np.round(delays, 2)}")


def time_queries(site: Site) -> None:
    one_day = _query_times(site, days(TIMED_DAY, TIMED_DAY + DAY), horizons=6)
    # 54 days of one horizon are nine times the rows of one day of six.
    ten_days = _query_times(site, days(TIMED_DAY - 54 * DAY, TIMED_DAY), horizons=1)
    for name in QUERIES:
        report(f"SQL: {name}", f"{one_day[name]:.1f} ms; {ten_days[name]:.1f} ms with 10 times the history")


def _query_times(site: Site, added: Iterable[date], horizons: int) -> dict[str, float]:
    """In milliseconds. History is made by copying one issue's rows, since only its size matters."""
    source = site.clock.parse(f"{TIMED_DAY}T08:00")
    with site.database.connection() as connection:
        for day in added:
            times = [site.clock.start(interval) for interval in site.clock.service(day)]
            connection.execute(COPY_ISSUE, {"times": times, "source": source, "horizons": horizons})
        connection.execute("analyze")
        return {
            name: 1000 * median_seconds(lambda text=query: connection.execute(text, prepare=False).fetchall(), 15)
            for name, query in QUERIES.items()
        }


def time_start_up(site: Site) -> None:
    pandas = statistics.median(run(site, "-c", "import pandas")[0] for _ in range(5))
    for words in (["--help"], ["status"], ["sql", "select 1"]):
        elapsed = statistics.median(command(site, *words)[0] for _ in range(5))
        report(f"odpredict {words[0]}", f"{elapsed:.2f} s, {elapsed / pandas:.1f} times importing pandas")


def main() -> None:
    parts = {"jobs": time_jobs, "issue": time_one_issue, "start": time_start_up, "queries": time_queries}
    parts["flow"] = time_flow_run
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stations", type=int, nargs="+", default=[20, 80, 372])
    parser.add_argument("--days", type=int, default=14, help="of history")
    parser.add_argument("--minutes", type=float, default=0.5, help="of training for each model")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="default: one that nothing was tuned on")
    parser.add_argument("--issues", type=int, default=24, help="in the backfill")
    parser.add_argument("--skip", nargs="+", choices=list(parts), default=[])
    options, spent = parser.parse_args(), {}
    for stations in options.stations:
        print(f"{stations} stations, {options.days} days, seed {options.seed}", flush=True)
        with simulated_site(stations, options.days, options.minutes, options.seed) as site:
            spent[stations] = time_forecasts(site, options.issues)
            for name, part in parts.items():
                if name not in options.skip:
                    part(site)
    for small, large in pairwise(spent):
        single, backfill = spent[large] / spent[small]
        print(
            f"From {small} to {large} stations the pairs grow {(large / small) ** 2:.1f} times, "
            f"a forecast's processor time {single:.1f} times and a backfill's {backfill:.1f} times."
        )


if __name__ == "__main__":
    main()
