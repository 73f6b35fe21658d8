"""The flow that issues the forecasts of a past range, on as many workers as the pool has."""

from datetime import date
from functools import partial

from prefect import flow
from prefect.runtime import flow_run

from odpredict.flows.common import lower_priority, open_site, progress_bars, refusing_bad_forms, step, summarize
from odpredict.progress import Progress
from odpredict.runtime.prefect.flow_runs import runs_for_days, withdraw


def _name() -> str:
    given = flow_run.parameters
    day = f", day {given['only_day']}" if given.get("only_day") else ""
    name = f"backfill {given.get('start')} to {given.get('end')}{day}"
    return "".join("-" if character in "/%&<>" else character for character in name)[:200]


@flow(name="backfill", flow_run_name=_name)
@refusing_bad_forms
def backfill(start: str, end: str, replace: bool = False, only_day: date | None = None) -> None:
    """Issue every forecast of a past range. If no model is old enough, one is trained first.

    Args:
        start: The first issue, in the site's local time: a service day like 2024-03-04, or a time like
            2024-03-04T07:30.
        end: Where to stop, written the same way. It is excluded, so 2024-03-05 ends with the service day of
            2024-03-04. It cannot be in the future.
        replace: Also overwrite live issues, the record of what operators saw.
        only_day: Leave it empty. A backfill sets it in the runs that it offers to other workers.
    """
    lower_priority()
    from odpredict.jobs.backfill import prepare_backfill
    from odpredict.jobs.shared_backfill import SharedBackfill

    site, progress = open_site(), progress_bars()
    span = site.clock.span(start, end)
    if only_day:
        joined = step("join the backfill", SharedBackfill.join, site, span, replace)
        if joined and only_day in joined.days:
            summarize(site, f"{only_day}: {step(f'issue {only_day}', joined.issue, only_day, progress)}.")
        else:
            summarize(site, f"No backfill of this range is under way that has {only_day} in it.")
        return

    training = step("check the range and the models", prepare_backfill, site, span, progress)
    work = step("open the backfill", SharedBackfill.begin, site, span, replace)
    # Other workers start from the last day and this run from the first, so it never waits for a run to be taken up.
    with runs_for_days(list(work.days)[:0:-1]) as offered:
        for done, day in enumerate(work.days):
            withdraw(offered.pop(day, None))
            step(f"issue {day}", work.issue, day, partial(_overall, progress, done, len(work.days)))
    counts = step("close the backfill", work.finish)
    summarize(site, f"From {site.clock.label(span.start)} up to {site.clock.label(span.stop)}: {counts}. {training}")


def _overall(progress: Progress, days_done: int, days: int, what: str, share_of_day: float) -> None:
    progress(what, (days_done + share_of_day) / days)
