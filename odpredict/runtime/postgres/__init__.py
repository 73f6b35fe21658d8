"""The PostgreSQL server that lives in a site's folder."""

from pathlib import Path

from odpredict.runtime.postgres.cluster import Cluster


def start(folder: Path, *, create: bool = False) -> str:
    """Start the site's server unless it runs, and return the URL of its database."""
    cluster = Cluster(folder)
    if url := cluster.running_url():
        return url
    from odpredict.runtime.postgres import server

    return server.start(cluster, create=create)


def stop(folder: Path) -> bool:
    """Stop the site's server. Returns whether it was running."""
    from odpredict.runtime.postgres import server

    return server.stop(Cluster(folder))
