"""One change to the loaded files, within one transaction: records go in and out, and the rest is derived again."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY
from odpredict.domain.feeds import FEEDS
from odpredict.errors import InputError, SettingsError
from odpredict.ingest.derive import exit_binned
from odpredict.ingest.derive import reference_data as derived
from odpredict.ingest.derive.aggregates import Aggregator
from odpredict.ingest.derive.cards import Publisher
from odpredict.ingest.derive.gaps import Circumstances, Days, GapFinder
from odpredict.ingest.derive.gates import derive_gates
from odpredict.ingest.derive.sealing import forget_unsealed
from odpredict.ingest.quality import explained_days, update_verdicts
from odpredict.site import Site
from odpredict.store.database import Connection, lock, try_lock
from odpredict.store.identity import read_identity
from odpredict.store.network import read_network
from odpredict.store.records import blobs, coverage, ledger, reference_data, seals
from odpredict.store.records.ledger import FEED_OF_KIND, File, FileStatus

# Locks, always taken in this order. Gate counts and card records never wait for each other.
SEALING, REFERENCES, GATES, CARDS = "records: sealing", "records: reference data", "records: gates", "records: cards"


@dataclass
class Update:
    site: Site
    connection: Connection
    touched: dict[str, set[Interval]] = field(default_factory=lambda: defaultdict(set))  # intervals, by kind
    references: set[str] = field(default_factory=set)  # the kinds of reference data that have changed
    changed_days: set[date] = field(default_factory=set)  # those whose actuals are different after `derive`
    corrections: int = 0  # new taps that replace others with their ids
    _to_judge: list[Days] = field(default_factory=list)

    def require_stored_clock(self) -> None:
        """For a job that has waited for `rebuild`."""
        stored, clock = read_identity(self.connection), self.site.clock
        if (stored.interval_minutes, stored.day_turns) != (clock.minutes, clock.day_turns):
            raise SettingsError("The site was rebuilt with other intervals or days meanwhile. Try again.")

    def remove(self, file_ids: list[int], status: FileStatus) -> list[File]:
        """Take files out. One that was refused from the inbox is only dismissed."""
        for file_id in sorted(file_ids):
            lock(self.connection, f"records: file {file_id}")
        files = [self._removable(file_id) for file_id in file_ids]
        self._open_seals(file_ids, is_replaced=status == "replaced")
        for file in files:
            was_sealed = seals.has_sealed_taps(self.connection, file.id)
            intervals = blobs.remove(self.connection, file.id)
            self.touched[file.kind].update(intervals)
            if was_sealed:
                forget_unsealed(self.connection, self.site.clock, intervals)
            coverage.write(self.connection, file.id, file.kind, ())
            self.references |= reference_data.remove_rows(self.connection, file.id)
            reference_data.remove_weather(self.connection, file.turn)
            file.status = status
            ledger.save(self.connection, file)
        return files

    def _removable(self, file_id: int) -> File:
        file = ledger.by_id(self.connection, file_id)
        if file is None:
            raise InputError(f'There is no file {file_id}. See `odpredict sql "select * from ingested_files"`.')
        if file.status not in ("loaded", "refused"):
            raise InputError(f"File {file_id}, {file.name}, is {file.status} already. There is nothing to take out.")
        return file

    def _open_seals(self, file_ids: list[int], is_replaced: bool) -> None:
        """A sealed time cannot be split by file any more. Replacing the file that had most of it replaces it all."""
        shares = seals.sealed_with(self.connection, file_ids)
        others = {file_id: taps for file_id, taps in shares.items() if file_id not in file_ids}
        if others and not (is_replaced and 2 * sum(others.values()) <= sum(shares.values())):
            ids = " ".join(map(str, sorted(shares)))
            raise InputError(
                "The card hashes of that day have expired, so it is sealed and can only be replaced whole. "
                f"Replace its largest file, or run `odpredict withdraw {ids}` and load the day again."
            )
        if others:
            seals.unseal(self.connection, file_ids)

    def rebuild_references(self) -> None:
        if self.references:
            lock(self.connection, REFERENCES)
            before, events = Circumstances.read(self.connection), explained_days(self.connection, self.site.clock)
            derived.rebuild(self.connection, self.references)
            if self.references & {"stations", "links"}:  # and so the travel times
                self.touched["od"] |= blobs.intervals_binned_by_exit(self.connection)
            self.references = set()
            self._to_judge += Circumstances.read(self.connection).differences(before)
            self._to_judge += [
                Days(first, last) for first, last, _ in events ^ explained_days(self.connection, self.site.clock)
            ]

    def judge_all(self) -> None:
        """For records that were loaded by a release without the quality checks."""
        for feed, name in zip(FEEDS, (GATES, CARDS), strict=True):
            lock(self.connection, name)
            update_verdicts(self.connection, self.site, feed, [Days(date.min, date.max)])

    def hold_back_od_by_exit(self, first: date, last: date) -> None:
        """After `derive`. The od of these days is taken out of use if the last week of them lags the gate entries."""
        connection, clock = self.connection, self.site.clock
        if not (files := ledger.od_of_unstated_binning(connection, first, last)):
            return
        last = min(last, max(file.last_date or last for file in files))
        span = Intervals(clock.whole_day(max(first, last - 6 * DAY)).start, clock.whole_day(last).stop)
        if exit_binned.delay_minutes(connection, clock, span, len(read_network(connection))):
            ledger.set_seems_by_exit(connection, files)
            intervals = {size.interval for file in files for size in blobs.sizes(connection, file.id)}
            Update(self.site, connection, {"od": intervals}).derive()

    def derive(self) -> int:
        """Returns how many of the new records were duplicates."""
        connection, clock, duplicates = self.connection, self.site.clock, 0
        days: set[date] = set()
        for feed, name in zip(FEEDS, (GATES, CARDS), strict=True):
            touched = {kind: own for kind, own in self.touched.items() if own and FEED_OF_KIND[kind] == feed}
            # Gate counts may show that cards are lacking, but live counts must never wait for the cards' lock.
            days = {day for day in days if day < clock.day(clock.interval(clock.now()))}
            if touched or self._to_judge:
                lock(connection, name)
            elif not days or not try_lock(connection, name):
                continue
            stations = len(read_network(connection))
            if touched and feed == "gates":
                days = {clock.day(each) for each in derive_gates(connection, clock, touched["counts"], stations)}
            elif touched:
                aggregator = Aggregator(connection, self.site)
                for kind, intervals in touched.items():
                    aggregator.update(kind, intervals)
                publisher = Publisher(connection, clock, stations, aggregator.longest_lag)
                days |= publisher.publish(aggregator.changes, set().union(*touched.values()))
                duplicates, self.corrections = aggregator.changes.duplicates, aggregator.changes.corrections
            self.changed_days |= days
            changed = [*(Days(day, day) for day in days), *self._to_judge]
            GapFinder(connection, self.site, feed).update(changed)
            update_verdicts(connection, self.site, feed, changed)
        return duplicates
