"""Quality checks on derived counts: what cannot be true, what is real but not the usual, and lasting changes."""

from odpredict.ingest.quality.update import explained_days, update_verdicts

__all__ = ["explained_days", "update_verdicts"]
