"""PostgreSQL's programs: the machine's own if they are of the right version, else conda-forge's."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from odpredict.errors import OdpredictError
from odpredict.runtime.postgres.locks import holding

OLDEST, PREFERRED = 15, 17
PACKAGED = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")


class NoPostgres(OdpredictError):
    pass


def find(program: str, major: int | None = None, **account: Any) -> Path:
    """The folder with `program` in that major version, or in any that will do, which `account` is able to run."""
    for folder in _installed(program):
        found = _major(folder / program, account)
        if found == major or (major is None and found >= OLDEST):
            return folder
    return download(major or PREFERRED)


def download(major: int) -> Path:
    """Install conda-forge's build once for all of this user's sites."""
    prefix = _cache() / f"postgresql-{major}"
    umask = os.umask(0o022)  # root's server runs under another account
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with holding(prefix.parent / "download.lock"):
            if not (prefix / "complete").exists():
                print(f"Downloading PostgreSQL {major} from conda-forge into {prefix}", file=sys.stderr, flush=True)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(major, prefix))
                (prefix / "complete").touch()
    except Exception as error:
        raise NoPostgres(
            f"PostgreSQL {major} is not installed, and downloading it failed: {error}. "
            "Install it with the system's package manager, or set ODPREDICT_DATABASE_URL."
        ) from None
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _install(major: int, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "downloads"
    records = await solve(
        ["conda-forge"],
        [f"postgresql {major}.*"],
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)


def _cache() -> Path:
    if os.geteuid() == 0:  # the server's account could not enter root's home
        return Path("/var/cache/odpredict")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "odpredict"


def _installed(program: str) -> Iterator[Path]:
    if on_path := shutil.which(program):
        yield Path(on_path).resolve().parent
    for pattern in PACKAGED:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major(program: Path, account: dict[str, Any]) -> int:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, text=True, cwd="/", **account).stdout
    except OSError:
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", answer)
    return int(version[1]) if version else 0
