"""The sites that the benchmarks run on."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from odpredict.ingest import load_file
from odpredict.runtime import postgres
from odpredict.settings import read_settings
from odpredict.site import Site

KINDS = ("stations", "links", "od", "counts", "weather")
# A benchmark must never reach a real site that the shell points to.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("ODPREDICT_", "PREFECT_"))}
COMMAND = str(Path(sys.executable).with_name("odpredict"))

Sections = Mapping[str, Mapping[str, object]]


def settings_text(sections: Sections) -> str:
    """Keys that are None keep their default, and no weather is fetched."""
    return "".join(
        f"[{section}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
        for section, keys in {**sections, "weather": {"provider": "none"}}.items()
    )


@contextmanager
def opened_site(folder: Path) -> Iterator[Site]:
    """With its own database, which is stopped at the end."""
    with patch.dict(os.environ, ENVIRONMENT, clear=True):
        try:
            yield Site.create(folder)
        finally:
            postgres.stop(folder)


@contextmanager
def temporary_site(settings: Sections | str) -> Iterator[Site]:
    with _site_folder(settings) as folder, opened_site(folder) as site:
        yield site


def load_folder(site: Site, folder: Path, kinds: Iterable[str] = KINDS) -> None:
    """Each file that is named after one of the kinds."""
    for kind in kinds:
        for path in folder.glob(f"{kind}.*"):
            load_file(site, kind, path)


class CommandSite:
    """A site that is run by the `odpredict` command of any release."""

    def __init__(self, command: str, folder: Path) -> None:
        self._command, self.folder = command, folder

    def run(self, *words: object) -> str:
        return subprocess.check_output([self._command, *map(str, words)], cwd=self.folder, env=ENVIRONMENT, text=True)


@contextmanager
def command_site(command: str, settings: Sections | str) -> Iterator[CommandSite]:
    with _site_folder(settings) as folder:
        site = CommandSite(command, folder)
        try:
            site.run("init", "--timezone", read_settings(folder).network.timezone)
            yield site
        finally:
            site.run("down")


@contextmanager
def _site_folder(settings: Sections | str) -> Iterator[Path]:
    with TemporaryDirectory() as name:
        text = settings if isinstance(settings, str) else settings_text(settings)
        Path(name, "odpredict.toml").write_text(text, encoding="utf-8")
        yield Path(name)
