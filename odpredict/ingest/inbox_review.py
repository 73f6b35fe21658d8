"""What a run over the inbox should tell besides its own loads: those of forecast runs, and the files left lying."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from odpredict.errors import InputError
from odpredict.ingest.account import LoadReport, Outcome
from odpredict.ingest.arrivals import Arrival, Inbox, ends_mid_row, is_open_for_writing, open_inbox
from odpredict.ingest.parse.columns import printable
from odpredict.site import KINDS, Site
from odpredict.store import inbox as store
from odpredict.store.inbox import Past, Seen
from odpredict.store.records import ledger

EMPTY_MENTIONED_SECONDS = 7 * 86_400


class Cause(StrEnum):
    EMPTY = "is empty."
    CUT = "ends in mid-row. It is left for now, as the rest may still come."
    BEING_WRITTEN = "is still being written."
    MISPLACED = f"is in no folder that is read. Move it to one of {', '.join(KINDS)}."
    NO_INBOX = "does not exist for this worker. Check [ingest] inbox."


class PassedOver(NamedTuple):
    path: str
    cause: Cause

    def __str__(self) -> str:
        return f"{printable(self.path, 255)} {self.cause}"


@dataclass
class InboxReview:
    loaded_by_forecasts: list[LoadReport] = field(default_factory=list)
    refused: list[LoadReport] = field(default_factory=list)  # by any run, and not mended, removed or withdrawn yet
    passed_over: list[PassedOver] = field(default_factory=list)


def review_inbox(site: Site, kinds: Collection[str], since: datetime) -> InboxReview:
    """Call it after `load_inbox`. Misplaced files belong to no kind, and are found by a review of all kinds."""
    review = InboxReview()
    with open_inbox(site) as inbox, site.database.connection() as connection:
        if not inbox.exists():
            return InboxReview(passed_over=[PassedOver(site.settings.ingest.inbox, Cause.NO_INBOX)])
        for kind in kinds:
            arrivals = inbox.arrivals(kind)
            seen = store.read_seen(connection, kind, [each.key for each in arrivals])
            recent = [each for each in seen.values() if each.seen_at >= since]
            by_forecasts = {each.file_id for each in recent if each.by_forecast}
            for file_id in sorted({each.file_id for each in recent}):
                if (file := ledger.by_id(connection, file_id)) and file.status == "refused":
                    review.refused.append(LoadReport.of(file, Outcome.REFUSED))
                elif file and file.status == "loaded" and file_id in by_forecasts:
                    review.loaded_by_forecasts.append(LoadReport.of(file, Outcome.LOADED))
            review.passed_over += _left_lying(inbox, kind, arrivals, seen)
        if set(kinds) == set(KINDS):
            elsewhere = inbox.arrivals("", Past(frozenset(KINDS)))
            review.passed_over += [PassedOver(each.key, Cause.MISPLACED) for each in reversed(elsewhere)]
    return review


def _left_lying(inbox: Inbox, kind: str, arrivals: list[Arrival], seen: dict[str, Seen]) -> Iterator[PassedOver]:
    """Newest first. A whole file that has only just come is no fault, and the next run loads it."""
    for arrival in reversed(arrivals):
        name = f"{kind}/{arrival.key}"
        if not arrival.size:
            if time.time() - arrival.modified < EMPTY_MENTIONED_SECONDS:
                yield PassedOver(name, Cause.EMPTY)
        elif not arrival.is_as(seen.get(arrival.key)):
            with suppress(OSError, InputError), inbox.fetch(kind, arrival) as path:  # its load reports those
                if is_open_for_writing(path):
                    yield PassedOver(name, Cause.BEING_WRITTEN)
                elif ends_mid_row(path):
                    yield PassedOver(name, Cause.CUT)
