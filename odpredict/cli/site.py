"""Commands that create and query a site."""

import csv
import io
import json
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from odpredict.cli.common import SiteOption, chosen_folder, open_site, print_table, progress_bars, say
from odpredict.domain.feeds import FEEDS

app = typer.Typer()
ROWS_ON_A_TERMINAL = 500


@app.command()
def init(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The new site's folder.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as Europe/Paris, if it has no settings.")
    ] = None,
    folder: SiteOption = None,
) -> None:
    """Write odpredict.toml unless there is one, and create the database."""
    from odpredict.site import Site, site_folder

    site = Site.create(directory or site_folder(chosen_folder(folder), or_demo=False), timezone)
    say(f"The site is ready in {site.folder}. Check odpredict.toml, then run `odpredict ingest stations FILE`.")


@app.command()
def upgrade(folder: SiteOption = None) -> None:
    """Bring the database's schema and the stored models up to this version of odpredict."""
    from odpredict.jobs.upgrade import upgrade as upgrade_site

    with progress_bars() as progress:
        migrations, converted, retrained = upgrade_site(chosen_folder(folder), progress)
    say(f"Applied migrations {', '.join(map(str, migrations))}." if migrations else "The schema is up to date.")
    if converted:
        say(f"Converted the model versions {', '.join(map(str, converted))}.")
    if retrained:
        say(f"Trained {' and '.join(retrained)} again, as the stored weights could not be converted.")


@app.command()
def rebuild(folder: SiteOption = None) -> None:
    """Apply a changed interval_minutes or turn of the day to the stored data, all or nothing."""
    from odpredict.jobs.rebuild import rebuild as rebuild_site

    done = rebuild_site(chosen_folder(folder))
    say(f"Rebuilt in intervals of {done.new.minutes} minutes, with days that turn at {done.new.day_turns:%H:%M}.")
    if done.saved:
        say(f"The forecasts and models for {done.old.minutes} minutes were deleted. {done.saved} still has them.")
    if done.needs_training:
        say("Run `odpredict train`. Until then, forecasts use the profile.")
    if done.has_changed:
        say("If the site is deployed, run `odpredict deploy` or `odpredict up` again for the new schedules.")


@app.command(context_settings={"ignore_unknown_options": True})  # a query may start with a -- comment
def sql(query: Annotated[str, typer.Argument(help="One query on the views.")], folder: SiteOption = None) -> None:
    """Run a read-only query. Piped, it prints the whole result as CSV."""
    from odpredict.store.access import as_analyst
    from odpredict.store.query import csv_chunks

    database = open_site(folder).database
    with as_analyst(database, users_text=True) as connection, closing(csv_chunks(connection, query)) as chunks:
        if sys.stdout.isatty():
            _print_first_rows(chunks)
        else:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()


def _print_first_rows(chunks: Iterator[bytes]) -> None:
    rows: list[list[str]] = []
    for chunk in chunks:
        rows += csv.reader(io.StringIO(chunk.decode()))
        if len(rows) > 1 + ROWS_ON_A_TERMINAL:
            break
    print_table(rows[0], (row or [""] for row in rows[1 : 1 + ROWS_ON_A_TERMINAL]))
    if len(rows) > 1 + ROWS_ON_A_TERMINAL:
        say(f"These are the first {ROWS_ON_A_TERMINAL} rows. Pipe or redirect the output to get all of them.")


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="For a monitor.")] = False, folder: SiteOption = None
) -> None:
    """Show the feeds, the last forecast, the models and the database. Exits 1 if something needs attention."""
    from odpredict.errors import DatabaseUnreachable
    from odpredict.serve.status import site_status

    try:
        facts = site_status(open_site(folder))
    except DatabaseUnreachable as error:
        if as_json:
            print(json.dumps({"ok": False, "attention": [str(error)]}))
        raise
    if as_json:
        print(json.dumps(facts, default=datetime.isoformat, indent=2))
    else:
        print("\n".join(f"{topic:15}{text}" for topic, text in _status_lines(facts)))
    if facts["attention"]:
        say(f"Needs attention: {facts['attention'][0]}")
        raise typer.Exit(1)


def _status_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from odpredict.serve.data_quality import quality_notes

    yield "Site", f"{facts['site']}{' (simulated)' if facts['simulated'] else ''}, {facts['stations']} stations"
    for name, words in FEEDS.items():
        feed = facts["feeds"][name]
        delay, observed = feed["set_delay_minutes"], feed["observed_delay_minutes"]
        setting = f"nightly at {feed['ready_at']}" if delay is None else f"delay set to {delay} min"
        seen = "" if observed is None else f", observed {observed:.0f} min after the interval"
        yield words.capitalize(), f"{setting}{seen}; newest {_minute(feed['newest'])}"
    weather = facts["feeds"]["weather"]
    yield (
        "Weather",
        f"provider {weather['provider']}; newest {_minute(weather['newest'])}" + " (overdue)" * weather["overdue"],
    )
    run = facts["last_forecast"]
    yield "Last forecast", f"{_minute(run['issued_at'])}, {run['mode']}, {run['status']}" if run else "none"
    for lost in facts["no_route"]:
        yield "No route", f"{lost['trips']:,} trips of the newest {lost['source']}"
    models = [f"{model['model']} #{model['id']} ({model['age_days']:.0f} days old)" for model in facts["models"]]
    yield "Models", ", ".join(models) or "the profile only"
    for fault in facts["training_faults"]:
        yield "Training", f"{fault['model']}: {fault['failure'] or fault['shortfall']}"
    database = facts["database"]
    kind = "embedded" if database["embedded"] else "external"
    yield "Database", f"PostgreSQL {database['version']}, {kind}, {database['bytes'] / 1e6:,.0f} MB"
    yield from quality_notes(facts)
    for concern in facts["attention"]:
        yield "Attention", concern


def _minute(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "none"
