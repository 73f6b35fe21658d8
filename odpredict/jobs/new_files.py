"""What an ingest flow tells of the inbox, including the files that forecast runs took before it looked."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from odpredict.ingest.account import LoadReport, Outcome
from odpredict.ingest.inbox_review import PassedOver, review_inbox
from odpredict.site import Site

COLUMNS = ("name", "kind", "status", "read", "loaded", "skipped", "rejected", "notes")
MOST_ROWS = 50  # a live feed brings hundreds of files a day
MOST_PASSED_OVER = 20


class NewFiles(NamedTuple):
    reports: list[LoadReport]
    passed_over: list[PassedOver]

    @property
    def refusal(self) -> str:
        """Empty if no file was refused."""
        if not (refused := [report for report in self.reports if report.status == Outcome.REFUSED]):
            return ""
        return f"Refused files: {len(refused)}. The first is {refused[0].name}: {' '.join(refused[0].notes)}"

    def rows(self) -> list[tuple[object, ...]]:
        """By COLUMNS, the worst first."""
        worst = sorted(self.reports, key=lambda one: (one.status != Outcome.REFUSED, -one.rows_rejected, not one.notes))
        left = self.passed_over[:MOST_PASSED_OVER]
        return [
            *((None, None, "passed over", None, None, None, None, str(file)) for file in left),
            *map(_row, worst[:MOST_ROWS]),
        ]

    def __str__(self) -> str:
        sentences = [f"New files: {len(self.reports)}.", self.refusal]
        if self.passed_over:
            sentences.append(f"Passed over: {len(self.passed_over)}.")
        if len(self.reports) > MOST_ROWS or len(self.passed_over) > MOST_PASSED_OVER:
            sentences.append("The table is shortened. The view ingested_files has every file that was read.")
        return " ".join(filter(None, sentences))


def new_files(site: Site, kinds: Collection[str], own: Iterable[LoadReport], since: datetime) -> NewFiles:
    """`own` is what the calling run has loaded itself."""
    review = review_inbox(site, kinds, since)
    reports = {report.file_id: report for report in (*review.loaded_by_forecasts, *review.refused, *own)}
    return NewFiles(list(reports.values()), review.passed_over)


def _row(report: LoadReport) -> tuple[object, ...]:
    counts = report.rows_read, report.rows_loaded, report.rows_skipped, report.rows_rejected
    return report.name, report.kind, report.status, *counts, " ".join(report.notes)
