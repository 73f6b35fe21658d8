"""Deriving all actuals again from the stored records, also in other intervals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest import records
from odpredict.ingest.derive import sealing
from odpredict.ingest.storing import cover
from odpredict.ingest.update import Update
from odpredict.snapshot.feeds import CELL
from odpredict.store.database import Connection
from odpredict.store.records import aggregates, blobs, ledger, rewriting, seals
from odpredict.store.records.aggregates import Aggregate
from odpredict.store.records.blobs import ALL_TIME, Blob, Size
from odpredict.store.records.ledger import FEED_OF_KIND
from odpredict.store.records.rewriting import ASIDE

SHOWN_FILES = 20


class SealedTaps(NamedTuple):
    """What the taps of sealed days add up to, in order."""

    aggregates: Iterable[Aggregate]
    clock: Clock  # whose intervals they count


def rebuild(update: Update, old: Clock) -> None:
    """From the intervals of `old` to the site's. The caller has locked out all loading."""
    connection, new = update.connection, update.site.clock
    if old.minutes == new.minutes:
        derive_all(update, sealed_as_aggregated(connection, old))
        return
    _seal_whole_intervals(update, old)
    is_coarser = new.minutes % old.minutes == 0
    sealed = sealed_as_aggregated(connection, old) if is_coarser else _sealed_by_step(connection, old, new)
    sizes = rewriting.sealed_sizes(connection)
    rewriting.set_records_aside(connection)
    rewriting.add_sealed_sizes(connection, ((file, each) for file, size in sizes for each in _spread(size, old, new)))
    too_coarse: set[int] = set()
    for kind in FEED_OF_KIND:
        for page in blobs.pages(connection, ASIDE + kind, ALL_TIME):
            blobs.add(connection, kind, _regrouped(kind, page, old, new, too_coarse))
    if too_coarse:
        raise InputError(
            f"Nothing was changed. These files have rows that do not fit into intervals of {new.minutes} minutes: "
            f"{_named(connection, too_coarse)}. Change interval_minutes back and withdraw them. Then rebuild, and load "
            "their days again from finer rows."
        )
    derive_all(update, sealed)


def derive_all(update: Update, sealed: SealedTaps) -> None:
    connection, clock = update.connection, update.site.clock
    rewriting.clear_derived(connection)
    in_intervals = groupby(
        (_in_intervals(each, sealed.clock, clock) for each in sealed.aggregates), lambda a: a.interval
    )
    summed = (sealing.added(list(parts)) for _, parts in in_intervals)
    while page := list(islice(summed, seals.STEPS_A_FETCH)):
        aggregates.replace(connection, "taps", (), page)
    rewriting.drop_those_aside(connection)
    cut = rewriting.cut_files(connection)
    for file in ledger.loaded_ridership(connection):
        cover(connection, clock, file, file.id in cut)
        ledger.save(connection, file)
    for kind in FEED_OF_KIND:
        update.touched[kind] = set(blobs.intervals_with(connection, kind, ALL_TIME))
    update.derive()
    update.touched.clear()


def sealed_as_aggregated(connection: Connection, clock: Clock) -> SealedTaps:
    """In the stored intervals. It is read once `derive_all` has set them aside."""
    sealed = np.array(sorted(seals.sealed_intervals(connection, ALL_TIME)))

    def parts() -> Iterator[Aggregate]:
        for aggregate in aggregates.whole(connection, ASIDE + "taps", ALL_TIME) if len(sealed) else ():
            if part := sealing.sealed_part(aggregate, sealed):
                yield part

    return SealedTaps(parts(), clock)


