"""The flow that keeps the weather up to date. As the only one that runs every hour, it has two small chores too."""

from datetime import timedelta

from prefect import flow
from prefect.runtime import flow_run

from odpredict.errors import InputError
from odpredict.flows.common import dated_name, inessential, lower_priority, open_site, step, summarize
from odpredict.runtime.prefect import alarms
from odpredict.runtime.prefect.flow_runs import schedule_extra_service


@flow(name="ingest-weather", flow_run_name=dated_name)
def ingest_weather() -> None:
    """Load weather files from the inbox, and fetch weather and air quality from the provider."""
    lower_priority()
    from odpredict.ingest.inbox import load_inbox
    from odpredict.ingest.weather import fetch_weather
    from odpredict.jobs.new_files import COLUMNS, new_files

    site = open_site()
    alarms.announce_closed_hours(site)
    with inessential("schedule the forecasts of extended service"):
        schedule_extra_service(site)
    reports = step("load weather files", load_inbox, site, ["weather"])
    fetched = "" if site.settings.weather.provider == "none" else step("fetch the weather", fetch_weather, site)
    last_run = flow_run.scheduled_start_time - timedelta(hours=1)
    new = step("review the inbox", new_files, site, ["weather"], reports, last_run)
    summarize(site, f"{new} {fetched}", COLUMNS, new.rows())
    if new.refusal:
        raise InputError(new.refusal)
