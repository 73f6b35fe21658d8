"""The manual says what the product does."""

import re
import shlex
from pathlib import Path

import pytest
from pydantic import BaseModel
from typer.main import get_command

from odpredict.cli import app
from odpredict.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def commands_of(page):
    """The words after `odpredict` of each command that a page shows."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    for line in re.findall(r'^odpredict ((?:[^"\n]|"[^"]*")*)', blocks, re.MULTILINE):
        yield [
            re.sub(r"\$\(cat (.*)\)", lambda file: (ROOT / file[1]).read_text(), word)
            for word in shlex.split(line, comments=True)
        ]


def keys_of(section):
    for key, field in section.model_fields.items():
        is_section = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
        yield from keys_of(field.annotation) if is_section else [key]


def test_the_commands_that_use_a_loaded_site_run_as_shown(simulated_site, command, monkeypatch):
    site, _ = simulated_site('[training]\nmodels = ["residual"]\n[training.residual]\nmembers = 1\nsteps = 20')
    monkeypatch.chdir(site.folder)
    shown = [
        words for page in ("forecasts", "crowding", "lines", "sql") for words in commands_of(ROOT / f"docs/{page}.md")
    ]
    shown += [words for words in commands_of(ROOT / "README.md") if words[0] == "sql"]
    assert len(shown) >= 12
    for words in shown:
        outcome = command(*words)
        assert outcome.status == 0, (words, outcome.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_only_real_commands_and_links(page):
    for words in commands_of(page):
        found = get_command(app)
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        found.make_context("odpredict", words)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_and_command_is_in_the_manual():
    assert [key for key in keys_of(Settings) if not re.search(rf"(?m)`(\[\w+\] )?{key}\b|^{key} = ", MANUAL)] == []
    assert [name for name in get_command(app).commands if not re.search(rf"(odpredict |`){name}\b", MANUAL)] == []
