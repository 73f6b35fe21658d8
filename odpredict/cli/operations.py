"""Commands that run and deploy a site."""

import json
import os
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from odpredict.cli.common import DEFAULT_PORT, SiteOption, chosen_folder, open_site, print_table, progress_bars, say
from odpredict.errors import OdpredictError, SettingsError
from odpredict.runtime.prefect.names import Pool

if TYPE_CHECKING:
    from odpredict.site import Site

app = typer.Typer()

PORT_HELP = "The port of Prefect's UI and API, on loopback. The live page has the next."
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for the Prefect server to answer.")]
DEMO_QUERY = """select interval_start::timestamp as time, name, entries::int, exits::int, model
from station_forecast join stations on station_id = station
where issued_at = (select max(issued_at) from forecast_runs) and horizon = 1 order by entries desc limit 10"""


@app.command()
def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65534, help=f"{PORT_HELP} Default: 4200, or the next free.")
    ] = None,
    folder: Annotated[Path | None, typer.Option("--site", metavar="DIR", help="Default: ./odpredict-demo.")] = None,
) -> None:
    """Make a simulated site, train, start everything, and print a worker's first forecast."""
    from odpredict.runtime.local import processes
    from odpredict.runtime.logins import site_logins
    from odpredict.runtime.prefect import connection
    from odpredict.serve.report import write_report
    from odpredict.simulation.demo import prepare
    from odpredict.site import DEMO_FOLDER, site_folder
    from odpredict.store.access import read_views

    path = (chosen_folder(folder) or Path(DEMO_FOLDER)).resolve()
    site_in_the_shell = os.environ.get("ODPREDICT_SITE")
    # Simulated data must not reach a real database, server or pager that the shell points to.
    for name in [name for name in os.environ if name.startswith(("ODPREDICT_", "PREFECT_"))]:
        if name != "ODPREDICT_DEBUG" and os.environ.pop(name) and name.endswith("_URL"):
            say(f"The demo does not use {name}. Unset it before you run other commands on the demo.")
    port = port or next(filter(processes.are_free, range(DEFAULT_PORT, DEFAULT_PORT + 100)))
    processes.require_ports(path, port)
    with progress_bars() as progress:
        site = prepare(path, progress)
    say("Starting Prefect and its workers")
    processes.up(site, port)
    api_url = connection.connect(site)
    from odpredict.runtime.prefect.flow_runs import start_run

    say("Waiting for a worker's forecast")
    start_run(site, "forecast", wait=True)
    start_run(site, "ingest-cards", wait=False)  # which writes the outlook
    report = write_report(site, None, path / "report.html")
    where = "" if site_folder(site_in_the_shell) == path else f" --site {shlex.quote(str(path))}"
    print("The busiest stations of the simulated network, as a worker has just forecast them:\n")
    print_table(*read_views(site.database, DEMO_QUERY))
    print(f"\nA new forecast follows every {site.clock.minutes} minutes.")
    print(f"The live page: {site_logins(path).dashboard_link}")
    print(f"Prefect's UI:  {api_url.removesuffix('/api')}\nIts password:  odpredict logins{where}")
    print(f"The report:    {report}")
    print(f'Ask:           odpredict sql{where} "select * from od_forecast order by trips desc limit 10"')
    print(f"Stop:          odpredict down{where}")


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65534, help=PORT_HELP)] = DEFAULT_PORT,
    detach: Annotated[bool, typer.Option("--detach", help="Return once everything runs.")] = False,
    folder: SiteOption = None,
) -> None:
    """Run the database, the Prefect server, a worker for each pool and the live page, and deploy."""
    from odpredict.runtime.local import processes
    from odpredict.runtime.logins import API_VARIABLE
    from odpredict.runtime.state import Role, RunState

    site = open_site(folder)
    state = RunState(site.folder)
    if state.is_up():
        processes.up(site, port)
        os.environ[API_VARIABLE] = state.read().api_url or ""
        _deploy(site)
        say(f"The site is up already, and its settings were deployed again. Prefect: {_address(state.read().api_url)}")
        if not state.read().auth_string and any(state.processes(Role.SERVER)):
            say("An earlier release started it, without a password. Run `odpredict down`, and then `odpredict up`.")
        return
    for stop in () if detach else (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        processes.up(site, port)
        say(f"The site is up. Prefect: {_address(state.read().api_url)}  Logs: {state.logs}")
        say(f"The live page: {state.read().dashboard_url}  `odpredict logins` prints its token and Prefect's password.")
        say("Stop it with `odpredict down`" + ("." if detach else " or Ctrl-C."))
        if detach:
            return
        while state.is_up():
            time.sleep(1)
        if any(state.processes(Role.WORKER)):
            processes.down(site.folder)
            raise processes.UpFailed(f"The supervisor was killed. See {state.logs}, and run `odpredict up` again.")
        return
    processes.down(site.folder)


def _address(api_url: str | None) -> str:
    from odpredict.runtime.prefect.connection import public

    return public(api_url or "").removesuffix("/api")


@app.command()
def down(folder: SiteOption = None) -> None:
    """Stop whatever runs for this site, the embedded database included."""
    from odpredict.runtime.local import processes

    path = _existing_folder(folder)
    say(f"Stopped the site in {path}." if processes.down(path) else f"Nothing was running for {path}.")


@app.command()
def logins(
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False, folder: SiteOption = None
) -> None:
    """Print the addresses and secrets of the site's Prefect server and its live page."""
    from odpredict.runtime.logins import site_logins

    found = site_logins(_existing_folder(folder))
    if not found.prefect_api_url:
        say("No Prefect server runs for this site. Start one with `odpredict up`.")
    shown = found._asdict() | {"dashboard_link": found.dashboard_link}
    lines = (f"{key:20} {value}" for key, value in shown.items() if value)
    print(json.dumps(found._asdict()) if as_json else "\n".join(lines))


def _existing_folder(folder: Path | None) -> Path:
    """Without opening the site's database."""
    from odpredict.site import FILE_NAME, STATE_FOLDER, site_folder

    path = site_folder(chosen_folder(folder))
    if not ((path / FILE_NAME).exists() or (path / STATE_FOLDER).exists()):
        raise SettingsError(f"{path} is not a site. Run this in the site's folder, or pass --site DIR.")
    return path


@app.command()
def deploy(
    take_over: Annotated[bool, typer.Option("--take-over", help="Replace another site of the same name.")] = False,
    wait: Wait = 0,
    folder: SiteOption = None,
) -> None:
    """Create or update the work pools, deployments, schedules and automations on PREFECT_API_URL."""
    print("\n".join(_deploy(open_site(folder), take_over, wait)))


def _deploy(site: "Site", take_over: bool = False, wait: float = 0) -> list[str]:
    from odpredict.runtime.prefect.connection import connect

    connect(site, wait)
    from odpredict.runtime.prefect import deployments

    return deployments.deploy(site, take_over=take_over)


@app.command()
def worker(
    pools: Annotated[list[Pool], typer.Argument(metavar="cpu|gpu...", help="The pools to serve.")],
    with_healthcheck: Annotated[
        bool, typer.Option("--with-healthcheck", help="Serve /health on port 8080 of every interface.")
    ] = False,
    wait: Wait = 0,
    folder: SiteOption = None,
) -> None:
    """Run a worker. On another machine it needs only ODPREDICT_DATABASE_URL and PREFECT_API_URL."""
    from odpredict.runtime.prefect.connection import connect
    from odpredict.site import SITE_VARIABLE, Site, site_folder

    os.environ[SITE_VARIABLE] = str(site_folder(chosen_folder(folder)))  # runs start in a folder of their own
    site = Site.deployed()
    connect(site, wait)
    from odpredict.runtime.prefect.worker import work

    work(site, pools, with_healthcheck=with_healthcheck)


@app.command()
def analyst(
    renew: Annotated[bool, typer.Option("--new-password", help="Shut out whoever has the old one.")] = False,
    folder: SiteOption = None,
) -> None:
    """Print the URL by which psql, pandas or a BI tool can read the views and nothing else."""
    from odpredict.store.access import analyst_url

    if (url := analyst_url(open_site(folder).database, renew=renew)) is None:
        raise OdpredictError(
            "This server did not let odpredict create a role. "
            "Have its administrator create one, and run select odpredict_store.admit('NAME')."
        )
    print(url)
