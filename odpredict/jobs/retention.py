"""Removing what has outlived the [retention] settings. Actuals never do."""

from dataclasses import dataclass

from odpredict.domain.clock import DAY
from odpredict.site import Site
from odpredict.store import maintenance
from odpredict.store.database import server_time
from odpredict.store.partitions import current_shelves, drop_shelf


@dataclass(frozen=True)
class Removed:
    shelves: int
    runs: int
    versions: int


def apply_retention(site: Site) -> Removed:
    """Age counts from when a forecast was written, so a backfill of old days is kept as long as a live forecast."""
    from odpredict.ingest import expire_card_hashes

    retention = site.settings.retention
    kept_days = {"main": retention.forecast_days, "extra": min(retention.detail_days, retention.forecast_days)}
    expire_card_hashes(site)
    with site.database.connection() as connection:
        now = server_time(connection)
        current_shelves(connection)
        shelves = sum(
            drop_shelf(connection, shelf)
            for kind, days in kept_days.items()
            for shelf in maintenance.expired_shelves(connection, kind, now - days * DAY)
        )
        runs = maintenance.delete_empty_runs(connection, now - kept_days["main"] * DAY)
        versions = maintenance.delete_unused_versions(connection, now - kept_days["extra"] * DAY)
    return Removed(shelves, runs, versions)
