"""Listing and fetching the files of an inbox, which is a folder or a URL."""

import os
import signal
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.output import draft_folder
from odpredict.remote import Remote, connected, failures_explained
from odpredict.settings.locations import is_url
from odpredict.site import Site
from odpredict.store.inbox import Past, Seen

UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", "~", "thumbs.db", "desktop.ini")
HIDDEN = (".", "~", "_")
NO_PAST = Past()
QUIET_SECONDS = 60  # far longer than a listing takes, or than a file system's times are coarse
COARSEST_SECONDS = 2  # of a file system's times. A folder that changed so lately may change again and keep its time
LOOK_AHEAD_EVERY_SECONDS = 0.5
MANY_NAMES = 1000  # fewer take no time to read


class Arrival(NamedTuple):
    modified: float
    path: str  # within the folder that was listed
    size: int

    @property
    def key(self) -> str:
        return self.path.encode(errors="backslashreplace").decode()

    @property
    def folder(self) -> str:
        """With its closing slash."""
        return self.path[: self.path.rfind("/") + 1]

    @property
    def stamp(self) -> str:
        return f"{self.size} {self.modified}"

    def is_as(self, seen: Seen | None) -> bool:
        return seen is not None and seen.stamp == self.stamp


class Listing(NamedTuple):
    changed: float  # the folder's time
    paths: set[str]  # less those of the past


class LocalInbox:
    has_skipped_names = False

    def __init__(self, root: Path) -> None:
        self._root = root
        self.quiet_folders: dict[str, str] = {}  # of the last listing: each innermost one's entry for a `Past`
        self._listed_ahead: dict[str, Listing] = {}  # by folder
        self._is_early = False

    def exists(self) -> bool:
        return self._root.is_dir()

    def arrivals(self, folder: str, past: Past = NO_PAST) -> list[Arrival]:
        """Oldest first. Of the files in `past` only the names are read, and of its folders only the times."""
        self.quiet_folders = {}
        return _finished(self._walk(f"{self._root}/{folder}/", "", past))

    def list_ahead(self, pasts: Mapping[str, Past], until: float) -> None:
        """Follow the folders until then, so that `arrivals` need not read the names in one that has not changed."""
        crowded = {folder: past for folder, past in pasts.items() if len(past.paths) >= MANY_NAMES}
        found, self._is_early = {}, True
        while time.time() < until - LOOK_AHEAD_EVERY_SECONDS:
            found = {folder: self.arrivals(folder, past) for folder, past in crowded.items()}
            time.sleep(min(max(until - time.time(), 0), LOOK_AHEAD_EVERY_SECONDS))
        self._is_early = False
        # On some mounts a folder's time does not follow the files that arrive in it.
        for folder, arrivals in found.items():
            for each in arrivals:
                listing = self._listed_ahead.get(place := f"{self._root}/{folder}/{each.folder}")
                if listing and each.modified > listing.changed + QUIET_SECONDS:
                    del self._listed_ahead[place]

    def _paths(self, folder: str, below: str, past: Past) -> set[str]:
        # pathlib would take several times as long, on thousands of files.
        try:
            changed = os.stat(folder + below).st_mtime  # noqa: PTH116
            if (listing := self._listed_ahead.get(folder + below)) and listing.changed == changed:
                return listing.paths
            is_lasting = time.time() - changed > COARSEST_SECONDS
            names = os.listdir(folder + below)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return set()
        paths = set([below + name for name in names] if below else names) - past.paths
        if self._is_early and is_lasting:
            self._listed_ahead[folder + below] = Listing(changed, paths)
        return paths

    def _walk(self, folder: str, below: str, past: Past) -> Iterator[Arrival]:
        for path in self._paths(folder, below, past):
            try:
                facts = os.stat(folder + path)  # noqa: PTH116
            except OSError:  # gone meanwhile, or a broken link
                continue
            if not stat.S_ISDIR(facts.st_mode):
                yield Arrival(facts.st_mtime, path, facts.st_size)
            elif not path.startswith(HIDDEN, len(below)) and not Path(folder + path).is_symlink():
                # A folder's time changes with the names in it, but not with those in the folders below.
                self.quiet_folders.pop(below, None)
                if (entry := f"{path!a} as of {facts.st_mtime_ns}/") in past.paths:
                    continue
                if time.time() - facts.st_mtime > QUIET_SECONDS:
                    self.quiet_folders[f"{path}/"] = entry
                with suppress(PermissionError):  # such as lost+found
                    yield from self._walk(folder, f"{path}/", past)

    @contextmanager
    def fetch(self, folder: str, arrival: Arrival) -> Iterator[Path]:
        yield self._root / folder / arrival.path


