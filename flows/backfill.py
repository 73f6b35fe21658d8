"""The flow that issues the forecasts of a past range, on as many workers as the pool has."""

from prefect import flow
from prefect.runtime import flow_run

from odpredict.domain.axes import Intervals
from odpredict.flows.common import give_way, inessential, open_site, progress_bars, step, summarize
from odpredict.runtime.prefect.helpers import HELPER_TAG, Helpers


def _name() -> str:
    given = flow_run.parameters
    name = f"backfill {given.get('start')} to {given.get('end')}" + " (helper)" * (HELPER_TAG in flow_run.tags)
    return "".join("-" if character in "/%&<>" else character for character in name)[:200]


@flow(name="backfill", flow_run_name=_name)
def backfill(start: str, end: str, replace: bool = False) -> None:
    """Issue every forecast of a past range. If no model is old enough, one is trained first.

    Args:
        start: The first issue, in the site's local time: a service day like 2024-03-04, or a time like
            2024-03-04T07:30.
        end: Where to stop, written the same way. It is excluded, so 2024-03-05 ends with the service day of
            2024-03-04. It cannot be in the future.
        replace: Also overwrite live issues, the record of what operators saw.
    """
    give_way()
    from odpredict.jobs.backfill import IssueCounts
    from odpredict.jobs.shared_backfill import SharedBackfill

    site, progress = open_site(), progress_bars()
    span = site.clock.span(start, end)

    def take(work: SharedBackfill, day: Intervals, *, wait: bool = False) -> IssueCounts | None:
        return step(f"issue {site.clock.issue_day(day.start)}", work.take, day, wait=wait)

    if HELPER_TAG in flow_run.tags:
        tally = IssueCounts()
        if joined := step("join the backfill", SharedBackfill.join, site, span, replace):
            for day in reversed(joined.days):
                tally += take(joined, day) or IssueCounts()
        summarize(site, f"This helper wrote {tally.written} issues.")
        return

    work, helpers = (
        step("check the range and the models", SharedBackfill.begin, site, span, replace, progress),
        Helpers(),
    )
    elsewhere = []
    for place, day in enumerate(work.days):
        with inessential("call on other workers"):
            helpers.recruit(at_most=len(work.days) - place - 1)
        if take(work, day) is None:
            elsewhere.append(day)
        progress("Service days", len(step("count the days", work.days_done)) / len(work.days))
    for day in elsewhere:  # this also finishes the day of a helper that died
        take(work, day, wait=True)
    tally = step("close the backfill", work.finish)
    progress("Service days", 1)
    with inessential("dismiss the helpers"):
        helpers.dismiss()
    summarize(site, f"From {site.clock.label(span.start)} up to {site.clock.label(span.stop)}: {tally}.")
