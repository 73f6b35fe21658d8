"""Time the read API against its SQL, the page's documents, and a scheduled forecast with many pages open.

    python -m benchmarks.serving                  372 stations and 50 pages
    python -m benchmarks.serving --rounds 0       without the scheduled forecasts, which take five minutes

The site is that of benchmarks.speed. Unless --minutes has models trained, it publishes the profile, whose forecast is
the quickest and so the easiest to delay.
"""

import argparse
import os
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import requests

from benchmarks.speed import command, flow_delay, report, running, seconds, simulated_site
from odpredict.domain.axes import Intervals
from odpredict.jobs.backfill import backfill_issues
from odpredict.jobs.outlook import write_outlook
from odpredict.runtime.logins import Logins
from odpredict.site import Site

PULSE_SECONDS = 3  # as in the page's source.js
ROUNDS = 15


def calls(site: Site) -> dict[str, tuple[str, str]]:
    """Each call's address, and the SQL that a user would write for the same rows."""
    clock = site.clock
    at, hour, day = (f"{clock.start(clock.interval(clock.now()) + step):%FT%R}" for step in (0, 12, 288))
    order = "order by interval_start"
    in_hour, in_day = (f"interval_start >= '{at}' and interval_start < '{end}'" for end in (hour, day))
    return {
        "the stations": ("stations?", "stations order by station_id"),
        "one station's next hour": (
            f"station_forecast?station=S001&from={at}&to={hour}",
            f"station_forecast where station = 'S001' and {in_hour} {order}",
        ),
        "every station's next hour": (
            f"station_forecast?from={at}&to={hour}&limit=5000",
            f"station_forecast where {in_hour} {order}, station",
        ),
        "one origin's trips": (
            f"od_forecast?origin=S001&interval_start={at}",
            f"od_forecast where origin = 'S001' and interval_start = '{at}' order by destination",
        ),
        "a page of 1,000 pairs": (
            f"od_forecast?from={at}",
            f"od_forecast where interval_start >= '{at}' {order}, origin, destination limit 1000",
        ),
        "every line's loads": (
            f"line_forecast?interval_start={at}",
            f"line_forecast where interval_start = '{at}' order by from_station, to_station",
        ),
        "one station's next day": (
            f"station_outlook?station=S001&from={at}&to={day}",
            f"station_outlook where station = 'S001' and {in_day} {order}",
        ),
    }


def client(logins: Logins) -> requests.Session:
    session = requests.Session()
    session.trust_env = False
    session.headers["Authorization"] = f"Bearer {logins.dashboard_token}"
    return session


def time_calls(site: Site, logins: Logins) -> None:
    """By turns, so that both meet the same machine. The SQL's rows are fetched, and the API's body is read."""
    with client(logins) as session, site.database.connection() as connection:
        connection.execute("analyze")
        for name, (path, rows) in calls(site).items():
            call = partial(session.get, f"{logins.dashboard_url}/api/v1/{path}")
            query = partial(lambda text: connection.execute(text).fetchall(), f"select * from {rows}")
            count = len(query())
            assert count and len(call().json()["rows"]) == count, name
            rounds = [(seconds(query), seconds(call)) for _ in range(ROUNDS)]
            sql, api = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
            verdict = "within" if api <= 2 * sql + 10 else "OVER"
            report(f"{name}, {count:,} rows", f"SQL {sql:.1f} ms, API {api:.1f} ms: {verdict} {2 * sql + 10:.1f}")


def time_documents(logins: Logins) -> None:
    with client(logins) as session:
        for name in ("now", "network", "station/0", "week", "trips/0", "trust"):
            fetch = partial(session.get, f"{logins.dashboard_url}/page/{name}")
            first, again = seconds(fetch), seconds(fetch)
            size = int(fetch().headers["Content-Length"])
            report(f"the page's {name}", f"{1000 * first:.0f} ms, then {1000 * again:.0f} ms; {size / 1000:.0f} kB")


@contextmanager
def open_pages(logins: Logins, count: int) -> Iterator[None]:
    """Each asks what a browser's page asks. The browsers themselves would be on other machines."""
    closed = threading.Event()

    def page(number: int) -> None:
        views = ["network"], ["network"], [f"station/{number}"], ["week", "network"], ["trust"]
        stamp = None
        closed.wait(PULSE_SECONDS * number / count)
        with client(logins) as session:
            while not closed.is_set():
                if stamp != (stamp := session.get(f"{logins.dashboard_url}/page/pulse").json()["stamp"]):
                    for name in ("now", *views[number % len(views)]):
                        session.get(f"{logins.dashboard_url}/page/{name}").raise_for_status()
                closed.wait(PULSE_SECONDS)

    pages = [threading.Thread(target=page, args=[number]) for number in range(count)]
    for each in pages:
        each.start()
    try:
        yield
        assert all(each.is_alive() for each in pages)
    finally:
        closed.set()
        for each in pages:
            each.join()


def time_forecasts(site: Site, logins: Logins, pages: int, rounds: int) -> None:
    alone, watched = [], []
    for _ in range(rounds):
        alone.append(flow_delay(site, logins))
        with open_pages(logins, pages):
            watched.append(flow_delay(site, logins))
    for name, delays in (("no page", alone), (f"{pages} pages", watched)):
        report(
            f"scheduled forecast, {name} open", f"{statistics.median(delays):.2f} s of", *(f"{d:.2f}" for d in delays)
        )
    report("later by", f"{statistics.median(watched) / statistics.median(alone) - 1:+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stations", type=int, default=372)
    parser.add_argument("--days", type=int, default=3, help="of history")
    parser.add_argument("--minutes", type=float, default=0, help="of training for each model")
    parser.add_argument("--pages", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5, help="of scheduled forecasts, with and without pages")
    options = parser.parse_args()
    for variable in [name for name in os.environ if name.startswith(("ODPREDICT_", "PREFECT_"))]:
        del os.environ[variable]
    with simulated_site(options.stations, options.days, options.minutes or 1, int(time.time())) as site:
        if options.minutes:
            command(site, "train")
        write_outlook(site, site.clock.interval(site.clock.now()))
        with running(site) as logins:
            now = site.clock.interval(site.clock.now())
            backfill_issues(site, Intervals(now - 5, now + 1))
            time_calls(site, logins)
            time_documents(logins)
            elapsed, _ = command(site, "report")
            report("report", f"{elapsed:.1f} s, {(site.folder / 'report.html').stat().st_size / 1e6:.1f} MB")
            if options.rounds:
                time_forecasts(site, logins, options.pages, options.rounds)


if __name__ == "__main__":
    main()
