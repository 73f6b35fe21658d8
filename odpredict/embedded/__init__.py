"""The PostgreSQL server that lives in a site's folder."""

from pathlib import Path


def start(folder: Path, *, create: bool = False) -> str:
    """Start the site's server unless it runs, and return the URL of its database."""
    raise NotImplementedError


def stop(folder: Path) -> None:
    """Stop the site's server if it runs."""
    raise NotImplementedError
