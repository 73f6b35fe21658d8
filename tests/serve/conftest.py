from datetime import date

import pytest

from odpredict.jobs.backfill import backfill_issues


@pytest.fixture
def forecast_site(simulated_site, load):
    """Forecasts from 06:00 to 09:00 on Thursday 7 March 2024, for stations whose names invite trouble."""

    def make(toml="", **options):
        site, simulator = simulated_site(toml, first=date(2024, 3, 4), days=4, **options)
        names = ["火车东站", "=1+1", '</script><img src=x onerror="document.title=1">', "007", 'a,"b"']
        load(site, "stations", simulator.frame("stations").assign(name=names))
        backfill_issues(site, site.clock.span("2024-03-07T06:00", "2024-03-07T09:00"))
        return site, names

    return make
