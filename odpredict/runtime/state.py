"""What `up` leaves in a site's folder, by which other commands find its processes."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import psutil

from odpredict.runtime.postgres.locks import is_held
from odpredict.site import STATE_FOLDER

# Every process under `up` inherits this variable, so that `down` finds it even after its parent was killed.
MARK_VARIABLE = "ODPREDICT_STARTED_FOR"
# The file that the worker makes once the server knows it.
READY_VARIABLE = "ODPREDICT_READY_FILE"


class Role(StrEnum):
    """What a process is for. A site that an earlier release left running has these in its marks too."""

    SUPERVISOR = "supervisor"
    SERVER = "server"
    DEPLOY = "deploy"
    WORKER = "worker"
    PAGE = "page"
    FEED = "feed"
    ANY = ""


class Running(NamedTuple):
    """What the supervisor says of itself. Release 0.1.0 wrote no `auth_string`, as its server had no password."""

    api_url: str | None = None
    auth_string: str | None = None
    ready: bool = False
    dashboard_url: str | None = None
    dashboard_token: str | None = None


def python_module(name: str, *arguments: str) -> list[str]:
    """The command that runs a module. -P keeps the current folder off the import path."""
    return [sys.executable, "-P", "-m", name, *arguments]


class RunState:
    def __init__(self, folder: Path) -> None:
        self.home = folder / STATE_FOLDER / "run"
        self.logs = folder / STATE_FOLDER / "logs"
        self.prefect_home = folder / STATE_FOLDER / "prefect"
        self.start_lock = self.home / "start.lock"
        self.life_lock = self.home / "life.lock"
        self._facts = self.home / "supervisor.json"
        self._inode = "none"

    def prepare(self) -> None:
        for folder in (self.home, self.logs, self.prefect_home):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def is_up(self) -> bool:
        return is_held(self.life_lock)

    def read(self) -> Running:
        with suppress(FileNotFoundError):
            if self.is_up():
                return Running(**json.loads(self._facts.read_text()))
        return Running()

    def write(self, running: Running) -> None:
        draft = self._facts.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(running._asdict()))
        draft.replace(self._facts)

    def mark(self, role: Role = Role.ANY) -> str:
        """It names the folder itself, not its path: a moved site keeps its processes, and a copy has none."""
        with suppress(FileNotFoundError):  # a supervisor whose site was deleted still has its children to stop
            home = self.home.stat()
            self._inode = f"{home.st_dev}:{home.st_ino}"
        return f"{self._inode}:{role}"

    def processes(self, role: Role = Role.ANY) -> Iterator[psutil.Process]:
        """All that were started for a role, by default for any, with their descendants."""
        mark = self.mark(role)
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid != os.getpid() and process.environ().get(MARK_VARIABLE, "").startswith(mark):
                    yield process
