"""What all flows share: their site, steps with retries, progress and artifacts."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import psutil
from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from odpredict.errors import DatabaseUnreachable, first_line
from odpredict.progress import Progress
from odpredict.runtime.prefect.names import SITE_ID_VARIABLE, ZONE_VARIABLE, slug
from odpredict.site import Site

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [2.0, 4, 8, 15, 30, 60, 120]
PROGRESS_SECONDS = 5
LOW_PRIORITY = 10


def step(name: str, job: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Run a job as a task. It is retried while the database is away; any other failure would only repeat."""
    return _run_job.with_options(task_run_name=name)(partial(job, *args, **kwargs))


@task(
    name="step",
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=lambda task, task_run, state: isinstance(state.data, DatabaseUnreachable),
    cache_policy=NO_CACHE,
    persist_result=False,
)
def _run_job(job: Callable[[], Any]) -> Any:
    return job()


def open_site() -> Site:
    return step("open the site", Site.deployed, os.environ.get(SITE_ID_VARIABLE))


def dated_name() -> str:
    """Like "forecast 2024-03-04 07:30", in the site's time."""
    due = flow_run.scheduled_start_time.astimezone(ZoneInfo(os.environ.get(ZONE_VARIABLE, "UTC")))
    return f"{flow_run.flow_name} {due:%Y-%m-%d %H:%M}"


def lower_priority() -> None:
    """Leave the processors to live forecasts. On Linux every thread has its own priority."""
    for thread in {0, *(thread.id for thread in psutil.Process().threads() if psutil.LINUX)}:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, LOW_PRIORITY)


@contextmanager
def inessential(what: str) -> Iterator[None]:
    """A failure in here is logged, and the run goes on."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning("Could not %s: %s", what, first_line(error))


def progress_bars() -> Progress:
    """A bar in the UI for each task."""
    bars: dict[str, UUID] = {}
    shown_at = time.monotonic()

    def show(what: str, share: float) -> None:
        nonlocal shown_at
        if what in bars and share < 1 and time.monotonic() - shown_at < PROGRESS_SECONDS:
            return
        shown_at = time.monotonic()
        with inessential("show progress"):
            if what in bars:
                update_progress_artifact(bars[what], 100 * share)
            else:
                bars[what] = create_progress_artifact(100 * share, description=what)  # type: ignore[assignment]

    return show


def summarize(site: Site, text: str, header: Sequence[str] = (), rows: Iterable[Sequence[object]] = ()) -> None:
    """Leave the run's artifact: a sentence, and a table if there are rows."""
    get_run_logger().info("%s", text)
    table = [" | ".join(["", *map(_literal, row), ""]).strip() for row in (header, *rows)]
    lines = [_literal(text) + " Simulated data." * site.settings.network.simulated]
    if table[1:]:
        lines += ["", table[0], "|" + "---|" * len(header), *table[1:]]
    with inessential("save the summary"):
        create_markdown_artifact("\n".join(lines), key=f"{slug(site.name)}-{flow_run.flow_name or 'run'}")


def _literal(value: object) -> str:
    """Names come from files, and must not be read as Markdown."""
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"([\\`*_\[\]<>|!#~&])", r"\\\1", text)
