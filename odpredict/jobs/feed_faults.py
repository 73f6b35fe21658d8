"""What a forecast should have seen, and did not."""

from collections.abc import Iterator

import numpy as np

from odpredict.domain.feeds import FEEDS, FeedName
from odpredict.snapshot import Snapshot

STATIONS_NAMED = 5


def feed_faults(snapshot: Snapshot) -> Iterator[str]:
    """A line for each feed that the site has had, and whose newest delivery is absent in whole or in part."""
    timeline = snapshot.timeline
    for feed, words in FEEDS.items():
        due = np.flatnonzero(snapshot.is_due(feed) & timeline.in_service)
        if not snapshot.has(feed).any() or not len(due):
            continue
        day = due[timeline.day[due] == timeline.day[due[-1]]]
        if not snapshot.is_live(feed):
            if not snapshot.has(feed)[day].any():
                yield f"the {words} of {timeline.days[timeline.day[day[0]]].date} are missing"
            continue
        seen = ~np.isnan(snapshot.counts(day, feed)).all(axis=-1)
        expected = snapshot.is_expected(day[-1]) & _has_reported(snapshot, feed)
        if expected.any() and not seen[-1].any():
            since = day[np.flatnonzero(seen.any(axis=1)).max(initial=-1) + 1]
            yield f"the live {words} are missing since {timeline.clock.label(timeline.interval[since])}"
        elif len(silent := np.flatnonzero(expected & ~seen[-1])):
            names = ", ".join(snapshot.network.stations[key].name for key in silent[:STATIONS_NAMED])
            more = f" and {len(silent) - STATIONS_NAMED} more" if len(silent) > STATIONS_NAMED else ""
            yield f"the live {words} are missing for {names}{more}"


def _has_reported(snapshot: Snapshot, feed: FeedName) -> np.ndarray:
    """[N] the stations that this feed covered in its last week: some have no gates at all."""
    past = snapshot.past
    week = np.flatnonzero(past.has(feed))[-7 * snapshot.timeline.clock.slots_per_day :]
    return past.cached(("has reported", feed), lambda: ~np.isnan(past.counts(week, feed)).all(axis=(0, 2)))
