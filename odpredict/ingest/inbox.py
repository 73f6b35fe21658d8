"""Loading what has arrived in the inbox. Files there are never changed or deleted."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import PurePosixPath

from odpredict.errors import DatabaseUnreachable, InputError, OdpredictError
from odpredict.ingest.account import Account, LoadReport, Refused
from odpredict.ingest.arrivals import NO_PAST, Arrival, Inbox, LocalInbox, ends_mid_row, is_open_for_writing, open_inbox
from odpredict.site import KINDS, Site
from odpredict.store import inbox as store
from odpredict.store.inbox import Past, Seen
from odpredict.store.records import ledger

LIVE_BYTES = 64 << 20  # a forecast does not wait for a larger file; the nightly run loads it
LIVE_FILES = 100  # of a longer backlog, a forecast takes the newest
LIVE_WAIT_SECONDS = 3
LIVE_BUDGET_SECONDS = 60
LONGEST_PAUSE_SECONDS = 3
STALLED_SECONDS = 600
# A forecast notices a change to this many of a kind's newest files: more than a day of five-minute files.
WATCHED_FILES = 300


def load_inbox(site: Site, kinds: Iterable[str] = KINDS, *, live: bool = False, at: float = 0) -> list[LoadReport]:
    """Load the new files of these kinds, oldest first. A refused file is reported, and blocks no other.

    A `live` call serves a forecast: it leaves large files, a long backlog, and files that would have to wait, for a
    later call. Other calls also notice a change to an old file, and retry rejected rows and refused files if the
    settings or the stations have changed since.

    It waits until `at`, in seconds since 1970, and meanwhile does the work that grows with the files of the past.
    """
    reports: list[LoadReport] = []
    with site.database.connection() as connection:
        pasts = store.read_pasts(connection) if live else {}
    with open_inbox(site) as inbox:
        if isinstance(inbox, LocalInbox):
            inbox.list_ahead(pasts, at)
        if (early := at - time.time()) > 0:
            time.sleep(early)
        deadline = time.monotonic() + LIVE_BUDGET_SECONDS
        for kind in sorted(kinds, key=lambda kind: (kind not in ("stations", "gtfs"), KINDS.index(kind))):
            folder = _Folder(site, inbox, kind, live)
            reports += folder.load_newest(pasts.get(kind, NO_PAST), deadline) if live else folder.load_all()
    return reports


@dataclass
class _Folder:
    """One look into one kind's folder."""

    site: Site
    inbox: Inbox
    kind: str
    live: bool

    def load_all(self) -> list[LoadReport]:
        arrivals = self.inbox.arrivals(self.kind)
        seen = self._seen(arrivals)
        # A later file replaces an earlier one's values, so from the first that jumped the queue all are loaded again.
        anew = set(dropwhile(lambda each: not (each.key in seen and seen[each.key].out_of_turn), arrivals))
        anew |= _delivered_again(arrivals, seen)
        due = [
            each
            for each in arrivals
            if each in anew or not each.is_as(seen.get(each.key)) or self._may_recover_rows(seen.get(each.key))
        ]
        reports = [
            report
            for arrival in self._settled(due, NO_PAST)
            for report in self._load(arrival, seen.get(arrival.key), anew=arrival in anew)
        ]
        if arrivals:  # an inbox that is not mounted tonight must not be forgotten
            with self.site.database.connection() as connection:
                store.forget_all_but(connection, self.kind, [each.key for each in arrivals])
            self._add_to_past(NO_PAST, arrivals)
        return reports

    def load_newest(self, past: Past, deadline: float) -> Iterator[LoadReport]:
        arrivals, new, seen = self._look(past)
        if not new and self.inbox.has_skipped_names:
            # The listing skipped the names that sort before the watched files, and a feed may have changed its names.
            arrivals, new, seen = self._look(past := past._replace(first_watched=""))
        anew, is_backlog = _delivered_again(arrivals, seen), len(new) > LIVE_FILES
        for arrival in self._settled(new[-LIVE_FILES:], past):
            if time.monotonic() < deadline:
                yield from self._load(arrival, seen.get(arrival.key), anew=arrival in anew, out_of_turn=is_backlog)
        if len(arrivals) - len(new) > 2 * WATCHED_FILES:
            self._add_to_past(past, arrivals)

    def _look(self, past: Past) -> tuple[list[Arrival], list[Arrival], dict[str, Seen]]:
        arrivals = self.inbox.arrivals(self.kind, past)
        seen = self._seen(arrivals)
        new = [each for each in arrivals if 0 < each.size <= LIVE_BYTES and not each.is_as(seen.get(each.key))]
        return arrivals, new, seen

    def _seen(self, arrivals: list[Arrival]) -> dict[str, Seen]:
        if not arrivals:
            return {}
        with self.site.database.connection() as connection:
            return store.read_seen(connection, self.kind, [each.key for each in arrivals])

    def _add_to_past(self, past: Past, arrivals: list[Arrival]) -> None:
        older = arrivals[:-WATCHED_FILES]
        seen = self._seen(older)
        done = {each.key for each in older if not each.size or each.is_as(seen.get(each.key))}
        watched = [each for each in arrivals if each.key not in done]
        if not self.live:  # only the nightly listing has all of a folder's files
            busy = {each.folder for each in watched}
            whole = {folder: entry for folder, entry in self.inbox.quiet_folders.items() if folder not in busy}
            done = {whole.get(each.folder, each.key) for each in older if each.key in done}
        first_watched = min(each.key for each in watched)
        with self.site.database.connection() as connection:
            store.write_past(connection, self.kind, Past(past.paths | done, first_watched))

    @cached_property
    def _context(self) -> str:
        """A digest of the settings and stations with which files are read now."""
        described = self.site.settings.model_dump_json(include={"files": {self.kind}, "ingest": True})
        with self.site.database.connection() as connection:
            return hashlib.sha256((described + store.stations_digest(connection)).encode()).hexdigest()

    def _may_recover_rows(self, seen: Seen | None) -> bool:
        return not self.live and seen is not None and seen.has_rows_to_recover and seen.context != self._context

    def _settled(self, new: list[Arrival], past: Past) -> list[Arrival]:
        """Those that have not changed for a while. A short wait is better than a forecast without the newest counts."""
        settle_seconds = self.site.settings.ingest.settle_seconds
        waits = {each: min(each.modified + settle_seconds - time.time(), settle_seconds) for each in new if each.size}
        new = [each for each, wait in waits.items() if wait <= LONGEST_PAUSE_SECONDS]
        if (pause := max((waits[each] for each in new), default=0)) > 0:
            time.sleep(pause)
            unchanged = set(self.inbox.arrivals(self.kind, past))
            return [each for each in new if each in unchanged]
        return new

    def _load(
        self, arrival: Arrival, before: Seen | None, *, anew: bool, out_of_turn: bool = False
    ) -> list[LoadReport]:
        """A file that was only copied, renamed or retried keeps its place among the others, unless it comes `anew`."""
        from odpredict.ingest.loading import checksum_of, load_file

        site, kind, checksum, reports = self.site, self.kind, "", []
        try:
            with self.inbox.fetch(kind, arrival) as path:
                is_recent = time.time() - arrival.modified < STALLED_SECONDS
                if is_open_for_writing(path) or (is_recent and ends_mid_row(path)):
                    return []
                checksum = checksum_of(path, kind)
                with site.database.connection() as connection:
                    is_same = before is not None and before.checksum == checksum and not anew
                    if is_same and not self._may_recover_rows(before):
                        store.renew_stamp(connection, kind, arrival.key, arrival.stamp)
                        return []
                    is_renamed = not anew and store.was_seen_under_any_name(connection, kind, checksum, arrival.stamp)
                    known = ledger.by_content(connection, kind, checksum)
                if "loaded" not in known and (taken_out := known.get("withdrawn") or known.get("replaced")):
                    file_id = taken_out.id
                else:
                    wait, is_old = LIVE_WAIT_SECONDS if self.live else None, is_same or is_renamed
                    report = load_file(site, kind, path, checksum=checksum, wait_seconds=wait, retry_only=is_old)
                    file_id, reports = report.file_id, [report]
        except (ledger.Busy, FileNotFoundError):
            return []
        except DatabaseUnreachable:
            raise
        except Exception as error:  # whatever one file does, the others load
            reports = [_record_refusal(site, kind, arrival, checksum, error)]
            if not isinstance(error, InputError):  # no fault of the file, so try it again next time
                return reports
            file_id = reports[0].file_id
        sighting = store.Sighting(arrival.stamp, self._context, file_id, self.live, out_of_turn)
        with site.database.connection() as connection:
            store.mark_seen(connection, kind, arrival.key, sighting)
        return reports


