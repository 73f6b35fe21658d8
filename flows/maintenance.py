"""The flow that keeps a site small and backed up."""

from prefect import flow

from odpredict.flows.common import dated_name, lower_priority, open_site, step, summarize
from odpredict.jobs.backup import nightly_backup
from odpredict.jobs.retention import apply_retention
from odpredict.runtime.prefect.flow_runs import delete_old_runs


@flow(name="maintenance", flow_run_name=dated_name)
def maintenance() -> None:
    """Remove what has outlived the retention settings, and make a backup if a folder is set."""
    lower_priority()
    site = open_site()
    removed = step("apply the retention settings", apply_retention, site)
    flow_runs = step("delete old flow runs", delete_old_runs, site)
    backup = step("back up", nightly_backup, site)
    rows = [
        ("weekly partitions of forecasts", removed.partitions),
        ("issues", removed.runs),
        ("model versions", removed.versions),
        ("flow runs", flow_runs),
    ]
    summarize(site, f"Backed up to {backup}." if backup else "No backup folder is set.", ("removed", "number"), rows)
