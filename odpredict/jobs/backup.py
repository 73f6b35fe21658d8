"""Backups. One is a zip file with the database as an SQL script, the settings, and a manifest."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from odpredict.domain.clock import Clock
from odpredict.errors import InputError, SchemaMismatch, WrongSite
from odpredict.output import replacing
from odpredict.settings import FILE_NAME, Settings, parse_settings, read_settings
from odpredict.site import Site
from odpredict.store import dumps, migrations
from odpredict.store.backups import note_backup
from odpredict.store.health import station_count

MANIFEST, SCRIPT = "odpredict-backup.json", "database.sql"


def back_up(site: Site, path: Path) -> Path:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists() and not _is_replaceable(path):
        raise InputError(f"{path} exists and is not a backup. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with site.database.connection() as connection:
        schema = sorted(migrations.applied(connection))
    settings = site.settings.model_dump(mode="json", exclude_unset=True)
    manifest = {"site_id": site.id, "made_at": site.clock.now().isoformat(), "schema": schema, "settings": settings}
    with replacing(path) as draft, draft.open("wb") as file:
        draft.chmod(0o600)
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest, indent=2))
            if (site.folder / FILE_NAME).exists():
                archive.write(site.folder / FILE_NAME, FILE_NAME)
            with archive.open(SCRIPT, "w", force_zip64=True) as script:
                dumps.dump(site.database, script)
        file.flush()
        os.fsync(file.fileno())
    with site.database.connection() as connection:
        note_backup(connection)
    return path


def nightly_backup(site: Site) -> Path | None:
    """Into the backup folder, if one is set, where only the newest of this site's nightly backups are kept."""
    if (folder := site.backup_folder) is None:
        return None
    stem = f"{site.name}-{site.id[:8]}"
    made = back_up(site, folder / f"{stem}-{site.clock.now():%Y-%m-%d}.zip")
    pattern = re.compile(rf"{re.escape(stem)}-\d{{4}}-\d\d-\d\d\.zip")
    for old in sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))[
        : -site.settings.retention.backups
    ]:
        old.unlink()
    return made


def restore(folder: Path, path: Path) -> Path | None:
    """Make the site hold what the backup holds. Returns where its earlier data was saved, if it had any."""
    from odpredict.jobs.upgrade import upgrade  # with the models, which a nightly backup does without

    try:
        with ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if set(manifest["schema"]) - set(migrations.available()):
                raise SchemaMismatch(f"{path} was made by a newer odpredict. Install that version to restore it.")
            site, saved = _make_room(folder, archive, manifest)
            with archive.open(SCRIPT) as script:
                dumps.load(site.database, script)
    except (BadZipFile, KeyError, EOFError, zlib.error, json.JSONDecodeError):
        raise InputError(f"{path} is damaged, or was not made by `odpredict backup`. Use another backup.") from None
    site.deploy_settings()
    upgrade(folder)
    return saved


def _make_room(folder: Path, archive: ZipFile, manifest: dict[str, Any]) -> tuple[Site, Path | None]:
    theirs = parse_settings(manifest["settings"], "The backup's settings")
    is_new = not (folder / FILE_NAME).exists()
    site = Site.create(folder, (theirs if is_new else read_settings(folder)).network.timezone)
    with site.database.connection() as connection:
        holds_data = station_count(connection) > 0
    if holds_data and manifest["site_id"] != site.id and theirs.network.name != site.name:
        raise WrongSite(
            f'This is a backup of "{theirs.network.name}", and the site "{site.name}" holds data of its own. '
            "Restore into an empty folder, with --site DIR."
        )
    if not holds_data and _is_as_init_wrote_it(site.settings) and FILE_NAME in archive.namelist():
        (folder / FILE_NAME).write_bytes(archive.read(FILE_NAME))
        site = Site.load(folder)
    if _meaning(site.settings) != _meaning(theirs):
        raise InputError(
            f"The backup has {_meaning(theirs)}, but {FILE_NAME} has {_meaning(site.settings)}. "
            "Change [network] to match, or restore into an empty folder."
        )
    earlier = site.state_folder / f"before-restore-{site.clock.now():%Y%m%d-%H%M%S-%f}.zip"
    return site, back_up(site, earlier) if holds_data else None


def _is_as_init_wrote_it(settings: Settings) -> bool:
    bare = parse_settings({"network": {"timezone": settings.network.timezone, "name": settings.network.name}})
    return settings.model_dump() == bare.model_dump()


def _meaning(settings: Settings) -> str:
    clock = Clock(settings)
    return f"{clock.minutes}-minute intervals in {clock.zone.key}, with days that turn at {clock.day_turns:%H:%M}"


def _is_replaceable(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (BadZipFile, IsADirectoryError):
        return path.is_file() and path.stat().st_size == 0
