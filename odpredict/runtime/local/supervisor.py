"""The process that `up` leaves running. It starts the others, and starts them again when they die."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from odpredict.errors import OdpredictError
from odpredict.runtime import postgres
from odpredict.runtime.local import server
from odpredict.runtime.local.processes import last_line, own_api_url, stop_processes
from odpredict.runtime.logins import API_VARIABLE, given_login, own_server_login, token_to_serve
from odpredict.runtime.postgres.cluster import HOST
from odpredict.runtime.prefect.connection import client_environment
from odpredict.runtime.state import MARK_VARIABLE, READY_VARIABLE, Role, Running, RunState, python_module
from odpredict.simulation.demo_feed import is_demo
from odpredict.site import DATABASE_VARIABLE, SITE_VARIABLE, Site
from odpredict.store.database import Database

WAIT_FOR_SERVER = "--wait=300"
LONGEST_PAUSE_SECONDS = 30
LOG_BYTES = 10_000_000


class StartFailed(OdpredictError):
    pass


@dataclass
class Child:
    role: Role
    command: list[str]
    environment: dict[str, str]
    state: RunState
    process: subprocess.Popen[bytes] | None = None
    pause: float = 1
    not_before: float = field(default_factory=time.monotonic)

    @property
    def log(self) -> Path:
        return self.state.logs / f"{self.role}.log"

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def keep_running(self) -> None:
        """One that keeps dying is started again after longer and longer pauses."""
        now = time.monotonic()
        if self.is_running() or now < self.not_before:
            return
        if self.process:
            _note(f"The {self.role} ended with status {self.process.returncode}. Starting it again.")
        self.pause = 1 if now > self.not_before + LONGEST_PAUSE_SECONDS else min(2 * self.pause, LONGEST_PAUSE_SECONDS)
        self.not_before = now + self.pause
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment | {MARK_VARIABLE: self.state.mark(self.role)},
                cwd=self.state.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


class Supervisor:
    def __init__(self, site: Site, port: int | None, page_port: int) -> None:
        """With no port, the Prefect server is somebody else's."""
        self.site, self.port, self.state = site, port, RunState(site.folder)
        self.api_url = own_api_url(port) if port else os.environ[API_VARIABLE]
        self.login = own_server_login(site.folder) if port else None
        self.page_port = page_port
        self.is_embedded = not os.environ.get(DATABASE_VARIABLE)
        self.children: list[Child] = []

    def run(self) -> None:
        try:
            self._start()
            while True:
                time.sleep(1)
                try:
                    self._look_after()
                except Exception as error:  # a full disk, say: it may pass, and nobody else would start us again
                    _note(str(error))
                    time.sleep(LONGEST_PAUSE_SECONDS)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._stop_children()

    def _start(self) -> None:
        page_url, token = f"http://{HOST}:{self.page_port}", token_to_serve(self.site.folder)
        running = Running(self.api_url, self.login, dashboard_url=page_url, dashboard_token=token)
        self.state.write(running)
        self._stop_children()  # of a supervisor that was killed
        environment = client_environment(self.site, self.api_url, self.login or given_login())
        environment |= {DATABASE_VARIABLE: self.site.database.url, SITE_VARIABLE: str(self.site.folder)}
        if self.port:
            self._add(Role.SERVER, server.command(self.port), environment | server.environment(self.site, self.port))
        deploy = python_module("odpredict", "deploy", *(["--take-over", WAIT_FOR_SERVER] if self.port else []))
        deploying = Child(Role.DEPLOY, deploy, environment, self.state)
        deploying.keep_running()
        self._wait_until(lambda: not deploying.is_running())
        if deploying.process is None or deploying.process.returncode:
            raise StartFailed(last_line(deploying.log))
        ready = self.state.home / "worker-ready"
        ready.unlink(missing_ok=True)
        work = python_module("odpredict", "worker", "cpu", "gpu", WAIT_FOR_SERVER)
        self._add(Role.WORKER, work, environment | {READY_VARIABLE: str(ready)})
        self._add(Role.PAGE, python_module("odpredict", "serve", f"--port={self.page_port}"), environment)
        if is_demo(self.site.folder):
            self._add(Role.FEED, python_module("odpredict.simulation.demo_feed"), environment)
        self._wait_until(lambda: ready.exists() and _listens(self.page_port))
        self.state.write(running._replace(ready=True))

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            for child in self.children:
                if not child.is_running():
                    raise StartFailed(f"The {child.role} did not start: {last_line(child.log)} See {child.log}.")
            time.sleep(0.1)

    def _add(self, role: Role, command: list[str], environment: dict[str, str]) -> None:
        self.children.append(Child(role, command, environment, self.state))
        self.children[-1].keep_running()

    def _look_after(self) -> None:
        if not self.site.state_folder.exists():
            sys.exit(f"{self.site.folder} was moved or deleted. Run `odpredict up` where the site is now.")
        if self.is_embedded and (url := postgres.start(self.site.folder)) != self.site.database.url:
            _note("The database came back on another port. Starting everything again.")
            self.site = replace(self.site, database=Database(url, self.site.database.timezone))
            self._start()
        for child in self.children:
            child.keep_running()
        for log in self.state.logs.glob("*.log"):
            if log.stat().st_size > LOG_BYTES:
                log.with_suffix(".old").write_bytes(log.read_bytes())
                os.truncate(log, 0)

    def _stop_children(self) -> None:
        stop_processes(self.state, Role.DEPLOY, Role.PAGE, Role.FEED, Role.WORKER, Role.SERVER)
        self.children = []


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _note(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        Supervisor(Site.load(sys.argv[1]), int(sys.argv[2]) or None, int(sys.argv[3])).run()
    except OdpredictError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
