"""What breaks in operation, and what must follow."""

import signal
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pytest

from odpredict.jobs.forecast import issue_forecast
from odpredict.models.base import Prediction
from odpredict.models.residual.model import Residual

TRAINED = '[training]\nmodels = ["residual"]\n[training.residual]\nmembers = 1\nsteps = 30'
ENTRIES = "select entries from station_forecast_history where horizon = 1 and {} order by station"


def test_a_stopped_live_feed_degrades_the_forecast_but_is_not_read_as_zero(simulated_site, load, command, query):
    site, simulator = simulated_site(TRAINED, days=15)
    command("train", "--until", "2024-03-19")
    load(site, "counts", simulator.frame("counts", date(2024, 3, 19), datetime(2024, 3, 19, 9)))
    run = issue_forecast(site, site.clock.issue_at("2024-03-19T17:00")).run
    assert (run.status, run.reason) == ("degraded", "the live gate counts are missing since 2024-03-19 09:00")
    published, profile = (query(site, ENTRIES.format(which)) for which in ("published", "model = 'profile'"))
    assert sum(row[0] for row in published) == pytest.approx(sum(row[0] for row in profile), rel=0.25)
    assert query(site, "select distinct status from od_forecast") == [("degraded",)]


def test_a_feed_that_stops_for_one_station_names_it(simulated_site, load):
    site, simulator = simulated_site(days=15)
    today = simulator.frame("counts", date(2024, 3, 19))
    load(site, "counts", today[today.station != "S002"])
    run = issue_forecast(site, site.clock.issue_at("2024-03-19T12:00")).run
    assert (
        run.reason
        == f"the live gate counts are missing for {simulator.network.stations[1].name} since 2024-03-19 07:00"
    )


def test_forecasts_go_on_when_the_nightly_records_have_been_missing_for_months(simulated_site, query):
    site, _ = simulated_site(kinds=["od"])
    run = issue_forecast(site, site.clock.issue_at("2024-10-01T08:00")).run
    assert (run.status, run.reason) == ("degraded", "the card records of 2024-03-21 to 2024-09-30 are missing")
    assert query(site, "select sum(trips) > 100 from od_forecast") == [(True,)]


@pytest.mark.parametrize("checksum", ["checksum", "sha256('junk')"])
def test_damaged_weights_fall_back_to_the_next_best(simulated_site, command, query, checksum):
    site, _ = simulated_site(TRAINED)
    command("train", "--until", "2024-03-19")
    [(version_id,)] = query(site, "select id from model_versions where model = 'residual'")
    command("models", "promote", version_id)
    query(site, f"update odpredict_store.versions set weights = 'junk', checksum = {checksum} where model = 'residual'")
    run = issue_forecast(site, site.clock.issue_at("2024-03-19T08:00")).run
    assert run.status == "degraded"
    assert "residual" in run.reason
    assert query(site, "select count(*) from station_forecast where entries > 0") == [(10,)]


def test_retraining_ends_the_degradation_also_if_no_successor_is_accepted(simulated_site, command, query, monkeypatch):
    site, _ = simulated_site(TRAINED, kinds=["counts"])
    monkeypatch.setattr(Residual, "predict", lambda *_: Prediction(stations=np.full((2, 5, 2), 100.0)))
    command("train", "--until", "2024-03-19")
    command("models", "promote", 1)
    query(site, "update odpredict_store.versions set weights = 'junk' where id = 1")
    assert "damaged" in issue_forecast(site, site.clock.issue_at("2024-03-19T08:00")).run.reason
    command("train", "--until", "2024-03-19")
    assert query(site, "select bool_or(accepted) from model_versions where id > 1 and model = 'residual'") == [(False,)]
    assert issue_forecast(site, site.clock.issue_at("2024-03-19T09:00")).run.reason is None


def test_a_model_that_raises_or_gives_nonsense_is_left_out(simulated_site, command, query, monkeypatch):
    site, _ = simulated_site(TRAINED, kinds=["counts"])
    command("train", "--until", "2024-03-19")
    command("models", "promote", 1)
    for value in (None, np.nan, 1e9, 0.0):
        monkeypatch.setattr(Residual, "predict", lambda *_, v=value: Prediction(stations=np.ones((2, 5, 2)) * v))
        run = issue_forecast(site, site.clock.issue_at("2024-03-19T08:00")).run
        assert (run.status, run.reason[:15]) == ("degraded", "residual failed"), value
        published = "select model, count(*) from station_forecast where entries between 1 and 10000 group by 1"
        assert query(site, published) == [("profile", 10)]


KILLED_WHILE_STORING = """
import os, signal
from odpredict.cli import main
from odpredict.store import versions
add = versions.add_versions
versions.add_versions = lambda *arguments: (add(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def test_a_killed_training_leaves_no_version_and_no_lock(simulated_site, command, query):
    site, _ = simulated_site(kinds=["counts"])
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_STORING, "train"]).returncode == -signal.SIGKILL
    assert query(site, "select count(*) from model_versions") == [(0,)]
    assert command("train").status == 0
    assert query(site, "select count(*) from model_versions") == [(1,)]


KILLED_WHILE_WRITING = """
import os, signal
from odpredict.cli import main
from odpredict.store.forecasts import SliceWriter
write = SliceWriter.add_od
def write_and_die(*arguments):
    write(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
SliceWriter.add_od = write_and_die
main()
"""


def test_a_process_killed_while_it_writes_leaves_the_earlier_forecast_whole_and_no_lock(simulated_site, query):
    site, _ = simulated_site()
    issue, rows = site.clock.issue_at("2024-03-19T08:00"), "select * from od_forecast_history order by 1, 2, 3"
    issue_forecast(site, issue)
    before = query(site, rows)
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, "forecast", "--at", "2024-03-19T08:00"])
    assert killed.returncode == -signal.SIGKILL
    assert query(site, rows) == before
    assert issue_forecast(site, issue).written


def test_a_live_run_that_fails_is_on_record(make_site, command, query):
    site = make_site()
    assert command("forecast").status == 1
    [(status, reason)] = query(site, "select status, reason from forecast_runs")
    assert status == "failed"
    assert "no stations" in reason
