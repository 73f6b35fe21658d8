"""The command that replays a past range, and how its scores are shown."""

import csv
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from odpredict.cli.common import From, Names, SiteOption, To, open_site, print_table, progress_bars
from odpredict.domain.feeds import FEEDS
from odpredict.domain.runs import Task
from odpredict.plugins import PROFILE

if TYPE_CHECKING:
    from odpredict.jobs.backtest import Backtest
    from odpredict.site import Site

app = typer.Typer()
SHOWN = ("rmse", "mae", "wmape", "bias", "coverage", "pinball")


@app.command()
def backtest(
    start: From,
    end: To,
    names: Names = None,
    outlook: Annotated[bool, typer.Option("--outlook", help="Score each day's outlook, by days of lead.")] = False,
    scored_from: Annotated[
        datetime | None, typer.Option(formats=["%H:%M"], metavar="HH:MM", help="Leave earlier intervals unscored.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write every score as CSV.")] = None,
    folder: SiteOption = None,
) -> None:
    """Replay weekly retraining and every forecast in a past range, and print the scores. Publishes nothing."""
    from odpredict.jobs.backtest import backtest as run_backtest
    from odpredict.output import replacing

    site, task = open_site(folder), Task.OUTLOOK if outlook else Task.NEXT
    span, first_scored = site.clock.span(start, end), scored_from.time() if scored_from else None
    with replacing(output) if output else nullcontext() as draft:
        with progress_bars() as progress:
            result = run_backtest(site, span, task, names=names, scored_from=first_scored, progress=progress)
        _print_summary(site, result, task)
        if draft:
            _write_csv(result, task, draft)


def _print_summary(site: "Site", result: "Backtest", task: Task) -> None:
    from odpredict.evaluation.scoreboard import ALL, LAST_WEEK, PUBLISHED

    print(*_verdicts(result, task), sep="\n")
    print()
    feeds, horizon = site.settings.feeds, _horizon_name(task)
    for feed, words in FEEDS.items():
        delay = feeds.delay_minutes(feed)
        known = f"nightly at {feeds.cards_ready:%H:%M}" if delay is None else f"with a delay of {delay} minutes"
        print(f"{words.capitalize()} are assumed known {known}.")
    print(*result.trainings, f"{result.issues} issues replayed.", sep="\n")

    scores = {row: errors.metrics() for row, errors in sorted(result.scores.items())}
    print("\nAll scored intervals")
    pooled = [row for row in scores if row.target in ("od", "entries+exits")]
    overall = [row for row in pooled if row.group == ALL and (row.horizon == 1 or row.model == PUBLISHED)]
    overall.sort(key=lambda row: (row.target, row.model != PUBLISHED))
    print_table(("target", "model", horizon, *SHOWN), ((*row[1:], *map(scores[row].get, SHOWN)) for row in overall))
    print(f"\nRMSE at {horizon} 1, by time, day and worst station")
    models, parts = (PUBLISHED, PROFILE, LAST_WEEK), [row for row in pooled if row.group != ALL]
    print_table(
        ("target", "group", *models),
        (
            (row.target, row.group, *(scores.get(row._replace(model=model), {}).get("rmse") for model in models))
            for row in sorted(parts, key=lambda row: (row.target, row.group.startswith("station")))
            if (row.model, row.horizon) == (PUBLISHED, 1)
        ),
    )


def _verdicts(result: "Backtest", task: Task) -> Iterator[str]:
    from odpredict.evaluation.scoreboard import ALL, LAST_WEEK, PUBLISHED, Row

    rmse = {row: errors.metrics()["rmse"] or 0 for row, errors in result.scores.items()}
    ahead = "a day ahead" if task == Task.OUTLOOK else "one interval ahead"
    for target, words in (("od", "Trips"), ("entries+exits", "Stations")):
        if (ours := rmse.get(Row(ALL, target, PUBLISHED, 1))) is not None:
            against = [
                f"{abs(1 - ours / theirs):.0%} {'below' if ours <= theirs else 'above'} {name} {theirs:.4g}"
                for model, name in ((PROFILE, "the profile's"), (LAST_WEEK, "last week's"))
                if (theirs := rmse.get(Row(ALL, target, model, 1)))
            ]
            yield f"{words}, {ahead}: the published RMSE is {', '.join([f'{ours:.4g}', *against])}."


def _write_csv(result: "Backtest", task: Task, path: Path) -> None:
    from odpredict.evaluation.metrics import METRICS

    header = ("group", "target", "model", _horizon_name(task), "cells", *METRICS)
    rows = [(*row, errors.cells, *errors.metrics().values()) for row, errors in sorted(result.scores.items())]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _horizon_name(task: Task) -> str:
    return "lead_days" if task == Task.OUTLOOK else "horizon"
