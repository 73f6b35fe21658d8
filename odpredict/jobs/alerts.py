"""Alerts for one issue."""

import numpy as np

from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store import alerts
from odpredict.store.database import Connection

RECHECKED = 3  # intervals, since a file of live counts may arrive an issue or two late


def publish_alerts(connection: Connection, site: Site, snapshot: Snapshot) -> None:
    """Call it once the issue's published stations and sections are written."""
    clock, limits = site.clock, site.settings.alerts
    issued_at = clock.start(snapshot.issue)
    alerts.raise_forecast_alerts(connection, issued_at, limits)
    newest = [np.flatnonzero(snapshot.is_due(feed))[-RECHECKED:] for feed in snapshot.live_feeds]
    for t in np.unique(np.concatenate(newest)) if newest else ():
        start = clock.start(snapshot.timeline.interval[t])
        alerts.raise_band_alerts(connection, issued_at, start, snapshot.settled_counts(t), limits)
