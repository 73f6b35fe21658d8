"""One self-contained HTML page about an issue."""

from odpredict.serve.report.page import write_report

__all__ = ["write_report"]
