"""A forecast depends on nothing that was unknown when it was issued."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from odpredict.ingest import withdraw
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.train import retrain
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history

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


def test_zeros_that_only_later_rows_reveal_are_missing_until_then(make_site, load):
    site = make_site("interval_minutes = 60\n[feeds]\ncounts_delay_minutes = 0")
    load(site, "stations", "station_id,name\nA,Alder\nB,Birch")
    header = "interval_start,interval_end,station,entries\n"
    rows = {
        hour: f"2024-03-05 {hour:02}:00,2024-03-05 {hour:02}:{end},{station},2\n"
        for hour, end, station in (
            (6, "59:59", "A"),
            (9, "59:59", "A"),
            (10, "59:59", "B"),
            (11, 30, "A"),
            (13, "59:59", "A"),
        )
    }

    def entries_known_at(hour):
        issue = site.clock.issue_at(f"2024-03-05T{hour:02}:00")
        with site.database.transaction(read_only=True) as connection:
            snapshot = Snapshot.of(read_history(connection, site.settings, range(issue, issue + 1)), issue)
        return snapshot.counts(np.arange(snapshot.now - hour + 6, snapshot.now))[..., 0].T

    live = {}
    for hour in range(6, 14):
        if hour in rows:
            load(site, "counts", header + rows[hour])
        live[hour + 1] = entries_known_at(hour + 1)
    for hour, known in live.items():
        np.testing.assert_array_equal(entries_known_at(hour), known)
    np.testing.assert_array_equal(live[9], [[2, np.nan, np.nan], [np.nan] * 3])
    np.testing.assert_array_equal(live[14][0], [2, 0, 0, 2, 0, 2, 0, 2])
    np.testing.assert_array_equal([live[hour][1, 3] for hour in (10, 11)], [np.nan, 0])  # Birch at 09:00


def test_training_and_the_outlook_see_no_later_counts_events_or_weather_forecasts(simulated_site, load, command, query):
    kinds = ["counts", "od", "weather", "events"]
    site, simulator = simulated_site('[training]\nmodels = ["almanac"]', kinds, stadium=True)
    issue, later = site.clock.issue_at(ISSUED.to_pydatetime()), ISSUED + pd.Timedelta(minutes=1)

    def published():
        write_outlook(site, issue)
        views = "station_outlook", "od_outlook", "total_outlook", "station_explanation"
        return forecast_rows(site, query) + [query(site, f"select * from {view} v order by v") for view in views]

    def train():
        for version in retrain(site, issue).versions:
            command("models", "promote", version.id)

    def forecast_a_downpour(known_at):
        hours = """insert into odpredict_store.weather_values
                       (time, known_at, is_forecast, temperature_c, precipitation_mm)
                   select generate_series('2024-03-19 10:00'::timestamptz, '2024-03-22', '1 hour'), %s, true, 5, 20"""
        query(site, hours, known_at.to_pydatetime())

    def announce(known_at):
        events = [
            "2024-03-14 12:00,2024-03-14 14:00,S001,crowd,9000,",
            "2024-03-19 10:00,2024-03-19 12:00,S001,crowd,9000,",
            "2024-03-19 09:00,2024-03-20 12:00,S002,closed,,",
            "2024-03-19 09:00,2024-03-21 12:00,,adjust,,2",
        ]
        load(
            site,
            "events",
            "start,end,station,kind,attendance,factor,known_at\n" + "".join(f"{e},{known_at}\n" for e in events),
        )

    train()
    before = published()

    counts, weather = (simulator.frame(kind, ISSUED.to_pydatetime(), END) for kind in ("counts", "weather"))
    load(site, "counts", counts.assign(entries=2 * counts.entries))
    load(site, "weather", weather.assign(precipitation_mm=30))
    forecast_a_downpour(later)
    announce(later)
    command("models", "rollback")
    train()
    assert published() == before

    forecast_a_downpour(ISSUED)
    in_the_rain = published()
    assert in_the_rain != before
    announce(ISSUED)
    assert published() != in_the_rain
