"""Putting a backup in place of a site's data."""

import json
import re
import tempfile
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from odpredict.domain.clock import Clock
from odpredict.errors import InputError, SchemaMismatch, WrongSite
from odpredict.ingest.cards import KEY_FILE, KEY_VARIABLE
from odpredict.ingest.expiry import seal_without_key
from odpredict.jobs.backup import MANIFEST, OWN_VIEWS, SCRIPT, back_up
from odpredict.jobs.upgrade import upgrade
from odpredict.output import draft_folder
from odpredict.remote import connected, failures_explained
from odpredict.settings import FILE_NAME, Settings, parse_settings, read_settings
from odpredict.settings.locations import is_url
from odpredict.site import Site
from odpredict.store import dumps, migrations
from odpredict.store.health import station_count
from odpredict.store.own_views import OwnView


class Restored(NamedTuple):
    saved: Path | None  # where the site's earlier data is, if it had any
    notes: list[str]  # on what could not be kept


def restore(folder: Path, backup: Path | str) -> Restored:
    """Make the site hold what the backup holds, which is a file or a URL."""
    try:
        with _fetched(str(backup)) as path, ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if set(manifest["schema"]) - set(migrations.available()):
                raise SchemaMismatch(f"{backup} was made by a newer odpredict. Install that version to restore it.")
            views = json.loads(archive.read(OWN_VIEWS)) if OWN_VIEWS in archive.namelist() else []
            site, saved = _make_room(folder, archive, manifest)
            with archive.open(SCRIPT) as script:
                notes = dumps.load(site.database, script, [OwnView(**view) for view in views])
    except (BadZipFile, KeyError, EOFError, zlib.error, json.JSONDecodeError):
        raise InputError(f"{backup} is damaged, or was not made by `odpredict backup`. Use another backup.") from None
    site.deploy_settings()
    if sealed := seal_without_key(site):
        notes.append(
            f"The backup's card key is not here, so the taps of {min(sealed)} to {max(sealed)} cannot be paired with "
            "new ones, and all but their last day are sealed. Counts and trips stay, and new taps load. To undo that, "
            f"set {KEY_VARIABLE} or put back {site.state_folder / KEY_FILE}, and restore again."
        )
    upgrade(folder)
    return Restored(saved, notes)


@contextmanager
def _fetched(backup: str) -> Iterator[Path]:
    if not is_url(backup):
        yield Path(backup)
        return
    with draft_folder(Path(tempfile.gettempdir())) as scratch:
        with connected(backup) as remote, failures_explained(backup):
            remote.files.get_file(remote.path, str(scratch / "backup.zip"))
        yield scratch / "backup.zip"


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
        (folder / FILE_NAME).write_bytes(_named(archive.read(FILE_NAME), theirs.network.name))
        site = Site.load(folder)
    if _meaning(site.settings) != _meaning(theirs):
        raise InputError(
            f"The backup has {_meaning(theirs)}, but {FILE_NAME} has {_meaning(site.settings)}. "
            "Change [network] to match, or restore into an empty folder."
        )
    if not holds_data:
        return site, None
    earlier = site.state_folder / f"before-restore-{site.clock.now():%Y%m%d-%H%M%S-%f}.zip"
    back_up(site, earlier)
    return site, earlier


def _named(toml: bytes, name: str) -> bytes:
    """A site that sets no name is named after its folder, and must keep that name in another."""
    text = toml.decode("utf-8-sig")
    if "name" in tomllib.loads(text)["network"]:
        return toml
    line = f"name = {json.dumps(name, ensure_ascii=False)}\n"
    return re.sub(r"(?m)^\s*\[network\].*\n", lambda heading: heading[0] + line, text).encode()


def _is_as_init_wrote_it(settings: Settings) -> bool:
    bare = parse_settings({"network": {"timezone": settings.network.timezone, "name": settings.network.name}})
    return settings.model_dump() == bare.model_dump()


def _meaning(settings: Settings) -> str:
    clock = Clock(settings)
    return f"{clock.minutes}-minute intervals in {clock.zone.key}, with days that turn at {clock.day_turns:%H:%M}"
