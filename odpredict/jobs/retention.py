"""Removing what has outlived the [retention] settings. Actuals never do."""

from typing import NamedTuple

from odpredict.domain.clock import DAY
from odpredict.site import Site
from odpredict.store.database import server_time
from odpredict.store.partitions import PartitionKind, current_partitions, drop_expired_partitions
from odpredict.store.retention import delete_empty_runs, delete_scenarios, delete_unused_versions


class Removed(NamedTuple):
    partitions: int
    runs: int
    versions: int


def apply_retention(site: Site) -> Removed:
    """Age counts from when a forecast was written, so a backfill of old days is kept as long as a live forecast."""
    from odpredict.ingest import expire_card_hashes

    retention = site.settings.retention
    expire_card_hashes(site)
    with site.database.connection() as connection:
        main_since = server_time(connection) - retention.forecast_days * DAY
        detail_since = max(main_since, server_time(connection) - retention.detail_days * DAY)
        current_partitions(connection)
        partitions = drop_expired_partitions(connection, PartitionKind.MAIN, main_since)
        partitions += drop_expired_partitions(connection, PartitionKind.DETAIL, detail_since)
        delete_scenarios(connection, main_since)
        runs = delete_empty_runs(connection, main_since)
        return Removed(partitions, runs, delete_unused_versions(connection, detail_since))
