"""One real PostgreSQL for the test run, and a fresh database on it for each site."""

import io
import itertools
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from odpredict.cli import main
from odpredict.ingest import load_file
from odpredict.runtime import postgres
from odpredict.simulation import Simulator
from odpredict.site import Site
from odpredict.store.database import Database

# Tests must never reach a real site or server that the shell points to.
for variable in [name for name in os.environ if name.startswith(("ODPREDICT_", "PREFECT_"))]:
    del os.environ[variable]
os.environ["PREFECT_HOME"] = str(Path(__file__).resolve().parents[1] / ".pytest_cache" / "prefect")
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["tests.servers"]

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
database_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Makes an empty database and returns its URL."""
    folder = tmp_path_factory.mktemp("server")
    url = postgres.start(folder, create=True)
    with Database(url).connection() as connection:  # syncing hundreds of throwaway databases would take minutes
        connection.execute("alter system set fsync = off")
        connection.execute("select pg_reload_conf()")

    def make():
        name = f"test_{next(database_numbers)}"
        with Database(url).connection() as connection:
            connection.execute(f"create database {name}")
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".rstrip("?")

    yield make
    postgres.stop(folder)


@pytest.fixture
def make_site(new_database, tmp_path_factory, monkeypatch):
    """`make_site(toml)` gives a new site and points the environment at it. `toml` continues the [network] section."""
    urls = []

    def make(toml="", timezone="UTC"):
        folder = tmp_path_factory.mktemp("site")
        weather = "" if "[weather]" in toml else '[weather]\nprovider = "none"\n'
        text = f'{weather}[network]\ntimezone = "{timezone}"\n{toml}\n'
        (folder / "odpredict.toml").write_text(text, encoding="utf-8")
        urls.append(new_database())
        monkeypatch.setenv("ODPREDICT_DATABASE_URL", urls[-1])
        monkeypatch.setenv("ODPREDICT_SITE", str(folder))
        return Site.create(folder, timezone)

    yield make
    for parts in map(urlsplit, urls):  # now, while that is cheap: its files have not reached the disk yet
        with Database(parts._replace(path="/postgres").geturl()).connection() as connection:
            connection.execute(f"drop database {parts.path[1:]} with (force)")


@pytest.fixture(scope="session")
def query():
    """`query(site, sql, *parameters)` gives the rows as tuples."""

    def run(site, sql, *parameters):
        with site.database.transaction() as connection:
            cursor = connection.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else []

    return run


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch):
    """`command("train", "--until", ...)` runs the command line in this process, on the newest site."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["odpredict", *map(str, words)])
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())

    return run


@pytest.fixture
def load(tmp_path):
    """`load(site, kind, rows)` loads a DataFrame or the text of a CSV file, and returns the report."""
    numbers = itertools.count()

    def run(site, kind, rows):
        path = tmp_path / f"{kind}-{next(numbers)}.csv"
        path.write_text(rows if isinstance(rows, str) else rows.to_csv(index=False), encoding="utf-8")
        return load_file(site, kind, path)

    return run


@pytest.fixture
def simulated_site(make_site, load):
    """An hourly network of five stations with live gate counts, and its simulator.

    By default it has counts and OD from Monday 4 March 2024 for 17 days. `toml` continues the [feeds] section.
    """

    def make(toml="", kinds=("counts", "od"), first=date(2024, 3, 4), days=17, hours=("06:00", "22:00"), **city):
        training = "" if "[training]" in toml else '[training]\nmodels = ["profile"]'
        site = make_site(
            f'interval_minutes = 60\nservice_start = "{hours[0]}"\nservice_end = "{hours[1]}"\n'
            f"[forecast]\nhorizons = 2\n[feeds]\ncounts_delay_minutes = 0\n{toml}\n{training}"
        )
        simulator = Simulator(site.settings, stations=5, **city)
        for kind in ("stations", "links", *kinds):
            load(site, kind, simulator.frame(kind, first, first + timedelta(days)))
        return site, simulator

    return make