def _delivered_again(arrivals: list[Arrival], seen: dict[str, Seen]) -> set[Arrival]:
    """The known files that were written again after all the others. Where most have new times, the inbox was copied."""
    known = [each for each in arrivals if each.key in seen]
    rewritten = list(takewhile(lambda each: not each.is_as(seen[each.key]), reversed(known)))
    unchanged = sum(each.is_as(seen[each.key]) for each in known)
    return set(rewritten) if 2 * unchanged >= len(known) else set()


def _record_refusal(site: Site, kind: str, arrival: Arrival, checksum: str, error: Exception) -> LoadReport:
    from odpredict.ingest.parse.columns import printable

    # Another error's text might quote a row.
    cause = str(error) if isinstance(error, OdpredictError | OSError) else f"{type(error).__name__}. Load it by hand."
    account = error.account if isinstance(error, Refused) else Account()
    with site.database.transaction() as connection:
        name = printable(PurePosixPath(arrival.path).name, 255)
        checksum = checksum or f"unread: {name}"
        file = ledger.by_content(connection, kind, checksum).get("refused")
        file = file or ledger.add(connection, name, kind, checksum, "refused")
        file.rows_read, file.rows_skipped = account.read, account.skipped
        file.rows_rejected, file.notes = account.read - account.skipped, [printable(cause, 20_000)]
        ledger.write_rejections(connection, file.id, account.rejections())
        ledger.save(connection, file)
    return LoadReport.of(file, "refused")
