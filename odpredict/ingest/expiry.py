"""Forgetting card hashes once they are no longer needed for pairing, or their key is lost."""

from datetime import date, timedelta

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.ingest import records
from odpredict.ingest.cards import has_the_stored_key
from odpredict.ingest.derive import sealing
from odpredict.ingest.update import SEALING, Update
from odpredict.site import Site
from odpredict.store.database import Connection, lock
from odpredict.store.records import blobs, coverage, open_entries, seals


def expire_card_hashes(site: Site) -> list[date]:
    """Seal the days that have hashes older than `card_days`, and return them. Their counts and trips stay."""
    clock, age = site.clock, timedelta(days=site.settings.ingest.card_days)
    with site.database.transaction() as connection:
        if not seals.expired(connection, age):
            return []
        lock(connection, SEALING)
        Update(site, connection).require_stored_clock()
        days = sorted({clock.day(each.interval) for each in seals.expired(connection, age) if each.is_covered})
        for day in days:
            sealing.seal(connection, clock, clock.whole_day(day), site.settings.ingest.max_trip_minutes)
        # A stray tap must not seal a day whose own file may be yet to come, so it only loses its card.
        for stray in seals.expired(connection, age):
            _strip_cards(connection, stray)
        open_entries.forget(connection)
    return days


def seal_without_key(site: Site) -> list[date]:
    """If the key that made the stored hashes is not at hand, let taps load with a new one. Returns the days with taps.

    They are sealed, but for the newest, which may be yet to get more. Its hashes expire as they would have.
    """
    clock = site.clock
    with site.database.transaction() as connection:
        lock(connection, SEALING)
        Update(site, connection).require_stored_clock()
        if has_the_stored_key(site, connection):
            return []
        days = sealing.days_with_taps(connection, clock)
        newest = coverage.newest(connection, "taps", clock.interval(clock.now()))
        for day in days:
            if newest and day.stop <= newest and "taps" in coverage.by_kind(connection, day):
                sealing.seal(connection, clock, day, site.settings.ingest.max_trip_minutes)
        seals.forget_key(connection)
        open_entries.forget(connection)
    return [clock.day(day.start) for day in days]


def _strip_cards(connection: Connection, stray: seals.Expired) -> None:
    """Each distinct tap gets a made-up card of its own."""
    stripped = []
    for blob in blobs.each(connection, "taps", Intervals(stray.interval, stray.interval + 1), stray.file_id):
        taps = np.frombuffer(blob.data, records.TAP).copy()
        _, first, place = np.unique(records.mix(taps["card"], taps["event"]), return_index=True, return_inverse=True)
        taps["card"] = records.numbered(taps["event"][first])[place]
        stripped.append(blob._replace(data=taps.tobytes(), has_cards=False))
    seals.remove_taps(connection, stray)
    blobs.add(connection, "taps", stripped)
