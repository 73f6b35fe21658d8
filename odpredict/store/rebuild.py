"""What becomes of forecasts and models when a site's intervals or days change."""

from odpredict.store.database import Connection, lock, scalar
from odpredict.store.partitions import partition_table


def holds_forecasts_or_models(connection: Connection) -> bool:
    return any(
        scalar(connection, f"select exists (select from odpredict_store.{each})") for each in ("runs", "versions")
    )


def delete_forecasts_and_models(connection: Connection) -> None:
    """Their scores stay."""
    lock(connection, "partitions")
    for (partition,) in connection.execute("delete from odpredict_store.shelves returning id").fetchall():
        connection.execute(f"drop table if exists odpredict_store.{partition_table(partition)}")
    for table in ("runs", "backfills", "scenarios", "versions"):
        connection.execute(f"delete from odpredict_store.{table}")


def set_models_aside(connection: Connection) -> int:
    return connection.execute("update odpredict_store.versions set accepted = false where accepted").rowcount
