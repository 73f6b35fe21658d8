"""The flow that keeps the weather up to date. As the only one that runs every hour, it has two small chores too."""

from prefect import flow

from odpredict.flows.common import dated_name, inessential, lower_priority, open_site, step, summarize
from odpredict.runtime.prefect import alarms
from odpredict.runtime.prefect.flow_runs import schedule_extra_service


@flow(name="ingest-weather", flow_run_name=dated_name)
def ingest_weather() -> None:
    """Load weather files from the inbox, and fetch weather and air quality from the provider."""
    lower_priority()
    from odpredict.ingest.inbox import load_inbox
    from odpredict.ingest.weather import fetch_weather

    site = open_site()
    alarms.announce_closed_hours(site)
    with inessential("schedule the forecasts of extended service"):
        schedule_extra_service(site)
    reports = step("load weather files", load_inbox, site, ["weather"])
    fetched = "" if site.settings.weather.provider == "none" else step("fetch the weather", fetch_weather, site)
    rows = [(report.name, report.status, report.rows_loaded, report.rows_rejected) for report in reports]
    summarize(site, f"New files: {len(reports)}. {fetched}", ("name", "status", "loaded", "rejected"), rows)
