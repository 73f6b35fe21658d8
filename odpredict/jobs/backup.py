"""Backups. One is a zip file with the database as an SQL script, users' own views, the settings, and a manifest."""

import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from fsspec.implementations.local import LocalFileSystem

from odpredict.errors import InputError
from odpredict.output import draft_folder, replacing
from odpredict.remote import connected, failures_explained
from odpredict.settings import FILE_NAME
from odpredict.settings.locations import is_url
from odpredict.site import Site
from odpredict.store import dumps, migrations
from odpredict.store.backups import note_backup

MANIFEST, SCRIPT, OWN_VIEWS = "odpredict-backup.json", "database.sql", "own-views.json"
SMALLEST_BYTES = 100


def back_up(site: Site, target: Path | str) -> int:
    """To a file or a URL, which appears whole or not at all. Only its owner can read it. Returns its bytes."""
    target = str(target).removeprefix("file://")
    size = _upload(site, target) if is_url(target) else _save(site, Path(target))
    with site.database.connection() as connection:
        note_backup(connection)
    return size


def nightly_backup(site: Site) -> str | None:
    """Into the backup folder, if one is set, where only the newest of this site's nightly backups are kept."""
    if (folder := site.settings.operations.backup_folder) is None:
        return None
    folder = folder.rstrip("/") if is_url(folder) else str(site.folder / Path(folder).expanduser())
    stem, keep = f"{site.name}-{site.id[:8]}", site.settings.retention.backups
    target = f"{folder}/{stem}-{site.clock.now():%Y-%m-%d}.zip"
    with site.database.exclusively("nightly backup"):
        back_up(site, target)
        if is_url(folder):
            with connected(folder) as remote, failures_explained(folder):
                _delete_old(remote.files, remote.path, stem, keep)
        else:
            _delete_old(LocalFileSystem(), folder, stem, keep)
    return target


def _delete_old(files: Any, folder: str, stem: str, keep: int) -> None:
    """With them go the drafts of uploads that were killed."""
    nightly = rf"{re.escape(stem)}-\d{{4}}-\d\d-\d\d\.zip"
    paths = sorted(files.ls(folder, detail=False))
    backups = [path for path in paths if re.fullmatch(nightly, PurePosixPath(path).name)]
    drafts = [path for path in paths if re.fullmatch(rf"\.{nightly}\.part", PurePosixPath(path).name)]
    for path in backups[:-keep] + drafts:
        files.rm_file(path)


def _save(site: Site, path: Path) -> int:
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} exists and is not a backup. Name another file.")
        with path.open("rb") as file:
            _require_backup(file, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        _write_archive(site, draft)
    path.chmod(0o600)  # whatever the file had that it replaced
    return path.stat().st_size


def _upload(site: Site, url: str) -> int:
    with draft_folder(Path(tempfile.gettempdir())) as scratch:
        _write_archive(site, archive := scratch / "backup.zip")
        with connected(url) as remote, failures_explained(url):
            files, path = remote.files, PurePosixPath(remote.path)
            if files.exists(remote.path):
                with files.open(remote.path, "rb") as file:
                    _require_backup(file, url)
            # An object of S3 appears whole by itself, and to rename one is to copy it.
            draft = remote.path if remote.is_s3 else str(path.with_name(f".{path.name}.part"))
            if not remote.is_s3:
                files.makedirs(str(path.parent), exist_ok=True)
            if remote.is_sftp:
                files.touch(draft)
                files.ftp.chmod(draft, 0o600)
            files.put_file(str(archive), draft)
            if draft != remote.path:
                files.mv(draft, remote.path)
        return archive.stat().st_size


def _write_archive(site: Site, path: Path) -> None:
    with site.database.connection() as connection:
        schema = sorted(migrations.applied(connection))
    settings = site.settings.model_dump(mode="json", exclude_unset=True)
    manifest = {"site_id": site.id, "made_at": site.clock.now().isoformat(), "schema": schema, "settings": settings}
    with path.open("wb") as file:
        path.chmod(0o600)
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest, indent=2))
            if (site.folder / FILE_NAME).exists():
                archive.write(site.folder / FILE_NAME, FILE_NAME)
            with archive.open(SCRIPT, "w", force_zip64=True) as script:
                views = dumps.dump(site.database, script)
            archive.writestr(OWN_VIEWS, json.dumps([view._asdict() for view in views], indent=2))
        file.flush()
        os.fsync(file.fileno())


def _require_backup(file: IO[bytes], name: Path | str) -> None:
    """Only an earlier backup, or an empty file, may be overwritten."""
    start = file.read(SMALLEST_BYTES)  # zipfile would seek before a shorter file's start, which remote files refuse
    with suppress(BadZipFile):
        if not start or (len(start) == SMALLEST_BYTES and MANIFEST in ZipFile(file).namelist()):
            return
    raise InputError(f"{name} exists and is not a backup. Name another file.")
