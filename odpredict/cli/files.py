"""Commands that load and withdraw files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from odpredict.cli.common import SiteOption, open_site, say
from odpredict.errors import InputError

app = typer.Typer()
stations = typer.Typer(help="Correct the list of stations.", no_args_is_help=True)
app.add_typer(stations, name="stations")
Kind = Literal["stations", "links", "gtfs", "service", "taps", "trips", "od", "counts", "weather", "calendar", "events"]


@app.command()
def ingest(
    kind: Annotated[Kind, typer.Argument(help="What the files hold.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV (also .gz and .zip), Parquet or xlsx.")],
    replaces: Annotated[int | None, typer.Option(metavar="ID", help="Take this loaded file out in exchange.")] = None,
    create: Annotated[bool, typer.Option("--create-stations", help="Make a station of each new name.")] = False,
    folder: SiteOption = None,
) -> None:
    """Load files, and print how many rows were read, loaded, skipped and rejected."""
    if replaces is not None and len(files) > 1:
        raise typer.BadParameter("it takes one file in exchange.", param_hint="--replaces")
    site = open_site(folder)
    from odpredict.ingest import load_file
    from odpredict.ingest.account import Outcome

    refused = False
    for path in files:
        try:
            report = load_file(site, kind, path, replaces=replaces, create_stations=create)
        except InputError as error:
            say(str(error))
            refused = True
            continue
        print(report, flush=True)
        for note in report.notes if report.status not in (Outcome.UNCHANGED, Outcome.RENEWED) else ():
            say(f"  {note}")
    raise typer.Exit(1 if refused else 0)


@app.command()
def withdraw(
    ids: Annotated[list[int], typer.Argument(metavar="ID...", help="As in the view ingested_files.")],
    folder: SiteOption = None,
) -> None:
    """Take a loaded file's rows out again."""
    site = open_site(folder)
    from odpredict.ingest import withdraw as withdraw_files

    for file in withdraw_files(site, *ids):
        print(f"{file.name} (file {file.id}): withdrawn")


@app.command()
def forget_card_key(folder: SiteOption = None) -> None:
    """Go on with a new card key when the old one is lost. The days that have its hashes are sealed."""
    site = open_site(folder)
    from odpredict.ingest.expiry import seal_without_key

    if days := seal_without_key(site):
        say(f"Sealed the taps of {days[0]} to {days[-1]}, but for any day that is still open. A new key will be used.")
    else:
        say("The card key at hand fits all stored hashes. Nothing was changed.")


@stations.command()
def merge(
    source: Annotated[str, typer.Argument(metavar="FROM", help="The id, name or alias of the station that goes.")],
    target: Annotated[str, typer.Argument(metavar="INTO", help="That of the station that stays.")],
    folder: SiteOption = None,
) -> None:
    """Make two stations one, with all their records. It cannot be undone."""
    site = open_site(folder)
    from odpredict.ingest.merging import merge_stations

    if merged := merge_stations(site, source, target):
        say(f"{merged[0].id} was merged into {merged[1].id}, with its records. Its names are aliases now.")
    else:
        say("They are one station already.")
