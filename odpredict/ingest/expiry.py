"""Forgetting card hashes once they are no longer needed for pairing."""

from datetime import date, timedelta

import numpy as np

from odpredict.ingest import records
from odpredict.ingest.update import SEALING
from odpredict.site import Site
from odpredict.store.database import lock
from odpredict.store.records import open_entries, seals


def expire_card_hashes(site: Site) -> list[date]:
    """Seal the days that have hashes older than `card_days`, and return them. Their counts and trips stay."""
    clock, age = site.clock, timedelta(days=site.settings.ingest.card_days)
    with site.database.transaction() as connection:
        if not seals.expired(connection, age):
            return []
        lock(connection, SEALING)
        days = sorted({clock.day(each.interval) for each in seals.expired(connection, age) if each.is_covered})
        for day in days:
            seals.seal(connection, clock.whole_day(day))
        # A stray tap must not seal a day whose own file may be yet to come, so it only loses its card.
        for stray in seals.expired(connection, age):
            taps = np.frombuffer(seals.taps_with_cards(connection, stray), records.TAP).copy()
            taps["card"] = records.numbered(taps["event"])
            seals.strip_cards(connection, stray, taps.tobytes())
        open_entries.forget(connection)
    return days
