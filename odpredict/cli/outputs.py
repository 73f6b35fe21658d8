"""Commands that fetch weather, serve the page, and write reports and exports."""

from pathlib import Path
from typing import Annotated

import typer

from odpredict.cli.common import DEFAULT_PORT, From, SiteOption, To, open_site, progress_bars, say
from odpredict.errors import SettingsError

app = typer.Typer()


@app.command()
def weather(folder: SiteOption = None) -> None:
    """Fetch weather and air quality from Open-Meteo, back to the first day of ridership."""
    from odpredict.ingest.weather import fetch_weather

    fetched = fetch_weather(open_site(folder))
    if fetched.skipped:
        raise SettingsError(fetched.skipped)
    print(fetched)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = DEFAULT_PORT + 1,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 is every interface.")] = "127.0.0.1",
    folder: SiteOption = None,
) -> None:
    """Serve the live page and the read API. `odpredict logins` prints the token that they need."""
    from odpredict.runtime.logins import token_to_serve
    from odpredict.serve.server import address_of, http_server, listen

    site = open_site(folder)
    token = token_to_serve(site.folder)
    with listen(host, port) as listener:
        say(f"The live page and the read API are at {address_of(listener)}. `odpredict logins` prints the token.")
        http_server(site, token).run([listener])


@app.command()
def report(
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Show the forecast of then. Default: now.")] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    folder: SiteOption = None,
) -> None:
    """Write the live page as one HTML file, with its data inside. It works offline."""
    from odpredict.serve.report import write_report

    site = open_site(folder)
    with progress_bars() as progress:
        print(write_report(site, None if at is None else site.clock.issue_at(at), output, progress))


@app.command()
def export(
    view: Annotated[str, typer.Argument(metavar="VIEW", help="Such as od_forecast or station_actual.")],
    start: From,
    end: To,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Ending in .csv, .json, .parquet or .xlsx.")],
    folder: SiteOption = None,
) -> None:
    """Write a view's rows in a range to a file. A bare date is the start of that service day."""
    from odpredict.serve.export import export_view

    say(f"{export_view(open_site(folder), view, start, end, output):,} rows written.")
    print(output.resolve())
