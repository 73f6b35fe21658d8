"""The flow that issues each interval's forecast."""

import os
import time
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timedelta
from threading import Thread
from typing import TYPE_CHECKING

from prefect import State, flow, get_run_logger
from prefect.states import Completed

from odpredict.flows.common import (
    dated_name,
    give_way,
    inessential,
    open_site,
    progress_bars,
    scheduled_time,
    step,
    summarize,
)
from odpredict.ingest.inbox import load_inbox
from odpredict.runtime.prefect import alarms
from odpredict.runtime.prefect.names import SITE_ID_VARIABLE
from odpredict.site import Site
from odpredict.store.maintenance import claiming

if TYPE_CHECKING:
    from odpredict.jobs.forecast import WarmStart

LIVE_FILES_SECONDS = 30
PROMPT_START = timedelta(minutes=1)
# Prefect lets a run begin this early. One that asks sooner waits whole seconds, and so may begin as much too late.
HEAD_START = timedelta(seconds=0.5)


@flow(name="forecast", flow_run_name=dated_name)
def forecast(at: str | None = None) -> State | None:
    """Load live files from the inbox, issue the forecast that is due, and then fill in any that were missed.

    Args:
        at: An earlier issue to make instead, in the site's local time, like 2024-03-04T07:30.
    """
    site, scheduled = open_site(), scheduled_time()
    clock = site.clock
    issue = clock.issue_at(at) if at else clock.interval(scheduled)
    if not clock.is_issue(issue):
        return Completed(name="Skipped", message="No forecast is due outside service hours.")
    if not (at or clock.is_current(issue) or clock.now() - scheduled < PROMPT_START):
        return Completed(name="Skipped", message="Its interval is over. The current run fills it in.")

    from odpredict.jobs.forecast import issue_forecast

    _sleep_until(site, scheduled)
    # A slow load goes on beside the forecast and serves the next one. One that hangs ends with this process.
    loading = Thread(target=copy_context().run, args=(_load_live_files, site), daemon=True)
    loading.start()
    loading.join(LIVE_FILES_SECONDS)
    issued = step("issue the forecast", issue_forecast, site, issue, warm_start=WARM_START)
    assert issued is not None
    run = issued.run
    if clock.is_current(issue):
        alarms.announce_forecast(site, issue, run.reason)
        with inessential("ping the heartbeat"):
            alarms.ping_heartbeat()
    outcome = f"is {run.status}{f': {run.reason}' if run.reason else ''}" if issued.written else "was issued already"
    busiest = [(name, round(entries)) for name, entries in issued.busiest]
    summarize(site, f"The forecast of {clock.label(issue)} {outcome}.", ("busiest stations", "entries"), busiest)
    loading.join(clock.seconds)
    _fill_missed(site)
    return None


def _load_live_files(site: Site) -> None:
    with inessential("load the live files"):
        for report in load_inbox(site, live=True):
            get_run_logger().info("%s", report)


def _fill_missed(site: Site) -> None:
    from odpredict.jobs.backfill import fill_missed, recently_missed

    with inessential("fill in missed issues"):
        if recently_missed(site):
            with claiming(site.database, "a run is filling missed issues") as is_ours:
                if is_ours:
                    give_way()
                    tally = step("fill in missed issues", fill_missed, site, progress_bars())
                    get_run_logger().info("Missed issues: %s.", tally)


def _warm_up() -> "WarmStart | None":
    """A worker starts the process early, so all but the newest counts are read before the scheduled time."""
    with suppress(Exception):  # the run itself reports whatever is wrong
        site = Site.deployed(os.environ[SITE_ID_VARIABLE])
        if (scheduled := scheduled_time()) > site.clock.now():
            from odpredict.jobs.forecast import warm_up

            warm_start = warm_up(site, site.clock.interval(scheduled))
            _sleep_until(site, scheduled - HEAD_START)
            return warm_start
    return None


def _sleep_until(site: Site, moment: datetime) -> None:
    time.sleep(max((moment - site.clock.now()).total_seconds(), 0))


WARM_START = _warm_up() if "PREFECT__FLOW_RUN_ID" in os.environ else None