def _sealed_by_step(connection: Connection, old: Clock, new: Clock) -> SealedTaps:
    """Release 0.1.0 did not keep this."""
    fine = sealing.step_clock()
    kept = {old.containing(fine.epoch(step)) for step in seals.stored_steps(connection)}
    counted = {each.interval for each in aggregates.sums(connection, "taps", ALL_TIME)}
    lacking = [(file, size) for file, size in rewriting.sealed_sizes(connection) if size.interval in counted - kept]
    if lacking:
        days = sorted(old.day(size.interval) for _, size in lacking)
        raise InputError(
            f"Nothing was changed. The taps of {days[0]} to {days[-1]} were sealed in intervals of {old.minutes} "
            f"minutes, which cannot be made into {new.minutes}. Change interval_minutes back, load each of these files "
            f"again with --replaces ID, and then rebuild: {_named(connection, {file for file, _ in lacking})}."
        )
    return SealedTaps(seals.read_steps(connection, ALL_TIME), fine)


def _seal_whole_intervals(update: Update, old: Clock) -> None:
    """A new interval cannot be sealed in part."""
    connection, site = update.connection, update.site
    block = math.lcm(old.minutes, site.clock.minutes)
    sealed = seals.sealed_intervals(connection, ALL_TIME)
    starts = {each - old.start(each).minute % block // old.minutes for each in sealed}
    recorded = set(blobs.intervals_with(connection, "taps", ALL_TIME))
    rest = {start + ahead for start in starts for ahead in range(block // old.minutes)} & (recorded - sealed)
    for span in records.runs(rest):
        sealing.seal(connection, old, span, site.settings.ingest.max_trip_minutes)


def _in_intervals(aggregate: Aggregate, fine: Clock, clock: Clock) -> Aggregate:
    start, cells = fine.epoch(aggregate.interval), np.frombuffer(aggregate.cells, CELL).copy()
    interval = clock.containing(start)
    cells["lag"] = interval - clock.containing(start - fine.seconds * cells["lag"].astype(np.int64))
    filled = (start + aggregate.filled * fine.seconds - clock.epoch(interval)) / clock.seconds
    return aggregate._replace(interval=interval, filled=filled, cells=cells.tobytes())


def _spread(size: Size, old: Clock, new: Clock) -> Iterator[Size]:
    """Evenly, over the new intervals that it overlaps."""
    start = old.epoch(size.interval)
    span = Intervals(new.containing(start), new.containing(start + old.seconds - 1) + 1)
    for place, interval in enumerate(span):
        yield Size(interval, *((count + place) // len(span) for count in size[1:]))


def _regrouped(kind: str, page: list[Blob], old: Clock, new: Clock, too_coarse: set[int]) -> Iterator[Blob]:
    alike = defaultdict[Blob, list[tuple[np.ndarray, np.ndarray]]](list)
    for blob, held in zip(page, records.of_blobs(kind, page), strict=True):
        if kind in ("taps", "trips"):
            intervals = new.containing(records.event_seconds(held["event"]) if kind == "taps" else held["entry"])
        else:
            seconds, held = old.epoch(blob.interval) + 60 * held["minute"].astype(np.int64), held.copy()
            intervals = new.containing(seconds)
            held["minute"] = (seconds - new.epoch(intervals)) // 60
            if (held["minute"] + held["minutes"] > new.minutes).any():
                too_coarse.add(blob.file_id)
        source = blob._replace(interval=Interval(0), size=0, entries=0, data=b"", ids=None, superseded=None)
        alike[source].append((intervals, held))
    for source, parts in alike.items():
        held = records.joined((own for _, own in parts), parts[0][1].dtype)
        for interval, own in records.groups(np.concatenate([intervals for intervals, _ in parts]), held):
            yield records.with_records(kind, source._replace(interval=interval), own)


def _named(connection: Connection, file_ids: set[int]) -> str:
    files = ledger.by_ids(connection, sorted(file_ids)[:SHOWN_FILES])
    more = f" and {len(file_ids) - SHOWN_FILES:,} more" if len(file_ids) > SHOWN_FILES else ""
    return ", ".join(f"{files[each].name} (file {each})" for each in sorted(files)) + more
