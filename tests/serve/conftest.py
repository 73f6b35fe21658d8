from datetime import date, timedelta

import pytest

from odpredict.ingest import load_file
from odpredict.jobs.backfill import backfill_issues
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.score import score_days
from odpredict.simulation import Simulator
from odpredict.site import Site
from tests.serve.serving import NAMES, Served

SETTINGS = """
[network]
name = "Test metro"
timezone = "Asia/Kolkata"
interval_minutes = 30
service_start = "06:00"
service_end = "22:00"
[forecast]
horizons = 3
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[training]
models = ["profile"]
[alerts]
load_factor = 0.1
"""
EVENTS = """start,end,station,kind,name,attendance
2024-03-07 18:00,2024-03-07 20:00,S001,crowd,<a href='x'>Final</a>,900
2024-03-06 23:00,2024-03-07 07:00,S005,unreliable,,
"""


@pytest.fixture
def forecast_site(simulated_site, load):
    """Forecasts from 06:00 to 09:00 on Thursday 7 March 2024, for stations whose names invite trouble."""

    def make(toml="", **options):
        site, simulator = simulated_site(toml, first=date(2024, 3, 4), days=4, **options)
        load(site, "stations", simulator.frame("stations").assign(name=NAMES))
        backfill_issues(site, site.clock.span("2024-03-07T06:00", "2024-03-07T09:00"))
        return site, NAMES

    return make


@pytest.fixture(scope="module")
def served(new_database, tmp_path_factory):
    """Such a site behind the server, for a whole module. It has an outlook, and its newest issue is that of 08:00."""
    folder, first = tmp_path_factory.mktemp("served"), date(2024, 3, 4)
    (folder / "odpredict.toml").write_text(SETTINGS, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODPREDICT_DATABASE_URL", new_database())
        site = Site.create(folder, "Asia/Kolkata")
    simulator = Simulator(site.settings, stations=5)
    for kind in ("stations", "links", "counts", "od"):
        rows = simulator.frame(kind, first, first + timedelta(4))
        (rows.assign(name=NAMES) if kind == "stations" else rows).to_csv(folder / f"{kind}.csv", index=False)
        load_file(site, kind, folder / f"{kind}.csv")
    (folder / "events.csv").write_text(EVENTS)
    load_file(site, "events", folder / "events.csv")
    write_outlook(site, site.clock.issue_at("2024-03-07T04:30"))
    backfill_issues(site, site.clock.span("2024-03-07T06:00", "2024-03-07T08:30"))
    score_days(site)
    with Served(site) as running:
        yield running
