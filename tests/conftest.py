"""One real PostgreSQL for the test run, and a fresh database on it for each site."""

import io
import itertools
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from odpredict import embedded
from odpredict.cli import main
from odpredict.site import Site
from odpredict.store.database import Database

# Tests must never reach a real site or server that the shell points to.
for variable in [name for name in os.environ if name.startswith(("ODPREDICT_", "PREFECT_"))]:
    del os.environ[variable]
os.environ.setdefault("OMP_NUM_THREADS", "1")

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
    url = embedded.start(folder, create=True)

    def make():
        name = f"test_{next(database_numbers)}"
        with Database(url).connection() as connection:
            connection.execute(f"create database {name}")
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".rstrip("?")

    yield make
    embedded.stop(folder)


@pytest.fixture
def make_site(new_database, tmp_path_factory, monkeypatch):
    """`make_site(toml)` gives a new site and points the environment at it. `toml` continues the [network] section."""

    def make(toml="", timezone="UTC"):
        folder = tmp_path_factory.mktemp("site")
        weather = "" if "[weather]" in toml else '[weather]\nprovider = "none"\n'
        text = f'{weather}[network]\ntimezone = "{timezone}"\n{toml}\n'
        (folder / "odpredict.toml").write_text(text, encoding="utf-8")
        monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
        monkeypatch.setenv("ODPREDICT_SITE", str(folder))
        return Site.create(folder, timezone)

    return make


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
