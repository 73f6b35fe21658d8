"""What is worth saying about some days once a file for them is in."""

from datetime import date

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY, Clock
from odpredict.store.database import Connection
from odpredict.store.records import actuals, aggregates, health

REVIEWED = 6 * DAY
LATE_MINUTES = 8


def review(connection: Connection, clock: Clock, kind: str, first: date, last: date, stations: int) -> list[str]:
    span = Intervals(clock.whole_day(first).start, clock.whole_day(last).stop)
    notes = health.missing_times(connection, clock, "gates" if kind == "counts" else "cards", span)
    if kind == "taps":
        found = aggregates.sums(connection, kind, span)
        taps, trips = sum(each.entries + each.exits for each in found), sum(each.trips for each in found)
        if taps:
            notes.append(f"The taps of its days make {trips:,} trips; {max(0, 1 - 2 * trips / taps):.1%} are unpaired.")
        if taps >= health.FEWEST_TAPS and not any(each.exits for each in found):
            notes.append(
                "They are all entries, so exits and OD are missing. If your system has exit taps, the day is out of "
                "balance: check `entry` and `exit` under [files.taps]."
            )
        else:
            notes += health.imbalances(connection, clock, span)
    if kind in ("od", "counts"):
        recent = Intervals(clock.whole_day(max(first, last - REVIEWED)).start, span.stop)
        if (minutes := _od_delay(connection, clock, recent, stations)) >= LATE_MINUTES:
            notes.append(
                f"{health.BY_EXIT}: its row sums lag the gate entries by about {minutes} minutes. "
                "Trips belong to the interval of their entry: withdraw the od file, and export it that way."
            )
    return notes


def _od_delay(connection: Connection, clock: Clock, span: Intervals, stations: int) -> int:
    """The shift in minutes at which the gate entries best match the od file's, if it is clearly better than none."""
    if not aggregates.sums(connection, "od", span):
        return 0
    gates, _ = actuals.read_totals(connection, clock, "gates", span, stations)
    cards, sources = actuals.read_totals(connection, clock, "cards", span, stations)
    both = np.where(np.isnan(gates[..., 0] + cards[..., 0]), 0, 1)
    entered, counted = (np.nansum(each[..., 0] * both, axis=1) for each in (gates, cards))
    usable = np.array([source == "od" for source in sources]) & (entered > 0) & (counted > 0)
    if usable.sum() < 12:
        return 0
    places, errors = np.arange(len(span)), []
    for minutes in range(61):
        shifted = np.interp(places - minutes / clock.minutes, places, entered)[usable]
        errors.append(((shifted / max(shifted.sum(), 1) - counted[usable] / counted[usable].sum()) ** 2).sum())
    return int(np.argmin(errors)) if min(errors) < errors[0] / 2 else 0
