"""A forecast depends on nothing that was unknown when it was issued."""

from datetime import date

import pandas as pd
import pytest

from odpredict.ingest import withdraw
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.train import retrain

FIRST, END = date(2024, 3, 4), date(2024, 3, 21)
ISSUED = pd.Timestamp("2024-03-19 09:00")
ALL_MODELS = """
[training]
residual = { members = 1, steps = 30 }
pianet = { steps = 10 }
hybrid_glm = { steps = 10 }
"""


def local(times):
    return times.dt.tz_localize(None)


def forecast_rows(site, query):
    issue_forecast(site, site.clock.issue_at(ISSUED.to_pydatetime()))
    views = "od_forecast_history", "station_forecast_history", "section_forecast"
    return [query(site, f"select * from {view} v order by v") for view in views]


@pytest.mark.parametrize(
    ("feeds", "cards_known_until"), [("", "2024-03-19 03:00"), ("cards_delay_minutes = 0", "2024-03-19 09:00")]
)
def test_changing_all_that_was_unknown_leaves_the_forecast_identical(
    simulated_site, load, command, query, feeds, cards_known_until
):
    site, simulator = simulated_site(f"{feeds}\n{ALL_MODELS}", kinds=[])
    trips, counts, weather = (simulator.frame(kind, FIRST, END) for kind in ("trips", "counts", "weather"))
    files = [
        load(site, kind, rows).file_id for kind, rows in (("trips", trips), ("counts", counts), ("weather", weather))
    ]
    for version in retrain(site, site.clock.issue_at("2024-03-18")).versions:
        command("models", "promote", version.id)
    before = forecast_rows(site, query)
    models = query(
        site, "select distinct model from od_forecast_history union select model from station_forecast_history"
    )
    assert len(models) == 6

    for file_id in files:
        withdraw(site, file_id)
    unknown = local(trips.exit_time) >= cards_known_until  # those under way among them
    assert unknown.any()
    moved = trips[unknown].assign(destination="S003").iloc[::3]
    counts.loc[local(counts.interval_start) >= ISSUED, ["entries", "exits"]] = 0
    weather.loc[local(weather.time) >= ISSUED, ["temperature_c", "precipitation_mm"]] = -5, 30
    for kind, rows in (("trips", pd.concat([trips[~unknown], moved])), ("counts", counts), ("weather", weather)):
        load(site, kind, rows)
    assert forecast_rows(site, query) == before

    counts.loc[local(counts.interval_start) == ISSUED - pd.Timedelta(hours=1), "entries"] *= 2
    load(site, "counts", counts)
    assert forecast_rows(site, query) != before  # while what was known does matter
