from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.snapshot import Snapshot

MONDAY = date(2024, 3, 4)


def simulator(stations=8, trips=None, seed=0, **network):
    return Simulator(parse_settings({"network": {"timezone": "Europe/London", **network}}), stations, trips, seed)


@pytest.mark.parametrize("stations", [2, 3, 20, 150])
def test_a_network_has_the_size_asked_for_and_is_connected(stations):
    made = simulator(stations)
    assert made.frame("stations").name.str.startswith("Sim ").sum() == made.frame("stations").name.nunique() == stations
    assert np.isfinite(made.city.ride_minutes).all()


def test_a_day_depends_on_the_seed_and_the_date_alone():
    used = simulator()
    used.frame("trips", MONDAY - timedelta(3), MONDAY)
    assert used.frame("trips", MONDAY).equals(simulator().frame("trips", MONDAY))
    assert not used.frame("trips", MONDAY).equals(simulator(seed=1).frame("trips", MONDAY))


@pytest.mark.parametrize("kind", ["taps", "trips", "od", "counts", "weather", "sections"])
def test_windows_join_up_across_the_turn_of_the_day(kind):
    made, times = simulator(), [datetime(2024, 3, 5, 1), datetime(2024, 3, 5, 3, 15), datetime(2024, 3, 5, 6)]
    halves = pd.concat([made.frame(kind, *times[:2]), made.frame(kind, *times[1:])], ignore_index=True)
    assert halves.equals(made.frame(kind, times[0], times[2]))


def test_taps_alternate_on_each_card_and_add_up_to_the_counts():
    made = simulator(service_start="05:30", service_end="23:30")
    taps, counts = made.frame("taps", MONDAY), made.frame("counts", MONDAY)
    assert ((taps.groupby("card").cumcount() % 2 == 0) == (taps.direction == "entry")).all()
    assert counts.entries.sum() == counts.exits.sum() == made.frame("od", MONDAY).trips.sum() == len(taps) / 2
    assert taps.time.min().strftime("%H:%M") >= "05:30"


@pytest.mark.parametrize(("day", "hours"), [(date(2024, 3, 30), 23), (date(2024, 10, 26), 25)])
def test_a_day_with_a_clock_change_is_shorter_or_longer(day, hours, tmp_path):
    written = pd.read_csv(simulator().write("counts", tmp_path / "counts.csv", day, minutes=60))
    assert written.interval_start.nunique() == hours


def test_workdays_have_a_morning_peak_that_sundays_lack():
    made = simulator()
    monday, sunday = (made.frame("trips", day).entry_time.dt.hour.value_counts() for day in (MONDAY, date(2024, 3, 3)))
    assert monday[8] > 2 * monday[12] and sunday[8] < sunday[12]


def test_rain_thins_demand_and_a_busy_hour_foretells_the_next():
    made, end = simulator(), MONDAY + timedelta(70)
    hourly = made.frame("counts", MONDAY, end, 60).groupby("interval_start").entries.sum()
    excess = hourly / hourly.groupby([hourly.index.day_of_week, hourly.index.hour]).transform("median")
    rain = made.frame("weather", MONDAY, end).set_index("time").precipitation_mm
    assert excess[rain > 1].mean() < 0.8 < 0.97 < excess[rain == 0].mean()
    assert excess.where((rain == 0) & (hourly > 400)).autocorr() > 0.3


def test_the_history_in_memory_holds_the_same_trips_as_the_files():
    made = simulator(timezone="Asia/Kathmandu")
    history = simulated_history(made, MONDAY, MONDAY + timedelta(1), gate_minutes=5)
    snapshot = Snapshot.of(history, made.clock.first_issue(MONDAY + timedelta(3)))
    day = history.timeline.position(made.clock.whole_day(MONDAY))
    assert snapshot.od(day).sum() == snapshot.counts(day)[..., 0].sum() == len(made.frame("trips", MONDAY))


def test_a_fixtures_crowd_arrives_before_it_and_leaves_after_it():
    plain, tuesday = simulator(), MONDAY + timedelta(1)
    made = Simulator(plain.settings, 8, stadium=True)
    (game,) = made.frame("events", MONDAY, tuesday + timedelta(1)).itertuples()
    with_game, without = (
        each.frame("counts", tuesday, minutes=5).set_index(["station", "interval_start"]).loc[game.station]
        for each in (made, plain)
    )
    extra = with_game[["entries", "exits"]] - without[["entries", "exits"]]
    assert extra.exits[: game.start].sum() == extra.entries[game.end :].sum() > game.attendance / 4


def test_the_citys_own_holiday_has_no_morning_peak():
    made = Simulator(simulator().settings, 8, holidays=[MONDAY])
    by_hour = made.frame("trips", MONDAY).entry_time.dt.hour.value_counts()
    assert by_hour[8] < by_hour[12] and made.frame("calendar").date.tolist() == [MONDAY]
