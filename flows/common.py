"""What all flows share: their site, steps with retries, progress and artifacts."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import psutil
from prefect import State, get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Failed

from odpredict.errors import DatabaseUnreachable, InputError, TooLittleHistory, first_line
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


def refusing_bad_forms(run: Callable[P, R]) -> Callable[P, R | State]:
    """What a person typed cannot be used: the run fails as Refused, and that sends no alarm."""

    @wraps(run)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R | State:
        try:
            return run(*args, **kwargs)
        except (InputError, TooLittleHistory) as error:
            if not any(flow_run.parameters.values()):  # nothing was typed
                raise
            get_run_logger().error("%s", error)
            return Failed(name="Refused", message=str(error))

    return checked


class ProgressCard:
    """A run's only progress artifact, which says what the run is doing now."""

    def __init__(self) -> None:
        self._id: UUID | None = None
        self._what, self._shown_at = "", 0.0

    def __call__(self, what: str, share: float) -> None:
        if what == self._what and share < 1 and time.monotonic() - self._shown_at < PROGRESS_SECONDS:
            return
        self._what, self._shown_at = what, time.monotonic()
        with inessential("show progress"):
            if self._id:
                update_progress_artifact(self._id, 100 * share, description=_literal(what))
            else:
                self._id = create_progress_artifact(100 * share, description=_literal(what))  # type: ignore[assignment]

    def finish(self) -> None:
        if self._id:
            self("Finished", 1)


def progress_bars() -> ProgressCard:
    return _card_of(flow_run.id)


@cache
def _card_of(run_id: str) -> ProgressCard:
    return ProgressCard()


def summarize(site: Site, text: str, header: Sequence[str] = (), rows: Iterable[Sequence[object]] = ()) -> None:
    """Leave the run's artifact: a sentence, and a table if there are rows."""
    progress_bars().finish()
    get_run_logger().info("%s", text)
    table = [" | ".join(["", *map(_literal, row), ""]).strip() for row in (header, *rows)]
    lines = [_literal(text) + " Simulated data." * site.settings.network.simulated]
    if table[1:]:
        lines += ["", table[0], "|" + "---|" * len(header), *table[1:]]
    with inessential("save the summary"):
        create_markdown_artifact("\n".join(lines), key=f"{slug(site.name)}-{flow_run.flow_name}", description="Summary")


def _literal(value: object) -> str:
    """Names come from files, and must not be read as Markdown."""
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"([\\`*_\[\]<>|!#~&])", r"\\\1", text)
