"""Loading what has arrived in the inbox. Files there are never changed or deleted."""

import hashlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from odpredict.errors import DatabaseUnreachable, InputError, OdpredictError, SettingsError
from odpredict.ingest import limits
from odpredict.ingest.account import Account, LoadReport, Refused
from odpredict.site import KINDS, Site
from odpredict.store.records import ledger

UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", "~", "thumbs.db", "desktop.ini")
LIVE_BYTES = 64 << 20  # a forecast does not wait for a larger file; the nightly run loads it
LIVE_WAIT_SECONDS = 3
LIVE_BUDGET_SECONDS = 60
LONGEST_PAUSE_SECONDS = 3
STALLED_SECONDS = 600


class Arrival(NamedTuple):
    path: str
    size: int
    modified: float

    @property
    def key(self) -> str:
        return self.path.encode(errors="backslashreplace").decode()

    @property
    def stamp(self) -> str:
        return f"{self.size} {self.modified}"


class _Inbox:
    def __init__(self, site: Site) -> None:
        given = site.settings.ingest.inbox
        self._remote: Any = None
        if "://" in given:
            from fsspec import url_to_fs

            try:
                self._remote, self._root = url_to_fs(given, skip_instance_cache=True, use_listings_cache=False)
            except (ImportError, ValueError) as error:
                raise SettingsError(f"The inbox cannot be opened: {error}. Check [ingest] inbox.") from None
        else:
            self._root = str(site.folder / Path(given).expanduser())

    def arrivals(self, kind: str) -> list[Arrival]:
        """Oldest first, as a later file replaces an earlier one's values."""
        folder = f"{self._root.rstrip('/')}/{kind}"
        if self._remote:
            found = [_remote_arrival(*entry) for entry in self._remote.find(folder, detail=True).items()]
        else:
            found = list(_local_arrivals(folder))
        wanted = (
            each
            for each in found
            if each.size
            and not each.path.lower().endswith(UNFINISHED)
            and not any(mark in each.path[len(folder) :] for mark in ("/.", "/~", "/_"))
        )
        return sorted(wanted, key=lambda each: (each.modified, each.path))

    @contextmanager
    def fetch(self, arrival: Arrival) -> Iterator[Path]:
        if not self._remote:
            yield Path(arrival.path)
            return
        if arrival.size > limits.FILE_BYTES:
            raise InputError(f"{arrival.path} is larger than the limit of {limits.FILE_BYTES >> 30} GB. Split it.")
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, PurePosixPath(arrival.path).name)
            self._remote.get_file(arrival.path, str(copy))
            yield copy


def load_inbox(site: Site, kinds: Iterable[str] = KINDS, *, live: bool = False) -> list[LoadReport]:
    """Load the new files of these kinds. A refused file is reported, and blocks no other.

    A `live` call serves a forecast: it leaves large files, and those that would have to wait, for a later call.
    Other calls also retry rejected rows and refused files, if the settings or the stations have changed since.
    """
    inbox, reports, started = _Inbox(site), [], time.monotonic()
    for kind in sorted(kinds, key=lambda kind: (kind not in ("stations", "gtfs"), KINDS.index(kind))):
        arrivals = inbox.arrivals(kind)
        if not arrivals:
            continue
        with site.database.transaction() as connection:
            seen = ledger.seen_in_inbox(connection, kind)
            described = site.settings.model_dump_json(include={"files": {kind}, "ingest": True})
            context = hashlib.sha256((described + ledger.stations_digest(connection)).encode()).hexdigest()
            if not live:
                ledger.forget_seen(connection, kind, list(seen.keys() - {each.key for each in arrivals}))
        new = [
            each
            for each in arrivals
            for stamp, read_with in [seen.get(each.key, ("", None))]
            if (stamp != each.stamp or (not live and read_with not in (None, context)))
            and not (live and each.size > LIVE_BYTES)
        ]
        for arrival in _settled(inbox, kind, new, site.settings.ingest.settle_seconds):
            if live and time.monotonic() - started > LIVE_BUDGET_SECONDS:
                break
            reports += _load(site, inbox, kind, arrival, context, live)
    return reports


def _settled(inbox: _Inbox, kind: str, new: list[Arrival], settle_seconds: float) -> list[Arrival]:
    """Those that have not changed for a while. A short wait is better than a forecast without the newest counts."""
    waits = {each: min(each.modified + settle_seconds - time.time(), settle_seconds) for each in new}
    new = [each for each in new if waits[each] <= LONGEST_PAUSE_SECONDS]
    if (pause := max((waits[each] for each in new), default=0)) > 0:
        time.sleep(pause)
        unchanged = set(inbox.arrivals(kind))
        return [each for each in new if each in unchanged]
    return new


def _load(site: Site, inbox: _Inbox, kind: str, arrival: Arrival, context: str, live: bool) -> list[LoadReport]:
    from odpredict.ingest.loading import checksum_of, load_file

    checksum, reports = "", []
    try:
        with inbox.fetch(arrival) as path:
            if _is_open_for_writing(path) or (time.time() - arrival.modified < STALLED_SECONDS and _ends_mid_row(path)):
                return []
            checksum = checksum_of(path, kind)
            with site.database.transaction() as connection:
                known = ledger.by_content(connection, kind, checksum)
            if "loaded" not in known and (taken_out := known.get("withdrawn") or known.get("replaced")):
                file_id = taken_out.id
            else:
                report = load_file(
                    site, kind, path, checksum=checksum, wait_seconds=LIVE_WAIT_SECONDS if live else None
                )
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
    with site.database.transaction() as connection:
        ledger.mark_seen(connection, kind, arrival.key, arrival.stamp, context, file_id)
    return reports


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


def _local_arrivals(folder: str) -> Iterator[Arrival]:
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                facts = os.stat(path := f"{parent}/{name}")  # noqa: PTH116 (twice as quick, on thousands of files)
            except FileNotFoundError:
                continue
            yield Arrival(path, facts.st_size, facts.st_mtime)


def _remote_arrival(path: str, facts: dict[str, Any]) -> Arrival:
    """Each kind of store has its own word for the time."""
    keys = ("mtime", "LastModified", "last_modified", "updated", "created")
    when = next((facts[key] for key in keys if facts.get(key)), 0)
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return Arrival(path, facts.get("size") or 0, when.timestamp() if isinstance(when, datetime) else when)


def _is_open_for_writing(path: Path) -> bool:
    """Linux grants a read lease only on a file that nobody has open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default signal for a broken lease would kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _ends_mid_row(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        *whole, last = file.read().split(b"\n")
    return bool(whole and last.strip(b"\0\r \x1a")) and any(
        last.count(mark) < whole[-1].count(mark) for mark in b",;\t"
    )
