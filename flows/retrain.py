"""The flow that trains new model versions."""

from prefect import flow

from odpredict.flows.common import dated_name, lower_priority, open_site, progress_bars, step, summarize


@flow(name="retrain", flow_run_name=dated_name)
def retrain(until: str | None = None) -> None:
    """Train every model, and publish those that do well on the validation days.

    Args:
        until: Train on what was known at this local time, like 2024-03-04T07:30. Left empty, it is now.
    """
    lower_priority()
    from odpredict.jobs import train

    site = open_site()
    issue = site.clock.issue_at(until or None)
    versions = step("train the models", train.retrain, site, issue, None, progress_bars())
    published = ", ".join(version.model for version in versions if version.accepted) or "nothing new"
    summarize(
        site,
        f"Trained on what was known at {site.clock.label(issue)}. Published: {published}.",
        ("id", "model", "device", "validation RMSE", "accepted", "note"),
        [(one.id, one.model, one.state.device, one.validation_rmse, one.accepted, one.note) for one in versions],
    )
