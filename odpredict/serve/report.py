"""The page as a file, with its data inside."""

from pathlib import Path

from odpredict.domain.axes import Interval
from odpredict.domain.clock import EARLY
from odpredict.errors import InputError
from odpredict.jobs.score import score_days
from odpredict.output import replacing
from odpredict.progress import Progress, silent
from odpredict.serve.page.documents import Outlook, documents
from odpredict.serve.page.html import page_html
from odpredict.serve.page.issue import Issue
from odpredict.site import Site


def write_report(site: Site, at: Interval | None, output: Path, progress: Progress = silent) -> Path:
    """Show the newest issue up to `at`, by default now. Days that are not scored yet are scored first."""
    clock = site.clock
    with replacing(output) as draft:
        score_days(site, progress)
        until = clock.now() + EARLY if at is None else clock.start(at)
        with site.database.transaction(read_only=True) as connection:
            issue = Issue.newest(site, connection, until)
        if not issue:
            when = "" if at is None else f" --at {until:%Y-%m-%dT%H:%M}"
            raise InputError(f"No forecast was issued by {until:%Y-%m-%d %H:%M}. Run `odpredict forecast{when}` first.")
        made = {name: make() for name, make in documents(issue, Outlook.of(issue), is_present=at is None).items()}
        title = f"{site.name} · forecast of {clock.label(issue.interval)}"
        draft.write_text(page_html(made, title, None if at is None else until), encoding="utf-8")
    return output.resolve()
