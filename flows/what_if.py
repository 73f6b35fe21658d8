"""The flow behind the form in which a planner tries out events."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from prefect import flow
from pydantic import BaseModel, Field

from odpredict.flows.common import (
    dated_name,
    lower_priority,
    open_site,
    progress_bars,
    refusing_bad_forms,
    step,
    summarize,
)
from odpredict.settings.files import Layout


class EventRow(BaseModel):
    """A row of an events file."""

    kind: Literal["closed", "crowd", "adjust"] = "closed"
    start: str = Field(description="Local time, like 2024-03-24 10:00")
    end: str = Field(description="Local time, like 2024-03-24 16:00")
    station: str | None = Field(default=None, description="Id or name. Empty for a whole line, or for the network")
    to_station: str | None = Field(default=None, description="The other end of a closed stretch")
    line: str | None = Field(default=None, description="The line that is closed. Empty for all that run there")
    attendance: int | None = Field(default=None, description="Of a crowd")
    category: str | None = Field(default=None, description="Of a crowd, such as concert")
    factor: float | None = Field(default=None, description="What an adjustment multiplies the forecast by")


@flow(name="what-if", flow_run_name=dated_name)
@refusing_bad_forms
def what_if(name: str, events: list[EventRow] | str, at: str | None = None) -> None:
    """Lay closures, crowds or adjustments over the outlook, and store the result under a name. Nothing is published.

    Args:
        name: The result's name in the scenario views. It replaces an earlier one of that name.
        events: The events; or the text of an events file; or the path of one, from the site's folder.
        at: Use what was known at this local time, like 2024-03-04T07:30. Left empty, it is now.
    """
    lower_priority()
    from odpredict.jobs import what_if as job

    site = open_site()
    with TemporaryDirectory() as folder:
        path, layout = Path(folder) / "events.csv", Layout()
        if isinstance(events, list):
            with path.open("w", encoding="utf-8", newline="") as stream:
                table = csv.DictWriter(stream, list(EventRow.model_fields))
                table.writeheader()
                table.writerows(event.model_dump() for event in events)
        elif "\n" in events.strip():
            path.write_text(events, encoding="utf-8")
        else:
            path = site.folder / events.strip()
            layout = site.settings.files.layout("events", path.name)
        issue = site.clock.issue_at(at or None)
        summary = step(
            "work out the what-if", job.what_if, site, path, name, issue, layout=layout, progress=progress_bars()
        )
    summarize(site, summary.headline, ("topic", "result"), summary.rows)
