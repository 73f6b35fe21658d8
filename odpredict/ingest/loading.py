"""Loading and withdrawing files. Each is one transaction, and safe to run twice."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.account import LoadReport, Outcome
from odpredict.ingest.derive.review import review
from odpredict.ingest.intake import Intake
from odpredict.ingest.parse.columns import printable
from odpredict.ingest.readings import is_outdated, reading_of
from odpredict.ingest.update import SEALING, Update
from odpredict.settings.base import nearest
from odpredict.site import KINDS, Site
from odpredict.store.database import Connection, lock
from odpredict.store.records import blobs, ledger, reference_data, seals
from odpredict.store.records.ledger import FEED_OF_KIND, File

NETWORK_KINDS = {"stations", "links", "gtfs"}
INTERCHANGEABLE = ({"taps", "trips", "od"}, NETWORK_KINDS)


def load_file(
    site: Site,
    kind: str,
    path: Path | str,
    *,
    replaces: int | None = None,
    create_stations: bool = False,
    checksum: str | None = None,
    wait_seconds: float | None = None,
    retry_only: bool = False,
) -> LoadReport:
    """Load a file, or retry its rejected rows if it is loaded already. A refused file raises InputError.

    A file that is loaded again becomes the latest, unless `retry_only` is set.
    With `wait_seconds`, a file that would have to wait longer for another load raises Busy instead.
    """
    path = Path(path)
    if kind not in KINDS:
        raise InputError(f'"{kind}" is not a kind of file. The nearest valid one is "{nearest(kind, KINDS)}".')
    if create_stations and kind not in FEED_OF_KIND:
        raise InputError(f"--create-stations is for {', '.join(FEED_OF_KIND)}. Leave it out.")
    checksum = checksum or checksum_of(path, kind)
    with site.database.transaction() as connection, ledger.patience(connection, wait_seconds):
        lock(connection, f"records: content {checksum}")
        lock(connection, SEALING, shared=kind not in ("stations", "gtfs"))  # whose aliases may merge stations
        update = Update(site, connection)
        update.require_stored_clock()
        if replaces is not None:
            _replace(update, replaces, kind, checksum)
        try:
            return _load(update, kind, path, checksum, create_stations, retry_only)
        except InputError as error:
            error.args = (f"{printable(path.name, 255)}: {error}",)
            raise


def withdraw(site: Site, *file_ids: int) -> list[File]:
    """Take loaded files out again. Trips, counts and gaps follow."""
    with site.database.transaction() as connection:
        lock(connection, SEALING, shared=True)
        update = Update(site, connection)
        update.require_stored_clock()
        files = update.remove(list(dict.fromkeys(file_ids)), "withdrawn")
        update.references |= reference_data.remove_unused_stations(connection)
        update.rebuild_references()
        update.derive()
        return files


def checksum_of(path: Path, kind: str) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file() and not (kind == "gtfs" and path.is_dir()):
        raise InputError(f"{path} is not a plain file. Name the files to load.")
    digest = hashlib.sha256()
    for part in sorted(path.glob("*.[tT][xX][tT]")) if path.is_dir() else [path]:
        if part.stat().st_size > limits.FILE_BYTES:
            raise InputError(f"{part.name} is larger than the limit of {limits.FILE_BYTES >> 30} GB. Split it.")
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _replace(update: Update, file_id: int, kind: str, checksum: str) -> None:
    file = ledger.by_id(update.connection, file_id)
    if file and file.status == "replaced" and "loaded" in ledger.by_content(update.connection, kind, checksum):
        return  # the same command, run again
    if file and file.kind != kind and not any({file.kind, kind} <= alike for alike in INTERCHANGEABLE):
        raise InputError(f"File {file.id}, {file.name}, holds {file.kind} and not {kind}. Check the id.")
    update.remove([file_id], "replaced")


def _load(update: Update, kind: str, path: Path, checksum: str, create_stations: bool, retry_only: bool) -> LoadReport:
    connection, settings, name = update.connection, update.site.settings, printable(path.name, 255)
    for each in ledger.loaded_with_content(connection, kind, checksum):
        lock(connection, f"records: file {each.id}")
    loaded = ledger.loaded_with_content(connection, kind, checksum)  # less any that was withdrawn meanwhile
    reading = reading_of(settings, kind, name)
    sealed = [each for each in loaded if seals.has_sealed_taps(connection, each.id)]
    earlier = next((each for each in loaded if each.reading == reading or (retry_only and each in sealed)), None)
    if earlier:
        is_renewed = not retry_only and _make_latest(update, earlier)
        if earlier.rows_rejected and earlier not in sealed:
            return _take_in(Intake(update, earlier, path, create_stations, _rows_to_retry(connection, earlier)))
        is_renewed &= kind not in FEED_OF_KIND
        update.rebuild_references()
        update.derive()
        is_renewed |= kind in FEED_OF_KIND and bool(update.changed_days)
        return LoadReport.of(earlier, Outcome.RENEWED if is_renewed else Outcome.UNCHANGED)
    outdated = [each for each in loaded if is_outdated(each, settings, name)]
    if outdated:
        update.remove([each.id for each in outdated], "replaced")
    file = ledger.add(connection, name, kind, checksum, "loaded")
    file.reading = reading
    if outdated and retry_only:
        ledger.set_turn(connection, file, outdated[-1].turn)
    intake = Intake(update, file, path, create_stations)
    intake.account.notes += [
        f"File {each.id} has the same content, read with other settings. "
        + ("This reading replaces it." if each in outdated else "Both readings count.")
        for each in loaded
    ]
    return _take_in(intake)


def _make_latest(update: Update, file: File) -> bool:
    """False if no later file can have replaced its values."""
    connection = update.connection
    if file.kind in FEED_OF_KIND:
        if not (intervals := blobs.overtaken(connection, file.id)):
            return False
        update.touched[file.kind] |= intervals
    elif ledger.is_overtaken(connection, file, NETWORK_KINDS if file.kind in NETWORK_KINDS else [file.kind]):
        update.references |= reference_data.kinds_of(connection, file.id)
    else:
        return False
    ledger.set_turn(connection, file)
    return True


def _rows_to_retry(connection: Connection, file: File) -> np.ndarray | None:
    """None for all, as the rows of ridership and of a GTFS feed depend on each other."""
    is_read_whole = file.kind in (*FEED_OF_KIND, "gtfs")
    return None if is_read_whole else np.concatenate(list(ledger.rejected_numbers(connection, file.id)))


def _take_in(intake: Intake) -> LoadReport:
    update, connection, is_retry = intake.update, intake.connection, intake.file.rows_read > 0
    intake.run()
    file, account, before = intake.file, intake.account, LoadReport.of(intake.file, Outcome.LOADED)
    ledger.save(connection, file)  # deriving goes by its settings
    update.rebuild_references()
    file.rows_repeated += update.derive()
    if intake.retried is None:
        file.rows_read, file.rows_skipped = account.read, file.rows_repeated
    file.rows_skipped += account.skipped
    file.rows_rejected, file.unknown_names = account.rejected, intake.unknown_names
    file.notes = [*intake.why_rejected(), *account.notes]
    if update.corrections:
        file.notes.append(f"Taps that correct earlier ones with the same record_id: {update.corrections:,}.")
    if file.kind in ("od", "counts") and file.first_date and file.last_date:
        update.hold_back_od_by_exit(file.first_date, file.last_date)
    if file.kind in FEED_OF_KIND:
        file.notes += review(connection, update.site.clock, file)
    ledger.write_rejections(connection, file.id, account.rejections())
    ledger.save(connection, file)
    if intake.has_grown:  # the rows that it had before are skipped this time
        grown = LoadReport.of(file, Outcome.GROWN)
        known = min(before.rows_loaded, grown.rows_loaded)
        return replace(grown, rows_loaded=grown.rows_loaded - known, rows_skipped=grown.rows_skipped + known)
    return LoadReport.of(file, Outcome.RETRIED if is_retry else Outcome.LOADED)
