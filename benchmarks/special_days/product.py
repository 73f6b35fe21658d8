"""odpredict's own forecasts, from the files to the SQL views."""

import pandas as pd

from benchmarks.datasets import DATA
from benchmarks.sites import load_folder, temporary_site
from benchmarks.special_days.cities import DAY, DAY_TURNS, ISSUED, City, Lead
from odpredict.api import Views
from odpredict.jobs.backfill import backfill
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.train import retrain

SETTINGS = """
[network]
timezone = "{0.timezone}"
country = "{0.country}"
interval_minutes = 60
service_start = "{0.service[0]:02}:00"
service_end = "{0.service[1]:02}:00"
[forecast]
horizons = 3
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[training]
max_minutes = {1}
"""
QUERIES = {
    Lead.TOMORROW: "select * from station_outlook_history where lead_days = 1",
    Lead.NEXT_HOUR: "select * from station_forecast_history where published and horizon = 1",
}


def forecasts(city: City, minutes: float) -> dict[Lead, pd.DataFrame]:
    """The views' rows, in local time."""
    with temporary_site(SETTINGS.format(city, minutes)) as site:
        load_folder(site, DATA / city.name, ("stations", "links", "counts", "weather", "events"))
        for until in city.trainings:
            retrain(site, site.clock.issue_at(until.isoformat()))
        for day in city.days:
            write_outlook(site, site.clock.issue_at((day - DAY + ISSUED).isoformat()))
        backfill(site, site.clock.span(*((day + DAY_TURNS).isoformat() for day in pd.to_datetime(city.span))))
        found = {lead: Views(site).query(query) for lead, query in QUERIES.items()}
    return {lead: rows.assign(interval_start=rows.interval_start.dt.tz_localize(None)) for lead, rows in found.items()}
