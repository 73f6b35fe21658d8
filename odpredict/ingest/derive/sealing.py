"""What is kept of taps once their card hashes go: counts and trips for every five minutes."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.ingest import records
from odpredict.ingest.derive.cells import keys_of, make_aggregate, make_cells
from odpredict.ingest.derive.taps import paired
from odpredict.settings import parse_settings
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection
from odpredict.store.records import blobs, seals
from odpredict.store.records.aggregates import Aggregate

STEP_MINUTES = 5
LONGEST_TRIP_MINUTES = 1440


def step_clock() -> Clock:
    """Every time zone is a multiple of five minutes from UTC, so one clock serves all sites."""
    return Clock(parse_settings({"network": {"timezone": "UTC", "interval_minutes": STEP_MINUTES}}))


def steps_of(clock: Clock, span: Intervals) -> Intervals:
    return Intervals(*(Interval(clock.epoch(end) // (60 * STEP_MINUTES)) for end in (span.start, span.stop)))


def seal(connection: Connection, clock: Clock, span: Intervals, max_trip_minutes: int) -> None:
    """Keep the counts of `span` and every trip that begins or ends in it, and delete its taps."""
    reach, steps, fine = -(-max_trip_minutes // clock.minutes), steps_of(clock, span), step_clock()
    sealing = np.arange(steps.start, steps.stop)
    for page in paired(connection, clock, Intervals(span.start - 2 * reach, span.stop + reach), max_trip_minutes):
        if found := list(filter(None, (sealed_part(each, sealing) for each in page.aggregates(fine, steps.start)))):
            within = Intervals(found[0].interval, found[-1].interval + 1)
            kept = {each.interval: [each] for each in seals.read_steps(connection, within)}
            seals.replace_steps(connection, (), [added([*kept.get(each.interval, ()), each]) for each in found])
    seals.seal(connection, span)


def forget_unsealed(connection: Connection, clock: Clock, intervals: Iterable[Interval]) -> None:
    """Drop what was kept of these intervals, whose sealed taps have been taken out."""
    reach, parts = LONGEST_TRIP_MINUTES // clock.minutes, clock.minutes // STEP_MINUTES
    for run in records.runs(intervals, reach):
        still = seals.sealed_intervals(connection, Intervals(run.start - reach, run.stop + reach))
        sealed = clock.epoch(np.array(list(still), int))[:, None] // (60 * STEP_MINUTES) + np.arange(parts)
        stored = seals.read_steps(connection, steps_of(clock, Intervals(run.start, run.stop + reach)))
        while some := list(islice(stored, seals.STEPS_A_FETCH)):
            kept = filter(None, (sealed_part(each, sealed.ravel()) for each in some))
            seals.replace_steps(connection, [each.interval for each in some], list(kept))


def sealed_part(aggregate: Aggregate, sealed: np.ndarray) -> Aggregate | None:
    """All of it if its interval is sealed, and else only the trips that began in one that is."""
    if aggregate.interval in sealed:
        return aggregate
    cells = np.frombuffer(aggregate.cells, CELL)
    cells = cells.compress(np.isin(aggregate.interval - cells["lag"].astype(np.int64), sealed))
    return aggregate._replace(filled=0, counts=b"", cells=cells.tobytes()) if len(cells) else None


def added(parts: list[Aggregate]) -> Aggregate:
    """The sum of several aggregates of one interval."""
    each_counts = [np.frombuffer(part.counts, "<i4").reshape(-1, 2) for part in parts]
    counts = np.zeros((max(map(len, each_counts)), 2), "<i4")
    for own in each_counts:
        counts[: len(own)] += own
    cells = records.unpack((part.cells for part in parts), CELL)
    cells = make_cells(keys_of(cells), cells["trips"])
    return make_aggregate(parts[0].interval, counts, cells, max(part.filled for part in parts))


def days_with_taps(connection: Connection, clock: Clock) -> list[Intervals]:
    """Those that are not sealed yet."""
    intervals = set(blobs.intervals_with(connection, "taps", blobs.ALL_TIME))
    days = {clock.day(each) for each in intervals - seals.sealed_intervals(connection, blobs.ALL_TIME)}
    return [clock.whole_day(day) for day in sorted(days)]
