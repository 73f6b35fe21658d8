"""The manual's model, in a package of its own."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from odpredict.plugins import installed_models

PAGE = Path(__file__).parents[1] / "docs" / "plugins.md"
TRAINING = '[training]\nmodels = ["momentum"]\nmomentum = { examples = 150 }'


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("momentum"), tmp_path_factory.mktemp("packages")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        (source / name).write_text(text, encoding="utf-8")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", target, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return target


@pytest.fixture
def trained_site(installed, simulated_site, load, command, monkeypatch):
    """Its days differ in how busy they are, which the first hours give away."""
    monkeypatch.syspath_prepend(installed)
    installed_models.cache_clear()
    site, simulator = simulated_site(TRAINING, kinds=[])
    counts = simulator.frame("counts", date(2024, 3, 4), date(2024, 3, 21))
    level = np.array([0.8, 1.0, 1.2])[counts.interval_start.dt.day % 3]
    load(site, "counts", counts.assign(entries=(counts.entries * level).round(), exits=(counts.exits * level).round()))
    assert command("train", "--until", "2024-03-19").status == 0
    yield site
    installed_models.cache_clear()


def test_an_installed_model_is_trained_judged_blended_and_published(trained_site, command, query):
    notes = dict(query(trained_site, "select model, note from model_versions where published and task = 'next'"))
    assert "better than the profile" in notes["momentum"]
    assert "momentum" in notes["blend"]

    assert command("forecast", "--at", "2024-03-20T12:00").status == 0
    totals = "select model, sum(entries) from station_forecast_history where horizon = 1 group by 1"
    entries = dict(query(trained_site, totals))
    assert entries["momentum"] > 1.05 * entries["profile"] < entries["blend"]  # the 20th is a busy day


def test_its_settings_are_checked_like_any_others(trained_site, command):
    settings = trained_site.folder / "odpredict.toml"
    settings.write_text(settings.read_text().replace("150", '"many"'))
    assert "training.momentum.examples" in command("train").err


@pytest.mark.parametrize("converts", [True, False])
def test_upgrade_converts_an_older_format_or_else_trains_a_successor(
    trained_site, command, query, monkeypatch, converts
):
    monkeypatch.setitem(installed_models(), "momentum", replace(installed_models()["momentum"], format=2))
    monkeypatch.setattr("momentum.Momentum.upgrade", lambda state: state if converts else None)
    for _ in range(2):
        assert command("upgrade").status == 0
    versions = query(trained_site, "select published from model_versions where model = 'momentum' order by id")
    assert versions == ([(True,)] if converts else [(False,), (True,)])
    command("forecast", "--at", "2024-03-20T12:00")
    assert query(trained_site, "select status from forecast_runs") == [("ok",)]
