"""The quality checks on a history that never was in a database, for tests and benchmarks."""

from copy import copy
from dataclasses import replace
from datetime import date

import numpy as np

from odpredict.domain.calendar import Calendar
from odpredict.domain.verdicts import Verdict
from odpredict.ingest.quality.comparison import DayCounts
from odpredict.ingest.quality.judge import MEMORY, Judge
from odpredict.snapshot import Feed, History, Timeline
from odpredict.snapshot.verdicts import Verdicts


def with_verdicts(history: History, calendar: Calendar) -> History:
    gates, cards = (_judged(history, calendar, feed) for feed in (history.gates, history.cards))
    return replace(history, gates=gates, cards=cards)


def _judged(history: History, calendar: Calendar, feed: Feed) -> Feed:
    timeline, has_event = history.timeline, history.unusual

    def read(day: date) -> DayCounts:
        span = timeline.clock.whole_day(day)
        t = timeline.between(span.start, span.stop)
        counts = np.where(history.disturbed[t, :, None], np.float32("nan"), feed.totals[t])
        return DayCounts(Timeline(timeline.clock, calendar, [day]), counts, np.zeros_like(has_event[t]), has_event[t])

    found: dict[date, list[Verdict]] = {}
    judge = Judge(calendar, read, found.__getitem__)
    for index in np.unique(timeline.day[feed.parts > 0]):
        day = timeline.days[index].date
        found[day], _ = judge.judge(day, [each for each in found if each >= day - MEMORY])
    judged, verdicts = copy(feed), [verdict for of_day in found.values() for verdict in of_day]
    judged.verdicts = Verdicts(timeline, len(history.network), feed.delay_minutes, verdicts)
    return judged
