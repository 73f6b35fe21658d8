"""The times for which a file of taps, trips or od speaks, so that no record there means zero."""

from datetime import date, datetime, time
from itertools import groupby
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.store.records.blobs import Size

SPILL_HOURS = 4  # how far a day's last trips may run into the next day
STRAY_SHARE = 0.01  # of the file's usual day
MINOR_SHARE = 0.2
FAR_DAYS = 7
NIGHT_RECORDS = 50  # after midnight, for a night without any to be no coincidence


class Coverage(NamedTuple):
    spans: list[Intervals]
    days: list[date]  # those that it covers, whole or in part
    strays: int  # records outside the spans


def coverage_of(sizes: list[Size], clock: Clock) -> Coverage:
    """`sizes` holds each interval of the file, in order."""
    by_day = groupby(sizes, lambda size: clock.day(size.interval))
    days = {day: np.rec.fromrecords(list(rows), [(name, int) for name in Size._fields]) for day, rows in by_day}
    if not days:
        return Coverage([], [], 0)
    totals = np.sort([rows.records.sum() for rows in days.values()])
    usual = totals[np.searchsorted(np.cumsum(totals), totals.sum() / 2, side="right")]  # of the median record's day
    spans: list[Intervals] = []
    covered, strays, begins_at_midnight = [], 0, False
    for day, rows in days.items():
        whole, share = clock.whole_day(day), rows.records.sum() / usual
        midnight = clock.next_boundary(datetime.combine(day + DAY, time()))
        late = rows.interval >= midnight if day + DAY in days else np.zeros(len(rows), bool)
        early = (rows.interval - whole.start) * clock.minutes < 60 * SPILL_HOURS * (day - DAY in days)
        is_alone = not any(day + apart * DAY in days for apart in range(-FAR_DAYS, FAR_DAYS + 1) if apart)
        is_stray = share < (MINOR_SHARE if is_alone else STRAY_SHARE)
        is_spill = early.all() and day + DAY not in days and (share < MINOR_SHARE or not rows.entries.any())
        # A file of calendar days leaves its last night to the next file.
        is_last_calendar_day = begins_at_midnight and rows.interval[-1] < midnight and day == max(days)
        own = [Intervals(whole.start, midnight) if is_last_calendar_day else whole]
        if is_stray or is_spill or rows.records[~late].sum() < STRAY_SHARE * rows.records[late].sum():
            own = [Intervals(whole.start, rows.interval[early].max() + 1)] if early.any() else []
            own += [Intervals(midnight, whole.stop)] if late.any() else []
            begins_at_midnight |= not spans and rows.records[late].sum() >= NIGHT_RECORDS
            strays += int(rows.records[~early & ~late].sum())
        spans += own
        covered += [day] * bool(own)
    return Coverage(spans, covered, strays)
