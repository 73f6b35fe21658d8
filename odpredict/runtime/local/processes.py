"""Starting and stopping everything that runs for a site."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from odpredict.errors import OdpredictError
from odpredict.runtime import postgres
from odpredict.runtime.logins import given_api_url
from odpredict.runtime.postgres.cluster import HOST
from odpredict.runtime.postgres.locks import holding
from odpredict.runtime.postgres.server import is_free
from odpredict.runtime.state import MARK_VARIABLE, Role, Running, RunState, python_module
from odpredict.site import Site

STOP_SECONDS = {Role.SUPERVISOR: 40}
USUAL_STOP_SECONDS = 8


class PortTaken(OdpredictError):
    pass


class UpFailed(OdpredictError):
    pass


def own_api_url(port: int) -> str:
    return f"http://{HOST}:{port}/api"


def up(site: Site, port: int) -> bool:
    """Start the supervisor, and wait until it has deployed. False if the site was up already."""
    state = RunState(site.folder)
    state.prepare()
    with holding(state.start_lock):
        is_new = not state.is_up()
        if is_new:
            _launch(site, state, port)
        while not state.read().ready:
            if not state.is_up():
                raise UpFailed(last_line(state.logs / "supervisor.log"))
            time.sleep(0.1)
    return is_new


def page_port(port: int) -> int:
    """The live page's, from Prefect's."""
    return port + 1


def are_free(port: int) -> bool:
    return is_free(port) and is_free(page_port(port))


def require_ports(folder: Path, port: int, *, runs_server: bool = True) -> None:
    advice = "Choose another with --port, or stop what listens there."
    if runs_server and not (is_free(port) or any(RunState(folder).processes(Role.SERVER))):
        raise PortTaken(f"Port {port} is in use. {advice}")
    if not (is_free(page_port(port)) or any(RunState(folder).processes(Role.PAGE))):
        raise PortTaken(
            f"Port {page_port(port)}, the one after Prefect's, is for the live page and is in use. {advice}"
        )


def down(folder: Path) -> bool:
    """Returns whether anything was running."""
    stopped = stop_processes(RunState(folder), Role.SUPERVISOR, Role.WORKER, Role.ANY)
    return postgres.stop(folder) or stopped


def stop_processes(state: RunState, *roles: Role) -> bool:
    """One role after the other, so that runs can still tell the server that they were stopped."""
    found = False
    for role in roles:
        told: set[psutil.Process] = set()
        deadline = time.monotonic() + STOP_SECONDS.get(role, USUAL_STOP_SECONDS)
        while left := set(state.processes(role)):
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    if time.monotonic() > deadline:
                        process.kill()
                    elif process not in told:
                        process.terminate()
            found, told = True, told | left
            time.sleep(0.1)
    return found


def last_line(log: Path) -> str:
    return (log.read_text(errors="replace").strip().splitlines() or [f"{log} is empty."])[-1]


def _launch(site: Site, state: RunState, port: int) -> None:
    stop_processes(state, Role.WORKER, Role.ANY)  # left by a supervisor that was killed
    given = given_api_url()
    # A shell may name this site's own server, for Prefect's command line, while that server is down.
    runs_server = not given or (given == own_api_url(port) and is_free(port))
    require_ports(site.folder, port, runs_server=runs_server)
    ports = str(port if runs_server else 0), str(page_port(port))
    state.write(Running())
    with holding(state.life_lock) as life, (state.logs / "supervisor.log").open("ab") as log:
        supervisor = subprocess.Popen(
            python_module("odpredict.runtime.local.supervisor", str(site.folder), *ports),
            env=os.environ | {MARK_VARIABLE: state.mark(Role.SUPERVISOR)},
            cwd=state.home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[life],
            start_new_session=True,
        )
    threading.Thread(target=supervisor.wait, daemon=True).start()
