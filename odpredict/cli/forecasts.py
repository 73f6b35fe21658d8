"""Commands that train, forecast and score."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from odpredict.cli.common import From, Names, SiteOption, To, open_site, print_table, progress_bars, say
from odpredict.errors import InputError, OdpredictError

if TYPE_CHECKING:
    from odpredict.site import Site

app = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="List the model versions, and choose which is published.")
app.add_typer(models, name="models")

At = Annotated[str | None, typer.Option(metavar="TIME", help="The issue time. Default: now.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite live issues too.")]


@app.command()
def train(
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Use what was known then. Default: now.")] = None,
    names: Names = None,
    folder: SiteOption = None,
) -> None:
    """Train the models and pick what to publish."""
    from odpredict.jobs.train import COLUMNS, retrain

    site = open_site(folder)
    with progress_bars() as progress:
        trained = retrain(site, site.clock.issue_at(until), names, progress)
    print_table(COLUMNS, trained.rows())
    for shortfall in trained.shortfalls:
        say(shortfall)
    if trained.failures:
        raise OdpredictError(f"{'; '.join(trained.failures)}. The other models were stored.")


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


@app.command("what-if")
def what_if(
    events: Annotated[Path, typer.Argument(metavar="EVENTS_FILE", help="Closures, crowds or adjustments.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Its name in the scenario views.")],
    at: At = None,
    folder: SiteOption = None,
) -> None:
    """Work out what some events would do to the outlook. Nothing is published."""
    from odpredict.jobs import what_if as job

    site = open_site(folder)
    with progress_bars() as progress:
        summary = job.what_if(site, events, name, site.clock.issue_at(at), progress=progress)
    print(summary)


@app.command()
def score(folder: SiteOption = None) -> None:
    """Score stored forecasts against the actuals, into the view forecast_accuracy."""
    from odpredict.jobs.score import score_days

    site = open_site(folder)
    with progress_bars() as progress:
        days = score_days(site, progress)
    print(f"{len(days)} days scored")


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
    from odpredict.store.versions import blend_weights

    with site.database.connection() as connection:
        found = model_versions(connection, site.settings.training.models, published_only=published_only)
        weights = blend_weights(connection, [version["id"] for version in found if version["published"]])
    if not any(version["published"] for version in found):
        say("No version is published, so forecasts use the profile.")
    if found:
        for version in found:
            version["trained_until"] = f"{version['trained_until']:%Y-%m-%d %H:%M}"
            version["weights"] = _weights(weights.get(version["task"], {}), version["model"]) * version["published"]
            version["note"] = version.pop("note")  # the longest comes last
            version["published"] = "yes" if version["published"] else "no"
        print_table(list(found[0]), (list(version.values()) for version in found))


def _weights(blend: dict[str, dict[str, list[float]]], model: str) -> str:
    """A model's share of each target at horizon 1, that of its trips' row sums included."""
    from odpredict.ensemble.blend import Member

    shares: dict[str, float] = {}
    for member, targets in blend.items():
        for target, by_horizon in targets.items() if Member.parse(member).model == model else ():
            shares[target] = shares.get(target, 0) + by_horizon[0]
    shown = ", ".join(f"{target} {share:.2f}" for target, share in sorted(shares.items()) if share)
    return shown or ("none" if shares else "")
