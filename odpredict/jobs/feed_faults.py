"""What a forecast should have seen, and did not."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.feeds import FEEDS, FeedName, FeedSeen
from odpredict.domain.verdicts import SUSPECT, Reason, Verdict
from odpredict.errors import first_few
from odpredict.features.profile import NEGLIGIBLE, day_weights
from odpredict.ingest.quality.doubts import Doubt, find_doubts
from odpredict.snapshot import Snapshot
from odpredict.snapshot.silence import SILENT_DAYS

LEFT_OUT = "were left out (see suspect_counts)"
LEAP = (
    "leap far above the usual, as a spike or cumulative counters do, and are left out unless the next interval "
    "confirms them"
)
MUCH_OF_THE_USUAL = 0.25


def feeds_seen(snapshot: Snapshot, targets: np.ndarray) -> dict[FeedName, FeedSeen]:
    """Each feed that the site has had, with a line for whatever a forecast of `targets` lacks or doubts of it."""
    return {feed: _seen(snapshot, feed, targets) for feed in FEEDS if snapshot.has(feed).any()}


def faults_in(feeds: Mapping[FeedName, FeedSeen]) -> list[str]:
    return [fault for seen in feeds.values() for fault in seen["faults"]]


def _seen(snapshot: Snapshot, feed: FeedName, targets: np.ndarray) -> FeedSeen:
    timeline, faults = snapshot.timeline, list[str]()
    if len(due := np.flatnonzero(snapshot.is_due(feed) & timeline.in_service)):
        day = due[timeline.day[due] == timeline.day[due[-1]]]
        subject = f"the live {FEEDS[feed]}" if snapshot.is_live(feed) else f"the {FEEDS[feed]}"
        newest = list(_in_newest(snapshot, feed, day))
        faults += _lines(snapshot, subject, newest, f"{{}}, and {LEFT_OUT}")
        faults += _lines(snapshot, subject, _doubts(snapshot, feed), "look as if they {}, and are followed meanwhile")
        earlier = [verdict for verdict in _in_like_days(snapshot, feed, targets) if verdict not in newest]
        faults += _lines(snapshot, f"the {FEEDS[feed]}", earlier, f"{{}} and {LEFT_OUT}, with few like days to go by")
        faults += _missing(snapshot, feed, day[-1:] if snapshot.is_live(feed) else day, subject)
    known = np.flatnonzero(snapshot.has(feed) & timeline.in_service)
    last = next((t for t in known[::-1] if snapshot.is_delivered(t, feed).any()), None)
    return FeedSeen(
        until=None if last is None else int(timeline.clock.epoch(timeline.interval[last] + 1)), faults=faults
    )


def _lines(snapshot: Snapshot, subject: str, found: Sequence[Verdict | Doubt], wording: str) -> Iterator[str]:
    """One for each reason, the most telling first. `wording` has a place for what is wrong with the counts."""
    for reason in (*SUSPECT, Reason.MAYBE_SPIKE):
        if same := [each for each in found if each.reason == reason]:
            keys = {each.station for each in same}
            where = "" if None in keys else f" of {_names(snapshot, sorted(key for key in keys if key is not None))}"
            start = snapshot.timeline.clock.label(min(each.start for each in same))
            yield f"{subject}{where} from {start} {wording.format(SUSPECT[reason]) if reason in SUSPECT else LEAP}"


def _in_newest(snapshot: Snapshot, feed: FeedName, day: np.ndarray) -> Iterator[Verdict]:
    """The whole network's faults of that day, and with a live feed the stations' in its newest interval."""
    timeline, delivered = snapshot.timeline, np.flatnonzero(snapshot.has(feed))
    if snapshot.is_live(feed) and delivered[-1] > day[-1]:  # a morning's first issues read the closed hours
        day = delivered[timeline.day[delivered] == timeline.day[delivered[-1]]]
    first, newest = timeline.interval[day[[0, -1]]]
    begun = [verdict for verdict in snapshot.verdicts(feed) if verdict.start <= newest and first < verdict.end]
    current = [verdict for verdict in begun if snapshot.is_live(feed) and newest < verdict.end]
    yield from (each for each in begun if each.reason in SUSPECT and (each.station is None or each in current))
    settled = {verdict.station for verdict in current if verdict.reason in SUSPECT}
    yield from (each for each in current if each.reason == Reason.MAYBE_SPIKE and not settled & {None, each.station})


def _doubts(snapshot: Snapshot, feed: FeedName) -> list[Doubt]:
    """On the live feed whose counts are followed."""
    timeline = snapshot.timeline
    today = np.flatnonzero(snapshot.is_due(feed) & (timeline.day == timeline.day[snapshot.now]))
    followed = next((each for each in snapshot.live_feeds if snapshot.has(each)[today].any()), None)
    return list(find_doubts(snapshot, today)) if feed == followed else []


def _in_like_days(snapshot: Snapshot, feed: FeedName, targets: np.ndarray) -> Iterator[Verdict]:
    """The faults without whose counts the usual of a target rests on clearly less, as it does after a Saturday's."""
    timeline, past = snapshot.timeline, snapshot.past
    if not (suspect := [verdict for verdict in past.verdicts(feed) if verdict.reason in SUSPECT]):
        return
    targets, missed = targets[timeline.in_service[targets]], np.zeros((len(timeline), len(snapshot.network)), bool)
    for day in np.unique(timeline.day[targets]):
        t = timeline.grid[:, timeline.slot[targets[timeline.day[targets] == day]]]
        weights, is_suspect = day_weights(snapshot, day)[:, None, None], past.is_suspect(t, feed)
        is_much = (weights * is_suspect).sum(axis=0) > MUCH_OF_THE_USUAL * weights.sum()
        missed[t] |= is_suspect & is_much & (weights > NEGLIGIBLE * weights.max())
    for verdict in suspect:
        stations = slice(None) if verdict.station is None else verdict.station
        if missed[timeline.between(verdict.start, verdict.end), stations].any():
            yield verdict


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
