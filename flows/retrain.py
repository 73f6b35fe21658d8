"""The flow that trains new model versions."""

from prefect import flow

from odpredict.errors import OdpredictError
from odpredict.flows.common import (
    dated_name,
    lower_priority,
    open_site,
    progress_bars,
    refusing_bad_forms,
    step,
    summarize,
)


@flow(name="retrain", flow_run_name=dated_name)
@refusing_bad_forms
def retrain(until: str | None = None) -> None:
    """Train every model, and publish those that do well on the validation days.

    Args:
        until: Train on what was known at this local time, like 2024-03-04T07:30. Left empty, it is now.
    """
    lower_priority()
    from odpredict.jobs import train

    site = open_site()
    issue = site.clock.issue_at(until or None)
    trained = step("train the models", train.retrain, site, issue, None, progress_bars())
    published = ", ".join(sorted({one.model for one in trained.versions if one.id in trained.published}))
    outcome = f"Trained on what was known at {site.clock.label(issue)}. Published: {published or 'nothing new'}."
    summarize(site, " ".join([outcome, *trained.shortfalls]), train.COLUMNS, trained.rows())
    if trained.failures:
        raise OdpredictError(f"{'; '.join(trained.failures)}. The other models were stored.")
