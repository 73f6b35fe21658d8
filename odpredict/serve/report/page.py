"""Putting the report together."""

from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from odpredict.domain.axes import Interval, Intervals
from odpredict.errors import InputError
from odpredict.jobs.score import score_days
from odpredict.output import replacing
from odpredict.progress import Progress, silent
from odpredict.serve.report.contents import FEED_HOURS, Contents
from odpredict.serve.status import site_status
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history
from odpredict.store.report import newest_issue
from odpredict.store.runs import runs_between


def write_report(site: Site, at: Interval | None, output: Path, progress: Progress = silent) -> Path:
    """Show the newest issue up to `at`, by default now. Days that are not scored yet are scored first."""
    clock = site.clock
    asked = clock.interval(clock.now()) if at is None else at
    with replacing(output) as draft:
        score_days(site, progress)
        with site.database.transaction(read_only=True) as connection:
            if (issued_at := newest_issue(connection, clock.start(asked))) is None:
                when = "" if at is None else f" --at {clock.start(asked):%Y-%m-%dT%H:%M}"
                raise InputError(
                    f"No forecast was issued by {clock.label(asked)}. Run `odpredict forecast{when}` first."
                )
            issue = clock.interval(issued_at)
            snapshot = Snapshot.of(read_history(connection, site.settings, Intervals(issue, issue + 1)), issue)
            contents = Contents(site, connection, snapshot)
            page = (
                _environment()
                .get_template("report.html")
                .render(
                    site=site,
                    issued_at=issued_at,
                    run=runs_between(connection, clock, Intervals(issue, issue + 1))[0],
                    model=contents.horizons[0].model,
                    asked=clock.label(asked)
                    if clock.issues(max(issue + 1, asked - clock.slots_per_day), asked + (at is not None))
                    else None,
                    attention=site_status(site)["attention"] if at is None else [],
                    names=contents.names,
                    alerts=contents.alerts(),
                    feeds=contents.feeds(),
                    feed_hours=FEED_HOURS,
                    charts=contents.charts(),
                    written_at=clock.now(),
                )
            )
        draft.write_text(page, encoding="utf-8")
    return output.resolve()


def _environment() -> Environment:
    loader = PackageLoader("odpredict.serve.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals["source"] = lambda name: Markup(loader.get_source(environment, name)[0])
    environment.filters["runs"] = lambda states: [(state, len(list(run))) for state, run in groupby(states)]
    return environment
