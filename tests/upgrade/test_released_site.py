"""A site that release 0.1.0 made opens whole in today's code, in place and from its backup.

The release is taken from git and run as a command.
"""

import io
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import psycopg
import pytest

from odpredict.runtime import postgres
from odpredict.settings import read_settings
from odpredict.simulation import Simulator
from odpredict.site import Site

RELEASE = "a9e6ded"
ROOT = Path(__file__).resolve().parents[2]
SETTINGS = """
[network]
name = "released"
timezone = "Europe/Paris"
country = "FR"
interval_minutes = 60
service_start = "06:00"
service_end = "22:00"
[forecast]
horizons = 2
[feeds]
counts_delay_minutes = 0
[weather]
provider = "none"
[training]
residual = { members = 2, steps = 20, trees = 5 }
pianet = { steps = 10 }
hybrid_glm = { steps = 10 }
"""
TYPED_FILES = {
    "calendar": "date,kind,name\n2024-03-08,holiday,Founders' Day\n",
    "events": "start,end,station,kind,name,attendance\n"
    "2024-03-06T18:00,2024-03-06T20:00,S002,crowd,Cup final,900\n"
    "2024-03-07T10:00,2024-03-07T12:00,S003,closed,Works,\n",
}
SIMULATED_FILES = [
    ("od", date(2024, 3, 4), date(2024, 3, 11)),
    ("trips", date(2024, 3, 11), date(2024, 3, 14)),
    ("taps", date(2024, 3, 14), date(2024, 3, 20)),
    ("counts", date(2024, 3, 4), date(2024, 3, 21)),
    ("weather", date(2024, 3, 4), date(2024, 3, 21)),
]
# Runs commands in one process, which spares their imports. The clock stands in the interval of the live forecast.
DRIVER = """
import shlex, sys
from datetime import datetime
from odpredict.cli import main
from odpredict.clock import Clock

Clock.now = lambda clock: datetime(2024, 3, 20, 8, 0, 1, tzinfo=clock.zone)
for line in sys.stdin.read().splitlines():
    sys.argv = ["odpredict", *shlex.split(line)]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, line
"""


@dataclass
class Released:
    folder: Path
    columns: dict  # by view
    rows: dict


def read_views(url, columns):
    with psycopg.connect(url) as connection:
        connection.execute("set timezone = 'UTC'")
        return {
            view: sorted(connection.execute(f"select row({names})::text from odpredict.{view}"))
            for view, names in columns.items()
        }


def unpack_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    for package in ("flows", "sql"):
        (folder / package).rename(folder / "odpredict" / package)
    return folder


def write_files(folder):
    """Returns the commands that load them."""
    simulator = Simulator(read_settings(folder), stations=5, trips_per_day=3000)
    kinds = ["stations", "links", *TYPED_FILES, *(kind for kind, *_ in SIMULATED_FILES)]
    for kind, *days in [("stations",), ("links",), *SIMULATED_FILES]:
        simulator.write(kind, folder / f"{kind}.csv", *days)
    for kind, text in TYPED_FILES.items():
        (folder / f"{kind}.csv").write_text(text, encoding="utf-8")
    return [f"ingest {kind} {kind}.csv" for kind in kinds]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    (folder / "odpredict.toml").write_text(SETTINGS, encoding="utf-8")
    commands = [
        "init --timezone Europe/Paris",
        *write_files(folder),
        "train --until 2024-03-19",
        *(f"models promote {version}" for version in range(1, 5)),
        "outlook --at 2024-03-19T05:00",
        "backfill --from 2024-03-19T07:00 --to 2024-03-19T10:00",
        "forecast",
        "score",
        "backup backup.zip",
    ]
    environment = os.environ | {"PYTHONPATH": str(unpack_release(tmp_path_factory.mktemp("release")))}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", DRIVER],
            input="\n".join(commands),
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        url = postgres.start(folder)
        with psycopg.connect(url) as connection:
            columns = dict(
                connection.execute(
                    """select table_name, string_agg(quote_ident(column_name), ', ' order by ordinal_position)
                       from information_schema.columns where table_schema = 'odpredict' group by 1"""
                )
            )
        yield Released(folder, columns, read_views(url, columns))
    finally:
        postgres.stop(folder)


def test_the_release_stored_something_of_every_kind(released):
    filled = {view for view, rows in released.rows.items() if rows}
    assert filled >= {"od_actual", "station_actual", "weather", "od_forecast", "section_forecast", "forecast_accuracy"}
    assert len(released.rows["model_versions"]) == 4
    assert any(",live," in run for (run,) in released.rows["forecast_runs"])


@pytest.mark.parametrize("way", ["in place", "from its backup"])
def test_a_released_site_keeps_its_rows_and_forecasts_from_its_trained_models(
    way, released, command, query, new_database, monkeypatch, tmp_path
):
    if way == "in place":
        monkeypatch.setenv("ODPREDICT_SITE", str(released.folder))
    else:
        monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path / "restored"))
        monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
        assert command("restore", released.folder / "backup.zip").status == 0
    assert command("upgrade").status == 0
    site = Site.load()
    assert read_views(site.database.url, released.columns) == released.rows

    assert command("forecast", "--at", "2024-03-20T09:00").status == 0
    issued = "issued_at = '2024-03-20T09:00'"
    assert query(site, f"select status, reason from forecast_runs where {issued}") == [("ok", None)]
    models = f"select model from station_forecast_history where {issued} union "
    models += f"select model from od_forecast_history where {issued}"
    assert {model for (model,) in query(site, models)} == {"blend", "profile", "residual", "pianet", "hybrid_glm"}
