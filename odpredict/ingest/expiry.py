"""Forgetting card hashes once they are no longer needed for pairing."""

from datetime import date, timedelta

import numpy as np

from odpredict.ingest import records
from odpredict.ingest.update import SEALING
from odpredict.site import Site
from odpredict.store.database import lock
from odpredict.store.records import packed


def expire_card_hashes(site: Site) -> list[date]:
    """Seal the days that have hashes older than `card_days`, and return them. Their counts and trips stay."""
    clock, age = site.clock, timedelta(days=site.settings.ingest.card_days)
    with site.database.transaction() as connection:
        if not packed.expired_records(connection, age):
            return []
        lock(connection, SEALING)
        expired = packed.expired_records(connection, age)
        days = sorted({clock.day(interval) for _, interval, is_covered in expired if is_covered})
        for day in days:
            packed.seal(connection, clock.whole_day(day))
        # A stray tap must not seal a day whose own file may be yet to come, so it only loses its card.
        for file_id, interval, _ in packed.expired_records(connection, age):
            taps = np.frombuffer(packed.taps_with_cards(connection, file_id, interval) or b"", records.TAP).copy()
            taps["card"] = records.numbered(taps["event"])
            entries = int(records.event_is_entry(taps["event"]).sum())
            packed.strip_cards(connection, file_id, interval, len(taps), entries, taps.tobytes())
        packed.forget_travellers(connection, range(2**31 - 1))
    return days
