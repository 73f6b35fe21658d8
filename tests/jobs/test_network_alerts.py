from datetime import date

import pandas as pd
import pytest

from odpredict.jobs.forecast import issue_forecast

FIRST, TODAY = date(2024, 3, 4), date(2024, 3, 19)


@pytest.fixture
def alerts_after(simulated_site, load, query):
    """The alerts on the counts of 08:00, when each station's are multiplied by a factor."""

    def run(factors):
        site, simulator = simulated_site(kinds=["counts"], first=FIRST, days=(TODAY - FIRST).days)
        counts = simulator.frame("counts", TODAY, pd.Timestamp("2024-03-19 09:00").to_pydatetime())
        peak = counts.interval_start.dt.hour == 8
        for measure in ("entries", "exits"):
            counts.loc[peak, measure] = (counts.loc[peak, measure] * factors).astype(int)
        load(site, "counts", counts)
        for hour in (8, 9):
            issue_forecast(site, site.clock.issue_at(f"2024-03-19T{hour:02}:00"))
        return query(
            site, "select distinct kind, station from alerts where interval_start = '2024-03-19 08:00' order by 1"
        )

    return run


@pytest.mark.parametrize("factor", [0.3, 1.9])
def test_a_whole_network_that_departs_from_the_usual_is_one_alert(alerts_after, factor):
    assert alerts_after([factor] * 5) == [("network", None)]


def test_a_station_that_departs_further_than_the_network_has_its_own_alert(alerts_after):
    assert alerts_after([1.9, 1.9, 1.9, 1.9, 6.5]) == [("network", None), ("outside_band", "S005")]
