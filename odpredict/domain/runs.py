"""What a forecast is for, and the record of having issued one."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from odpredict.domain.axes import Interval
from odpredict.domain.feeds import FeedName, FeedSeen


class Task(StrEnum):
    NEXT = "next"  # the next intervals, from today's counts
    OUTLOOK = "outlook"  # whole days ahead


class Mode(StrEnum):
    LIVE = "live"  # made in its own interval
    BACKFILL = "backfill"


class Status(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    FAILED = "failed"


class Run(NamedTuple):
    task: Task
    issue: Interval
    mode: Mode
    started_at: datetime
    finished_at: datetime | None = None
    status: Status = Status.OK
    reason: str | None = None
    version_ids: Sequence[int] = ()
    correlations: Mapping[Any, float] | None = None  # for the bands of its totals, by level
    feeds: Mapping[FeedName, FeedSeen] | None = None

    def degraded_by(self, problems: Iterable[str]) -> "Run":
        reason = "; ".join(dict.fromkeys(filter(None, [self.reason, *problems])))
        return self._replace(status=Status.DEGRADED, reason=reason) if reason else self
