"""The flow that holds forecasts against what happened."""

from prefect import flow, get_run_logger

from odpredict.flows.common import dated_name, lower_priority, open_site, progress_bars, step, summarize
from odpredict.runtime.prefect import alarms


@flow(name="score", flow_run_name=dated_name)
def score() -> None:
    """Score the days whose actuals are in, and raise a warning for whatever `odpredict status` flags."""
    lower_priority()
    from odpredict.jobs.score import score_days
    from odpredict.serve.status import site_status

    site = open_site()
    scored = step("score the days", score_days, site, progress_bars())
    concerns = step("check the site", site_status, site)["attention"]
    for concern in concerns:
        get_run_logger().warning("%s", concern)
        alarms.warn(site, concern)
    days = f"{len(scored)}, up to {max(scored)}" if scored else "none"
    summarize(site, f"Days scored: {days}.", ["needs attention"], [[concern] for concern in concerns])
