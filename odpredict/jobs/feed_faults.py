"""What a forecast should have seen, and did not."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.feeds import FEEDS, FeedName, FeedSeen
from odpredict.domain.verdicts import IN_DOUBT, SUSPECT, Reason, Verdict
from odpredict.errors import first_few
from odpredict.snapshot import Snapshot
from odpredict.snapshot.silence import SILENT_DAYS

CAUSES = {reason: f"{words}, and were left out (see suspect_counts)" for reason, words in SUSPECT.items()} | IN_DOUBT


def feeds_seen(snapshot: Snapshot) -> dict[FeedName, FeedSeen]:
    """Each feed that the site has had, with a line for whatever is absent or suspect in its newest delivery."""
    return {feed: _seen(snapshot, feed) for feed in FEEDS if snapshot.has(feed).any()}


def faults_in(feeds: Mapping[FeedName, FeedSeen]) -> list[str]:
    return [fault for seen in feeds.values() for fault in seen["faults"]]


def _seen(snapshot: Snapshot, feed: FeedName) -> FeedSeen:
    timeline, faults = snapshot.timeline, list[str]()
    if len(due := np.flatnonzero(snapshot.is_due(feed) & timeline.in_service)):
        day = due[timeline.day[due] == timeline.day[due[-1]]]
        subject = f"the live {FEEDS[feed]}" if snapshot.is_live(feed) else f"the {FEEDS[feed]}"
        faults += _suspect(snapshot, feed, day, subject)
        faults += _missing(snapshot, feed, day[-1:] if snapshot.is_live(feed) else day, subject)
    known = np.flatnonzero(snapshot.has(feed) & timeline.in_service)
    newest = next((t for t in known[::-1] if snapshot.is_delivered(t, feed).any()), None)
    return FeedSeen(
        until=None if newest is None else int(timeline.clock.epoch(timeline.interval[newest] + 1)), faults=faults
    )


def _suspect(snapshot: Snapshot, feed: FeedName, day: np.ndarray, subject: str) -> Iterator[str]:
    """The whole network's faults of that day, and with a live feed the stations' in its newest interval."""
    timeline, delivered = snapshot.timeline, np.flatnonzero(snapshot.has(feed))
    if snapshot.is_live(feed) and delivered[-1] > day[-1]:  # a morning's first issues read the closed hours
        day = delivered[timeline.day[delivered] == timeline.day[delivered[-1]]]
    first, newest = timeline.interval[day[[0, -1]]]
    found: dict[Reason, list[Verdict]] = {}
    for verdict in snapshot.verdicts(feed):
        spoils_day = verdict.station is None and verdict.reason in SUSPECT and first < verdict.end
        is_newest = snapshot.is_live(feed) and verdict.reason in CAUSES and newest < verdict.end
        if verdict.start <= newest and (spoils_day or is_newest):
            found.setdefault(verdict.reason, []).append(verdict)
    for reason in [reason for reason in SUSPECT if reason in found] or found:
        keys = {verdict.station for verdict in found[reason]}
        where = "" if None in keys else f" of {_names(snapshot, sorted(key for key in keys if key is not None))}"
        start = timeline.clock.label(min(verdict.start for verdict in found[reason]))
        yield f"{subject}{where} from {start} {CAUSES[reason]}"


def _missing(snapshot: Snapshot, feed: FeedName, newest: np.ndarray, subject: str) -> Iterator[str]:
    clock = snapshot.timeline.clock
    expected = snapshot.is_expected(newest).all(axis=0) & snapshot.exists(newest[-1])
    seen = np.logical_or.reduce(snapshot.is_delivered(newest, feed))
    if seen[expected].all() or not len(silent := np.flatnonzero(expected & ~seen & _has_reported(snapshot, feed))):
        return
    since = _silent_since(snapshot, feed, silent if seen.any() else np.arange(len(seen)))
    where = f" for {_names(snapshot, silent.tolist())}" if seen.any() else ""
    if snapshot.is_live(feed):
        yield f"{subject} are missing{where} since {clock.label(since)}"
    elif (day := clock.day(Interval(snapshot.timeline.interval[newest[0]]))) == clock.day(since):
        yield f"{subject} of {day} are missing{where}"
    else:
        yield f"{subject} of {clock.day(since)} to {day} are missing{where}"


def _silent_since(snapshot: Snapshot, feed: FeedName, stations: np.ndarray) -> Interval:
    """The first interval of service after the last record of any of them, however many days ago that was."""
    timeline = snapshot.timeline
    known = np.flatnonzero(snapshot.has(feed) & timeline.in_service)
    since = Interval(timeline.interval[snapshot.has(feed).argmax()])
    for day in np.unique(timeline.day[known])[::-1]:
        t = known[timeline.day[known] == day]
        if len(heard := t[snapshot.is_delivered(t, feed)[:, stations].any(axis=1)]):
            since = Interval(timeline.interval[heard[-1]]) + 1
            break
    while not timeline.clock.in_service(since):
        since += 1
    return since


def _has_reported(snapshot: Snapshot, feed: FeedName) -> np.ndarray:
    """[N] the stations that this feed covered in its last week: some have no gates at all."""
    past = snapshot.past

    def compute() -> np.ndarray:
        known = np.flatnonzero(past.has(feed) & past.timeline.in_service)
        days = past.timeline.day[known]
        week = np.logical_or.reduce(past.is_delivered(known[np.isin(days, np.unique(days)[-SILENT_DAYS:])], feed))
        return week if week.any() else ~week  # the whole feed has been out for longer than that

    return past.cached(("has reported", feed), compute)


def _names(snapshot: Snapshot, keys: Sequence[int]) -> str:
    return first_few([snapshot.network.stations[key].name for key in keys])
