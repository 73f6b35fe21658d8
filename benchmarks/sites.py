"""The sites that the benchmarks run on."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from odpredict.ingest import load_file
from odpredict.runtime import postgres
from odpredict.site import Site

KINDS = ("stations", "links", "od", "counts", "weather")
# A benchmark must never reach a real site that the shell points to.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("ODPREDICT_", "PREFECT_"))}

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
    with TemporaryDirectory() as name:
        text = settings if isinstance(settings, str) else settings_text(settings)
        Path(name, "odpredict.toml").write_text(text, encoding="utf-8")
        with opened_site(Path(name)) as site:
            yield site


def load_folder(site: Site, folder: Path, kinds: Iterable[str] = KINDS) -> None:
    """Each file that is named after one of the kinds."""
    for kind in kinds:
        for path in folder.glob(f"{kind}.*"):
            load_file(site, kind, path)
