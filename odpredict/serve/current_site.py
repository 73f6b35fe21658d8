"""A site for a process that runs for months."""

import time
from dataclasses import replace

from odpredict.settings import parse_settings
from odpredict.site import Site
from odpredict.store import migrations
from odpredict.store.database import Database
from odpredict.store.identity import Identity, read_identity

FRESH_SECONDS = 10


class CurrentSite:
    """Calling it gives the site with today's calendar, and with any settings that were deployed since the start."""

    def __init__(self, site: Site) -> None:
        self._site, self._read_at = site, time.monotonic()
        self._identity = self._read_identity()

    def __call__(self) -> Site:
        if time.monotonic() - self._read_at > FRESH_SECONDS:
            site, identity = replace(self._site), self._read_identity()  # a copy reads its clock again
            if identity != self._identity:
                settings = parse_settings(identity.settings, "The deployed settings")
                site = replace(site, settings=settings, database=Database(site.database.url, identity.timezone))
            self._site, self._identity, self._read_at = site, identity, time.monotonic()
        return self._site

    def _read_identity(self) -> Identity:
        with self._site.database.transaction(read_only=True) as connection:
            migrations.require_current(connection)
            return read_identity(connection)
