"""The flow that loads the night's files."""

import time
from datetime import timedelta

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from odpredict.domain.clock import DAY
from odpredict.errors import InputError, OdpredictError, TooLittleHistory
from odpredict.flows.common import dated_name, inessential, lower_priority, open_site, step, summarize
from odpredict.jobs.nightly_cards import day_due, has_arrived, known_from
from odpredict.runtime.prefect.flow_runs import start_run
from odpredict.runtime.prefect.schedules import SCORE_AFTER
from odpredict.site import KINDS

LOOK_EVERY_SECONDS = 60


class CardsMissing(OdpredictError):
    pass


@flow(name="ingest-cards", flow_run_name=dated_name)
def ingest_cards(wait_minutes: float | None = None) -> None:
    """Load every new file in the inbox, and write the outlook for the days ahead.

    Args:
        wait_minutes: Keep looking this long for last night's records, and fail without them. The schedule sets it.
            Left empty, the run loads what is there.
    """
    lower_priority()
    from odpredict.ingest.inbox import load_inbox
    from odpredict.jobs.new_files import COLUMNS, new_files
    from odpredict.jobs.outlook import write_outlook

    site, scheduled = open_site(), flow_run.scheduled_start_time
    clock = site.clock
    day, deadline = day_due(clock, scheduled), scheduled + timedelta(minutes=wait_minutes or 0)
    reports = step("load the inbox", load_inbox, site, KINDS)
    while not (arrived := step(f"look for {day}", has_arrived, site, day)) and clock.now() < deadline:
        time.sleep(max(min((deadline - clock.now()).total_seconds(), LOOK_EVERY_SECONDS), 0))
        reports += step("load the inbox", load_inbox, site, KINDS)

    state = "are in" if arrived else "have not arrived"
    new = step("review the inbox", new_files, site, KINDS, reports, scheduled - DAY)
    summarize(site, f"The records of {day} {state}. {new}", COLUMNS, new.rows())
    try:
        step("write the outlook", write_outlook, site, max(clock.interval(clock.now()), known_from(clock, day)))
    except TooLittleHistory as error:
        get_run_logger().warning("There is no outlook. %s", error)
    if arrived and clock.now() - scheduled > SCORE_AFTER:
        with inessential("have the late records scored"):
            start_run(site, "score", wait=False)

    if not arrived and wait_minutes is not None:
        raise CardsMissing(
            f"The records of {day} had not arrived by {clock.now():%H:%M}. "
            f"Put them in the inbox and run ingest-cards again. Forecasts go on meanwhile. {new}"
        )
    if new.refusal:
        raise InputError(new.refusal)