class RemoteInbox:
    def __init__(self, url: str, remote: Remote) -> None:
        self._url, self._remote, self._files = url, remote, remote.files
        self.quiet_folders: dict[str, str] = {}  # none, as stores differ in what a folder's time means
        self.has_skipped_names = False  # whether the last listing left out names for sorting before the watched files

    def exists(self) -> bool:
        with failures_explained(self._url):
            return self._files.exists(self._remote.path)

    def arrivals(self, folder: str, past: Past = NO_PAST) -> list[Arrival]:
        """Oldest first. What sorts before the watched files is not listed, as far as the store can skip it."""
        prefix = f"{self._remote.path.rstrip('/')}/{folder}".rstrip("/") + "/"
        first, self.has_skipped_names = prefix + past.first_watched, False
        with failures_explained(self._url):
            self._files.invalidate_cache()
            listed = self._list_s3(prefix, first) if self._remote.is_s3 else self._walk(prefix, first)
            found = [Arrival(_modified(facts), name.removeprefix(prefix), size) for name, size, facts in listed]
        return _finished(each for each in found if past.paths.isdisjoint((each.path, each.path.partition("/")[0])))

    def _walk(self, folder: str, first: str) -> Iterator[tuple[str, int, dict[str, Any]]]:
        with suppress(FileNotFoundError):
            for facts in self._files.ls(folder, detail=True):
                name = facts["name"].rstrip("/")
                if facts["type"] != "directory":
                    yield name, facts.get("size") or 0, facts
                elif f"{name}/" < first[: len(name) + 1]:
                    self.has_skipped_names = True
                elif f"{name}/" != folder:
                    yield from self._walk(f"{name}/", first)

    def _list_s3(self, folder: str, first: str) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """s3fs has no way to start in the middle of a folder."""
        bucket, _, prefix = folder.partition("/")
        start_after = first.partition("/")[2][:-1]
        self.has_skipped_names = first != folder
        where = {"StartAfter": start_after} if self.has_skipped_names else {}
        while True:
            page = self._files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **where)
            for facts in page.get("Contents", []):
                if not facts["Key"].endswith("/"):
                    yield f"{bucket}/{facts['Key']}", facts["Size"], facts
            if not page.get("IsTruncated"):
                return
            where = {"ContinuationToken": page["NextContinuationToken"]}

    @contextmanager
    def fetch(self, folder: str, arrival: Arrival) -> Iterator[Path]:
        if arrival.size > limits.FILE_BYTES:
            raise InputError(f"{arrival.path} is larger than the limit of {limits.FILE_BYTES >> 30} GB. Split it.")
        with draft_folder(Path(tempfile.gettempdir())) as scratch:
            copy = scratch / PurePosixPath(arrival.path).name
            self._files.get_file(f"{self._remote.path.rstrip('/')}/{folder}/{arrival.path}", str(copy))
            yield copy


Inbox = LocalInbox | RemoteInbox


@contextmanager
def open_inbox(site: Site) -> Iterator[Inbox]:
    location = site.settings.ingest.inbox
    if is_url(location):
        with connected(location) as remote:
            yield RemoteInbox(location, remote)
    else:
        yield LocalInbox(site.folder / Path(location).expanduser())


def _finished(found: Iterable[Arrival]) -> list[Arrival]:
    return sorted(
        each
        for each in found
        if not each.path.lower().endswith(UNFINISHED)
        and not any(part.startswith(HIDDEN) for part in each.path.split("/"))
    )


def _modified(facts: dict[str, Any]) -> float:
    """Each kind of store has its own word for the time."""
    keys = ("mtime", "LastModified", "last_modified", "updated", "created")
    when = next((facts[key] for key in keys if facts.get(key)), 0)
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return when.timestamp() if isinstance(when, datetime) else when


def is_open_for_writing(path: Path) -> bool:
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


def ends_mid_row(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        *whole, last = file.read().split(b"\n")
    return bool(whole and last.strip(b"\0\r \x1a")) and any(
        last.count(mark) < whole[-1].count(mark) for mark in b",;\t"
    )
