"""Commands that train, forecast and backtest."""

import csv
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from odpredict.cli.common import From, SiteOption, To, open_site, print_table, progress_bars, say
from odpredict.domain.feeds import FEEDS
from odpredict.errors import InputError

if TYPE_CHECKING:
    from odpredict.jobs.backtest import Backtest
    from odpredict.site import Site

app = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="List the model versions, and choose which is published.")
app.add_typer(models, name="models")

Names = Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="Train only this. May be repeated.")]
At = Annotated[str | None, typer.Option(metavar="TIME", help="The issue time. Default: now.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite live issues too.")]


@app.command()
def train(
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Use what was known then. Default: now.")] = None,
    names: Names = None,
    folder: SiteOption = None,
) -> None:
    """Train the models and pick what to publish."""
    from odpredict.jobs.train import retrain

    site = open_site(folder)
    with progress_bars() as progress:
        versions = retrain(site, site.clock.issue_at(until), names, progress)
    print_table(
        ("id", "model", "device", "validation_rmse", "accepted", "note"),
        ((v.id, v.model, v.state.device, v.validation_rmse, "yes" if v.accepted else "no", v.note) for v in versions),
    )


@app.command()
def forecast(at: At = None, replace: Replace = False, folder: SiteOption = None) -> None:
    """Issue one forecast."""
    from odpredict.jobs.forecast import issue_forecast

    site = open_site(folder)
    clock, issue = site.clock, site.clock.issue_at(at)
    issued = issue_forecast(site, issue, replace=replace)
    if issued is None:
        following = clock.label(clock.first_issue(clock.next_day(issue)))
        raise InputError(
            f"No forecast is due at {clock.label(issue)}, outside service hours. The next is at {following}."
        )
    run = issued.run
    if not issued.written:
        say(f"The live forecast of {clock.label(issue)} is kept. Only --replace overwrites it.")
        return
    simulated = " for a simulated network" if site.settings.network.simulated else ""
    say(f"Issued {clock.label(issue)}{simulated}: {run.mode}, {run.status}{f' ({run.reason})' if run.reason else ''}.")
    print_table(("busiest station", "entries"), ((name, round(entries)) for name, entries in issued.busiest))


@app.command()
def backfill(start: From, end: To, replace: Replace = False, folder: SiteOption = None) -> None:
    """Issue every forecast in a past range, training first if no version is old enough."""
    from odpredict.jobs.backfill import backfill as run_backfill

    site = open_site(folder)
    with progress_bars() as progress:
        tally = run_backfill(site, site.clock.span(start, end), replace=replace, progress=progress)
    print(tally)


@app.command()
def outlook(at: At = None, folder: SiteOption = None) -> None:
    """Write the outlook for today and tomorrow, and for stations seven days."""
    from odpredict.jobs.outlook import write_outlook

    site = open_site(folder)
    print(f"{write_outlook(site, site.clock.issue_at(at))} intervals written")


@app.command()
def score(folder: SiteOption = None) -> None:
    """Score stored forecasts against the actuals, into the view forecast_accuracy."""
    from odpredict.jobs.score import score_days

    site = open_site(folder)
    with progress_bars() as progress:
        days = score_days(site, progress)
    print(f"{len(days)} days scored")


@app.command()
def backtest(
    start: From,
    end: To,
    names: Names = None,
    scored_from: Annotated[
        datetime | None, typer.Option(formats=["%H:%M"], metavar="HH:MM", help="Leave earlier intervals unscored.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write every score as CSV.")] = None,
    folder: SiteOption = None,
) -> None:
    """Replay weekly retraining and every forecast in a past range, and print the scores. Publishes nothing."""
    from odpredict.jobs.backtest import backtest as run_backtest
    from odpredict.output import replacing

    site = open_site(folder)
    span = site.clock.span(start, end)
    with replacing(output) if output else nullcontext() as draft:
        with progress_bars() as progress:
            first_scored = scored_from.time() if scored_from else None
            result = run_backtest(site, span, names=names, scored_from=first_scored, progress=progress)
        _print_backtest(site, result, draft)


def _print_backtest(site: "Site", result: "Backtest", output: Path | None) -> None:
    from odpredict.evaluation.metrics import METRICS

    feeds = site.settings.feeds
    for feed, words in FEEDS.items():
        delay = feeds.delay_minutes(feed)
        known = f"nightly at {feeds.cards_ready:%H:%M}" if delay is None else f"with a delay of {delay} minutes"
        print(f"{words.capitalize()} are assumed known {known}.")
    print(*result.trainings, f"{result.issues} issues replayed.", sep="\n")
    header = ("group", "target", "model", "horizon", "cells", *METRICS)
    order = sorted(
        result.scores, key=lambda row: (row.target, row.group, row.horizon, row.model != "published", row.model)
    )
    rows = [(*row, result.scores[row].cells, *result.scores[row].metrics().values()) for row in order]
    overall = [row for row in rows if row[0] == "all"]
    parts = [row for row in rows if row[0] != "all" and row[3] == 1 and row[2] in ("published", "profile", "last_week")]
    for title, table in (("All scored intervals", overall), ("Horizon 1 by time, day and worst station", parts)):
        print(f"\n{title}")
        print_table(header, table)
    if output:
        with output.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])


@models.command("list")
def list_models(folder: SiteOption = None) -> None:
    """List the model versions, and which are published."""
    _print_versions(open_site(folder))


@models.command()
def promote(version_id: Annotated[int, typer.Argument(metavar="ID")], folder: SiteOption = None) -> None:
    """Publish a version, setting aside newer ones of its model. A blend brings the models trained with it."""
    from odpredict.store import versions

    site = open_site(folder)
    with site.database.transaction() as connection:
        versions.promote(connection, version_id)
    _print_versions(site, published_only=True)


@models.command()
def rollback(folder: SiteOption = None) -> None:
    """Set aside the newest published training, and go back to the one before it, or to the profile."""
    from odpredict.store import versions

    site = open_site(folder)
    with site.database.transaction() as connection:
        say(f"Set aside versions {', '.join(map(str, versions.roll_back(connection)))}.")
    _print_versions(site, published_only=True)


def _print_versions(site: "Site", *, published_only: bool = False) -> None:
    from odpredict.store.health import model_versions

    with site.database.connection() as connection:
        found = model_versions(connection, published_only=published_only)
    if not any(version["published"] for version in found):
        say("No version is published, so forecasts use the profile.")
    if found:
        for version in found:
            version["trained_until"] = f"{version['trained_until']:%Y-%m-%d %H:%M}"
            version["published"] = "yes" if version["published"] else "no"
        print_table(list(found[0]), (list(version.values()) for version in found))
