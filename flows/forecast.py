"""The flow that issues each interval's forecast."""

import time
from contextvars import copy_context
from datetime import datetime, timedelta
from threading import Thread

from prefect import State, flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed

from odpredict.flows.common import (
    dated_name,
    inessential,
    lower_priority,
    open_site,
    progress_bars,
    refusing_bad_forms,
    step,
    summarize,
)
from odpredict.ingest.inbox import load_inbox
from odpredict.runtime.prefect import alarms
from odpredict.runtime.prefect.flow_runs import schedule_extra_service
from odpredict.site import Site

LIVE_FILES_SECONDS = 30
PROMPT_START = timedelta(minutes=1)


@flow(name="forecast", flow_run_name=dated_name)
@refusing_bad_forms
def forecast(at: str | None = None) -> State | None:
    """Load live files from the inbox, issue the forecast that is due, and then fill in any that were missed.

    Args:
        at: An earlier issue to make instead, in the site's local time, like 2024-03-04T07:30.
    """
    site, scheduled = open_site(), flow_run.scheduled_start_time
    clock = site.clock
    issue = clock.issue_at(at) if at else clock.interval(scheduled)
    if not clock.is_issue(issue):
        alarms.announce_early_close(site, issue)
        return Completed(name="Skipped", message="No forecast is due outside service hours.")
    if not (at or clock.is_current(issue) or clock.now() - scheduled < PROMPT_START):
        return Completed(name="Skipped", message="Its interval is over. The current run fills it in.")

    from odpredict.jobs.forecast import issue_forecast, warm_up

    warm_start = None
    if clock.now() < scheduled:  # `odpredict worker` starts the run early
        with inessential("warm up"):
            warm_start = step("warm up", warm_up, site, issue)
    # A slow load goes on beside the forecast and serves the next one. One that hangs ends with this process.
    loading = Thread(target=copy_context().run, args=(_load_live_files, site, scheduled), daemon=True)
    loading.start()
    time.sleep(max((scheduled - clock.now()).total_seconds(), 0))
    loading.join(LIVE_FILES_SECONDS)
    issued = step("issue the forecast", issue_forecast, site, issue, warm_start=warm_start)
    assert issued is not None
    run = issued.run
    if clock.is_current(issue):
        alarms.announce_forecast(site, issue, run.reason)
        with inessential("ping the heartbeat"):
            alarms.ping_heartbeat()
    outcome = f"is {run.status}{f': {run.reason}' if run.reason else ''}" if issued.written else "was issued already"
    busiest = [(name, round(entries)) for name, entries in issued.busiest]
    summarize(site, f"The forecast of {clock.label(issue)} {outcome}.", ("busiest stations", "entries"), busiest)
    with inessential("schedule the forecasts of extended service"):
        schedule_extra_service(site)
    loading.join(clock.seconds)
    _fill_missed(site)
    return None


def _load_live_files(site: Site, at: datetime) -> None:
    with inessential("load the live files"):
        for report in load_inbox(site, live=True, at=at.timestamp()):
            get_run_logger().info("%s", report)


def _fill_missed(site: Site) -> None:
    from odpredict.jobs.backfill import fill_missed, recently_missed

    with inessential("fill in missed issues"), site.database.claiming("a run is filling missed issues") as is_ours:
        if is_ours and recently_missed(site):
            lower_priority()
            counts = step("fill in missed issues", fill_missed, site, progress_bars())
            get_run_logger().info("Missed issues: %s.", counts)
